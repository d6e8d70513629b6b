"""Where files are when nobody says, and where a MODEL's weights are."""

import os
import re
import sys
from importlib.resources import files
from pathlib import Path

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, refuse_input

SOURCE, TARGET, RUNS = Path("data/GazeCapture.h5"), Path("data/MPIIGaze.h5"), Path("runs")
MODEL_FILE, CONFIG_FILE = "model.safetensors", "config.json"
STARTER = "starter"
"""The name of the model that comes with the package."""
STARTER_FILE = Path(str(files("gaze_manifests") / "starter.safetensors"))
_REPOSITORY = re.compile(r"(?P<name>(?P<owner>\w[\w.-]*)/[\w.-]+)(@(?P<revision>[\w./-]+))?")
_OWN_FOLDERS = ("runs", "demo", "data")


def _local(model: AnyPath) -> Path:
    path = Path(model, MODEL_FILE) if Path(model).is_dir() else Path(model)
    if str(model) == STARTER and not path.is_file():  # A user's own run of that name comes first.
        return STARTER_FILE
    return path


def refuse_models(output: Path, *models: object) -> None:
    """Refuse an output that is the weights of one of the models that are being read."""
    refuse_input(
        output, *(_local(model) for model in models if isinstance(model, str | os.PathLike))
    )


def model_path(model: AnyPath) -> Path:
    """For `starter`, a run folder, a weights file, or the Hub's `owner/name[@revision]`."""
    path = _local(model)
    if path.is_file():
        return path
    # A mistyped path must not be sent to the Hub, where it could name a stranger's model.
    hub = _REPOSITORY.fullmatch(Path(model).as_posix())
    is_local = path.parent.exists() or path.suffix == ".safetensors"
    if hub and not is_local and hub["owner"] not in _OWN_FOLDERS:
        return _download(hub["name"], hub["revision"])
    raise GazeError(
        f"There is no model at {model}. Give a run folder, a weights file or `{STARTER}`. "
        "If its training was interrupted, run that line again."
    )


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(repository, MODEL_FILE, revision=revision)
    except Exception as error:  # The Hub passes on the errors of whichever HTTP client it uses.
        raise GazeError(
            f"There is no model at {repository}, and no {MODEL_FILE} came from a Hugging Face "
            f"repository of that name ({type(error).__name__})."
        ) from error
    print(f"Using {repository} from the Hugging Face Hub.", file=sys.stderr)
    return Path(path)
