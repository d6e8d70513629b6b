"""A strip file as a map-style dataset. It needs no torch, and suits any `DataLoader`."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

import cv2
import numpy as np

from .strip_file import StripFile


def equalize(strip: np.ndarray) -> np.ndarray:
    """Equalize the histogram of one RGB strip's luma, as FAZE, ST-ED and CUDA-GHR all do."""
    luma, red, blue = cv2.split(cv2.cvtColor(strip, cv2.COLOR_RGB2YCrCb))
    return cv2.cvtColor(cv2.merge([cv2.equalizeHist(luma), red, blue]), cv2.COLOR_YCrCb2RGB)


class StripDataset:
    """A strip file as a map-style dataset, for PyTorch's `DataLoader` or any other.

    Each item is a dict of `pixels` (uint8 RGB, (64, 256, 3) for a strip), `gaze` and `head`
    (pitch and yaw in radians), `subject`, and the `row` within that subject.
    """

    def __init__(
        self,
        file: StripFile | str | os.PathLike[str],
        subjects: Iterable[str] | None = None,
        equalized: bool = False,
    ) -> None:
        self.file = file if isinstance(file, StripFile) else StripFile(file)
        self.subjects = self.file.select(subjects)
        self._equalize = equalized and not self.file.equalized
        self._starts = [0, *accumulate(self.file.counts[subject] for subject in self.subjects)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict:
        index = range(len(self))[operator.index(index)]
        place = bisect_right(self._starts, index) - 1
        subject, row = self.subjects[place], index - self._starts[place]
        pixels, labels = self.file.read(subject, row)
        return {
            "pixels": equalize(pixels) if self._equalize else pixels,
            "gaze": labels[:2],
            "head": labels[2:],
            "subject": subject,
            "row": row,
        }

    def labels(self) -> np.ndarray:
        """(N, 4) for every item, in order."""
        return self.file.labels(self.subjects)
