"""A strip file as a map-style dataset. It needs no torch, and suits any `DataLoader`."""

import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np

from ..errors import GazeError
from .strip_file import StripFile
from .strip_format import NO_FLAGS, Flag


def equalize(strip: np.ndarray) -> np.ndarray:
    """Equalize the histogram of one RGB strip's luma, as FAZE, ST-ED and CUDA-GHR all do."""
    luma, red, blue = cv2.split(cv2.cvtColor(strip, cv2.COLOR_RGB2YCrCb))
    return cv2.cvtColor(cv2.merge([cv2.equalizeHist(luma), red, blue]), cv2.COLOR_YCrCb2RGB)


def is_kept(
    file: StripFile, subjects: Iterable[str], without: Flag = NO_FLAGS, labelled: bool = False
) -> np.ndarray:
    """For each row, whether it has no flag of `without`, and all its labels if `labelled`."""
    subjects = file.select(subjects)
    kept = np.ones(sum(file.counts[subject] for subject in subjects), bool)
    if without:
        kept &= file.flags(subjects).astype(int) & int(without) == 0
    if labelled:
        kept &= np.isfinite(file.labels(subjects)).all(1)
    return kept


def draw_partners(owners: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each index, draw another that has the same owner. One with no other gets itself.

    `owners` has each strip's person as a number, in rising order.
    """
    starts, ends = (np.searchsorted(owners, owners[indices], side) for side in ("left", "right"))
    counts = ends - starts
    ahead = 1 + rng.integers(np.maximum(1, counts - 1))
    return starts + (indices - starts + ahead) % counts


class StripDataset:
    """A strip file as a map-style dataset, for PyTorch's `DataLoader` or any other.

    Each item is a dict of `pixels` (uint8 RGB, (64, 256, 3) for a strip), `gaze` and `head`
    (pitch and yaw in radians), `subject`, and the `row` within that subject in the file.

    Rows with any of the flags in `without` are left out, and with `labelled` so are those that have
    no gaze label. With `pairs`, an item also has a `partner`, which is another item of the same
    person. It depends only on the index, the `seed` and `set_epoch`. `transform` gets the whole
    item last, so that it can change the labels with the pixels, and returns what the loader gets.

    >>> pairs = StripDataset("data/MPIIGaze.h5", without=Flag.BLINK | Flag.POOR_FIT, pairs=True)
    >>> turn = pairs[0]["partner"]["gaze"] - pairs[0]["gaze"]
    """

    def __init__(
        self,
        file: StripFile | str | os.PathLike[str],
        subjects: Iterable[str] | None = None,
        equalized: bool = False,
        *,
        without: Flag = NO_FLAGS,
        labelled: bool = False,
        pairs: bool = False,
        seed: int = 0,
        transform: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        if not isinstance(without, Flag):
            raise GazeError("`without` takes flags, such as Flag.BLINK, or ~Flag(0) for all.")
        self.file = file if isinstance(file, StripFile) else StripFile(file)
        self.subjects = self.file.select(subjects)
        self._equalize = equalized and not self.file.equalized
        self._pairs, self._seed, self._epoch, self._transform = pairs, seed, 0, transform
        self._kept = np.flatnonzero(is_kept(self.file, self.subjects, without, labelled))
        self._starts = np.cumsum([0, *(self.file.counts[subject] for subject in self.subjects)])
        self.owners = np.searchsorted(self._starts, self._kept, "right") - 1
        """Each item's subject, as a place in `subjects`."""

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[operator.index(index)]
        item = self._item(index)
        if self._pairs:
            rng = np.random.default_rng([self._seed, self._epoch, index])
            item["partner"] = self._item(int(draw_partners(self.owners, np.array(index), rng)))
        return item if self._transform is None else self._transform(item)

    def _item(self, index: int) -> dict[str, Any]:
        place = self.owners[index]
        subject, row = self.subjects[place], int(self._kept[index] - self._starts[place])
        pixels, labels = self.file.read(subject, row)
        return {
            "pixels": equalize(pixels) if self._equalize else pixels,
            "gaze": labels[:2],
            "head": labels[2:],
            "subject": subject,
            "row": row,
        }

    def set_epoch(self, epoch: int) -> None:
        """Draw other partners. Call it before each pass, as with PyTorch's `DistributedSampler`."""
        self._epoch = epoch

    def labels(self) -> np.ndarray:
        """(N, 4) for every item, in order, as the file has them."""
        return self.of_items(self.file.labels(self.subjects))

    def of_items(self, values: np.ndarray) -> np.ndarray:
        """From values for all rows of the subjects, take those of the items."""
        return values[self._kept]
