"""The strips that a run learns from."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.faces.eye_state import EyeState
from gazeprep.store.dataset import StripDataset
from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import Flag


def is_trusted(file: StripFile, subjects: Sequence[str]) -> np.ndarray:
    """For each row, whether its labels are known and not in doubt."""
    is_known = np.isfinite(file.labels(subjects)).all(1)
    return is_known & np.isin(file.flags(subjects), (0, Flag.BLINK))


class Strips:
    """The pictures of some subjects, equalized or not as a model takes them, with no labels."""

    def __init__(self, file: StripFile, subjects: Sequence[str], equalized: bool = True) -> None:
        self.file, self.subjects = file, list(subjects)
        self.equalized = equalized or file.equalized
        self._dataset = StripDataset(file, subjects, equalized)
        self._rows = np.arange(len(self._dataset))

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each strip's subject, as a place among the subjects."""
        ends = np.cumsum([self.file.counts[subject] for subject in self.subjects])
        return np.searchsorted(ends, self._rows, "right")

    @cached_property
    def shut(self) -> np.ndarray:
        """For each strip, whether the file records a shut eye."""
        file = self.file
        each = [
            (file.column("eye_state", subject) == EyeState.SHUT).any(1)
            if file.has_column("eye_state", subject)
            else np.zeros(file.counts[subject], bool)
            for subject in self.subjects
        ]
        return np.concatenate(each)[self._rows]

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
    """The rows of some subjects whose labels are known and not in doubt."""

    def __init__(self, file: StripFile, subjects: Sequence[str], equalized: bool = True) -> None:
        super().__init__(file, subjects, equalized)
        labels, trusted = self._dataset.labels(), is_trusted(file, subjects)
        self._rows, self.labels = np.flatnonzero(trusted), labels[trusted]
        if subjects and not len(self):
            raise GazeError(f"{file.path} has no gaze labels for {subjects[0]} and the like.")
