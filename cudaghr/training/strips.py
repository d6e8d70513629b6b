"""The strips that a run learns from, and the order in which it sees them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from gazeprep.camera import STRIP
from gazeprep.dataset import StripDataset
from gazeprep.errors import GazeError
from gazeprep.strip_file import StripFile
from gazeprep.strip_format import Flag


def is_trusted(file: StripFile, subjects: Sequence[str]) -> np.ndarray:
    """For each row, whether its labels are known and not in doubt."""
    is_known = np.isfinite(file.labels(subjects)).all(1)
    return is_known & np.isin(file.flags(subjects), (0, Flag.BLINK))


class Strips:
    """Equalized pictures of some subjects. It has no labels to give."""

    def __init__(self, file: StripFile, subjects: Sequence[str]) -> None:
        if file.shape[:2] != (STRIP.height, STRIP.width):
            raise GazeError(
                f"{file.path} holds {file.crop.width}x{file.crop.height} crops, and the networks "
                f"take {STRIP.width}x{STRIP.height}. Preprocess it with --crop strip."
            )
        self.file, self.subjects = file, list(subjects)
        self._dataset = StripDataset(file, subjects, equalized=True)
        self._rows = np.arange(len(self._dataset))

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each strip's subject, as a place among the subjects."""
        ends = np.cumsum([self.file.counts[subject] for subject in self.subjects])
        return np.searchsorted(ends, self._rows, "right")

    def pixels(self, indices: Iterable[int]) -> np.ndarray:
        strips = [self._dataset[self._rows[index]]["pixels"] for index in indices]
        return np.array(strips, np.uint8).reshape(-1, *self.file.shape)

    def batches(self, size: int = 256) -> Iterator[np.ndarray]:
        """Every strip, in order."""
        for start in range(0, len(self), size):
            yield self.pixels(range(start, min(start + size, len(self))))

    def spread(self, count: int) -> np.ndarray:
        """Evenly spaced indices."""
        return np.linspace(0, len(self) - 1, count).round().astype(int)


class LabelledStrips(Strips):
    """Only the rows with trusted labels."""

    def __init__(self, file: StripFile, subjects: Sequence[str]) -> None:
        super().__init__(file, subjects)
        labels, trusted = self._dataset.labels(), is_trusted(file, subjects)
        self._rows, self.labels = np.flatnonzero(trusted), labels[trusted]
        if subjects and not len(self):
            raise GazeError(f"{file.path} has no gaze labels for {subjects[0]} and the like.")
        if np.abs(self.labels).max(initial=0) > np.pi:
            raise GazeError(f"{file.path} has labels beyond pi. They must be radians, not degrees.")


class Shuffled:
    """An endless run of shuffled epochs. A step's indices depend on the seed and the step alone."""

    def __init__(self, size: int, batch_size: int, seed: Sequence[int]) -> None:
        self._size, self._batch_size = size, batch_size
        self._epochs = lru_cache(2)(
            lambda epoch: self._epoch(np.random.default_rng([*seed, epoch]))
        )

    def _epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self._size)

    def indices(self, step: int) -> np.ndarray:
        places = range(step * self._batch_size, (step + 1) * self._batch_size)
        return np.array([self._epochs(at // self._size)[at % self._size] for at in places], int)

    def is_new(self, step: int) -> bool:
        """Whether that step has an index that no earlier one had."""
        return step * self._batch_size < self._size


class SamePerson(Shuffled):
    """Each strip with another of its person's, drawn anew each epoch. A lone one gets itself."""

    def __init__(self, strips: Strips, batch_size: int, seed: Sequence[int]) -> None:
        super().__init__(len(strips), batch_size, seed)
        self._owners = strips.owners

    def _epoch(self, rng: np.random.Generator) -> np.ndarray:
        order, sizes = rng.permutation(self._size), np.bincount(self._owners)
        counts, starts = sizes[self._owners], (np.cumsum(sizes) - sizes)[self._owners]
        ahead = 1 + rng.integers(np.maximum(1, counts - 1))
        partners = starts + (np.arange(self._size) - starts + ahead) % counts
        return np.stack([order, partners[order]], 1)

    def indices(self, step: int) -> np.ndarray:
        """(2, batch): the strips, then their partners."""
        return super().indices(step).reshape(-1, 2).T

    def samples(self) -> np.ndarray:
        """A few pairs that stay the same, for pictures."""
        return self.indices(0)[:, :6]
