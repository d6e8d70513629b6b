"""The entry point. Commands import their libraries when they run, so `--help` is quick."""

import gc
import signal
import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from gazeprep.errors import GazeError

from . import clusters, data, estimators, experiments, few_shot, photos, selection, training

_PREPROCESSING = ("preprocess", "inspect", "split", "select", "synth", "fetch")


class Command(TyperCommand):
    """This refuses a second value for an option, where Typer would silently drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            is_single = isinstance(option, TyperOption) and not (option.is_flag or option.multiple)
            if is_single and count > 1:
                raise GazeError(f"{option.opts[0]} takes one value, and was given {count}.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        if self.name not in _PREPROCESSING:
            from gazeprep.runtime.machine import tune_allocator

            tune_allocator()
            _import_torch()
        return super().invoke(ctx)


def _import_torch() -> None:
    """Its objects all live until the end, and searching them for garbage takes half a second."""
    gc.disable()
    import torch  # noqa: F401

    gc.freeze()
    gc.enable()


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
    selection.select,
    training.train,
    training.train_estimator,
    training.import_,
    training.export,
    photos.redirect,
    photos.estimate,
    estimators.score,
    estimators.calibrate,
    photos.studio,
    experiments.evaluate,
    experiments.sweep,
    experiments.ablate,
    experiments.generate,
    experiments.downstream,
    few_shot.few_shot,
    clusters.doctor,
    clusters.fetch,
):
    app.command(command.__name__.strip("_").replace("_", "-"), cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("gaze", version("gaze"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # A scheduler's SIGTERM unwinds as Ctrl-C does, so that temporary files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except GazeError as error:
        _fail(str(error))
    except OSError as error:
        if not error.strerror:
            raise
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    except ModuleNotFoundError as error:
        _fail(f"This needs {error.name}, which is missing. Run `pip install .` in gaze's folder.")
    except ImportError as error:
        if "libGL" not in str(error) and "libg" not in str(error):
            raise
        _fail("OpenCV needs system libraries. Run `apt install libgl1 libglib2.0-0`.")


def _fail(message: str) -> None:
    sys.exit("Error: " + " ".join(message.splitlines()))
