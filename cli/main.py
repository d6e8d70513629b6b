"""The entry point. Commands import their libraries when they run, so `--help` is quick."""

import sys

import typer

from gazeprep.errors import GazeError

from . import data, experiments, people, photos, training

app = typer.Typer(
    help="Raw gaze datasets to eye strips, and gaze and head redirection on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.demo,
    data.synth,
    data.preprocess,
    data.inspect,
    data.split,
    training.train,
    training.train_estimator,
    training.import_,
    training.export,
    photos.redirect,
    photos.estimate,
    photos.studio,
    experiments.evaluate,
    experiments.sweep,
    experiments.ablate,
    experiments.generate,
    experiments.downstream,
    people.few_shot,
    people.calibrate,
):
    app.command(command.__name__.strip("_").replace("_", "-"))(command)


def main() -> None:
    try:
        app()
    except GazeError as error:
        _fail(str(error))
    except OSError as error:
        if not error.strerror:
            raise
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    except ImportError as error:
        if "libGL" not in str(error) and "libg" not in str(error):
            raise
        _fail("OpenCV needs system libraries. Run `apt install libgl1 libglib2.0-0`.")


def _fail(message: str) -> None:
    sys.exit("Error: " + " ".join(message.splitlines()))
