"""Some rows of a strip file. Reading all of GazeCapture's pixels would take an hour."""

from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

import numpy as np

from ..faces.eye_state import Eyes, locate_eyes
from ..geometry.normalization import eye_corners
from ..sampling import spread
from ..store.strip_file import StripFile

_SUBJECTS, _BYTES = 40, 40 * 2**20


class Sample:
    def __init__(self, strips: StripFile, rows: Iterable[tuple[str, int]]) -> None:
        self._strips = strips
        self.rows: list[tuple[str, int]] = []
        self.unreadable = 0
        pixels, labels = [], []
        for subject, row in rows:
            try:
                picture, angles = strips.read(subject, row)
            except OSError:
                self.unreadable += 1
                continue
            self.rows.append((subject, row))
            pixels.append(picture)
            labels.append(angles)
        self.pixels = np.array(pixels, np.uint8).reshape(-1, *strips.shape)
        self.labels = np.reshape(labels, (-1, 4))

    @cached_property
    def flags(self) -> list[int]:
        of = {subject: self._strips.flags(subject) for subject in dict(self.rows)}
        # A column that is too short fails the check of the layout, and should not stop the page.
        return [int(of[subject][row : row + 1].sum()) for subject, row in self.rows]

    @cached_property
    def _located(self) -> list[tuple[np.ndarray, Eyes]]:
        crop = self._strips.crop
        corners = eye_corners(np.zeros(2), crop)
        if corners.min() < 0 or (corners >= (crop.width, crop.height)).any():
            return []  # This crop is not meant to hold both eyes.
        return [
            locate_eyes(*row, crop) for row in zip(self.pixels, self.labels[:, 2:], strict=True)
        ]

    @property
    def corners(self) -> list[np.ndarray]:
        return [corners for corners, _ in self._located]

    @cached_property
    def eyes(self) -> list[Eyes]:
        """Those of each row, or none for a crop that does not show both."""
        return [eyes for _, eyes in self._located]

    @classmethod
    def spread_over(cls, strips: StripFile) -> Sample:
        subjects = [strips.subjects[at] for at in spread(len(strips.counts), _SUBJECTS)]
        each = max(1, _BYTES // int(np.prod(strips.shape)) // len(subjects))
        return cls(strips, [(s, row) for s in subjects for row in spread(strips.counts[s], each)])

    def column(self, name: str) -> list[np.ndarray]:
        values: list[np.ndarray] = []
        for subject, places in groupby(self.rows, lambda place: place[0]):
            values.extend(self._strips.column(name, subject)[[row for _, row in places]])
        return values
