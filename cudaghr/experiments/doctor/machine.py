"""The checks that need no training step. Each returns what it found, or raises what is wrong."""

import platform
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import torch
from packaging.requirements import Requirement

from gazeprep import weights
from gazeprep.errors import GazeError
from gazeprep.runtime import gpus
from gazeprep.runtime.workers import core_count

from ...runtime.hardware import compiler_needs


def _requirements() -> list[Requirement]:
    listed = map(Requirement, metadata.requires("gaze") or [])
    return [each for each in listed if not each.marker or each.marker.evaluate({"extra": ""})]


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"system": platform.platform()}
    found |= {"python": platform.python_version(), "cuda": torch.version.cuda}
    for name in ["gaze", *(each.name for each in _requirements())]:
        found[name] = next((each.version for each in metadata.distributions(name=name)), None)
    return found


def check_versions() -> str:
    found = versions()
    for each in _requirements():
        version = found[each.name]
        # The headless OpenCV goes by another name, and importing gaze has shown that one works.
        if version and not each.specifier.contains(version, prereleases=True):
            raise GazeError(f"gaze needs {each}, not {version}. Install gaze again.")
    import torchvision  # noqa: F401  This fails if it was built for another PyTorch.

    return f"gaze {found['gaze']}, Python {found['python']}, PyTorch {torch.__version__}"


def describe_device(device: torch.device) -> str:
    if device.type == "cpu":
        return f"cpu, {core_count()} core(s), {torch.get_num_threads()} thread(s)"
    card = torch.cuda.get_device_properties(device)
    return (
        f"{card.name}, {card.total_memory / 1e9:.0f} GB, capability {card.major}.{card.minor}, "
        f"driver {gpus.driver()}, CUDA {torch.version.cuda}"
    )


def describe_compiler(device: torch.device) -> str:
    lacking = compiler_needs(device)
    return f"Steps run eagerly, for lack of {' and '.join(lacking)}" if lacking else "present"


def describe_weights() -> str:
    """A run that needs one of them fails in its own check."""
    lacking = []
    for model in weights.MODELS:
        try:
            weights.find(model, download=False)
        except GazeError:
            lacking.append(model)
    return f"Not here yet: {', '.join(lacking)}. `gaze fetch` gets them" if lacking else "all here"


def check_disk(output: Path, needed: int) -> str:
    folder = next(path for path in (output.absolute(), *output.absolute().parents) if path.exists())
    tempfile.TemporaryFile(dir=folder).close()
    free = shutil.disk_usage(folder).free
    amounts = f"{folder} has {free / 1e9:.3g} GB free, and the run needs {needed / 1e9:.2g} GB"
    if free < needed:
        raise GazeError(f"{amounts}. Make room, or choose another disk with -o.")
    return amounts
