"""Landmarkers: from a frame to the 68 iBUG points of its largest face."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from ..errors import GazeError


class Landmarker(Protocol):
    def locate(
        self, images: Sequence[np.ndarray], follows: Sequence[bool]
    ) -> list[np.ndarray | None]:
        """(68, 2) pixels for each RGB image, or None where it has no face.

        `follows` marks the images that come right after the one before them in a recording.
        """


def load(name: str, models: Path | None = None) -> Landmarker:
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
