"""Raw gaze datasets to normalized eye strips in HDF5, and those files as arrays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import GazeError

if TYPE_CHECKING:
    from .camera import Camera, VirtualCamera
    from .dataset import StripDataset, equalize
    from .entries import Entry
    from .eye_state import EyeState
    from .faces import Face, find_faces
    from .frames import Frame, GazeAngles, Recording, Skipped
    from .inspection.report import inspect
    from .pipeline.job import preprocess
    from .pipeline.strips import Strip, strip_from_image
    from .splits import load_split, source_split, split
    from .strip_file import StripFile
    from .strip_format import Flag

__all__ = [
    "Camera", "Entry", "EyeState", "Face", "Flag", "Frame", "GazeAngles", "GazeError",
    "Recording", "Skipped", "Strip", "StripDataset", "StripFile", "VirtualCamera", "equalize",
    "find_faces", "inspect", "load_split", "preprocess", "source_split", "split",
    "strip_from_image",
]  # fmt: skip

# Searched in this order, and only on demand, so that `gaze --help` and workers start quickly.
_MODULES = (
    "camera",
    "frames",
    "strip_file",
    "dataset",
    "splits",
    "pipeline.strips",
    "pipeline.job",
    "inspection.report",
    "faces",
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f".{module}", __name__), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
