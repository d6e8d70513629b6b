"""Every landmarker, by its name on the command line."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from ...errors import GazeError
from ..detected import DetectedFace

LANDMARKERS = ("mesh", "fan", "dataset")
"""The last stands for the landmarks or poses that come with the frames."""


class Landmarker(Protocol):
    def locate(
        self, images: Sequence[np.ndarray], follows: Sequence[bool]
    ) -> list[DetectedFace | None]:
        """Take a quick look at RGB images. None is for one that does not plainly have one face.

        `follows` marks the images that come right after the one before them in a recording.
        """

    def follow(self, image: np.ndarray, last: DetectedFace) -> DetectedFace | None:
        """Return a face of the frame before, if it can be found again without a search."""

    def find_all(self, image: np.ndarray) -> list[DetectedFace]:
        """Search for every face, however small or turned."""


def load_landmarker(name: str, models: Path | None = None) -> Landmarker:
    """The landmarker, one per thread. `models` is a folder that holds its weights."""
    return _load(name, models, threading.get_ident())


@cache
def _load(name: str, models: Path | None, thread: int) -> Landmarker:
    if name == "mesh":
        from .mesh import MeshLandmarker

        return MeshLandmarker(models)
    if name == "fan":
        from .fan import FanLandmarker

        return FanLandmarker(models)
    raise GazeError(f"There is no landmarker called {name}. Choose mesh or fan.")
