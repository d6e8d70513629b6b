"""The eight ways in which a picture can be stored turned or mirrored."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np


class Orientation(NamedTuple):
    """From stored to upright: whether to swap the axes, and then which of them to reverse."""

    transposed: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    @classmethod
    def from_exif(cls, value: object) -> Orientation:
        return cls(value in (5, 6, 7, 8), value in (3, 4, 7, 8), value in (2, 3, 6, 7))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> Orientation:
        """A video's matrix takes (x, y) to (ax + cy, bx + dy). The nearest of the eight is used."""
        a, b, _, c, d, *_ = matrix
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    def half_turned(self) -> Orientation:
        return Orientation(self.transposed, not self.flip_rows, not self.flip_columns)

    def upright(self, stored: np.ndarray) -> np.ndarray:
        return self._flipped(cv2.transpose(stored) if self.transposed else stored)

    def stored(self, upright: np.ndarray) -> np.ndarray:
        flipped = self._flipped(upright)
        return cv2.transpose(flipped) if self.transposed else flipped

    def _flipped(self, pixels: np.ndarray) -> np.ndarray:
        if self.flip_rows:
            return cv2.flip(pixels, -1 if self.flip_columns else 0)
        return cv2.flip(pixels, 1) if self.flip_columns else pixels
