"""The strips that a run learns from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.faces.eye_state import EyeState
from gazeprep.store.dataset import StripDataset, is_kept
from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import Flag

_TRUSTED: dict[str, Any] = {"without": ~Flag.BLINK, "labelled": True}


def is_trusted(file: StripFile, subjects: Sequence[str]) -> np.ndarray:
    """For each row, whether its labels are known and not in doubt."""
    return is_kept(file, subjects, **_TRUSTED)


class Strips:
    """The pictures of some subjects, equalized or not as a model takes them, with no labels."""

    _FILTER: ClassVar[dict[str, Any]] = {}

    def __init__(self, file: StripFile, subjects: Sequence[str], equalized: bool = True) -> None:
        self.file = file
        """Of several files this is the first. They all have its crop."""
        self.equalized = equalized or file.equalized
        self.parts = [StripDataset(file, subjects, equalized, **self._FILTER)]
        """One for each file."""

    @classmethod
    def of(cls, subjects: Mapping[StripFile, Sequence[str]], equalized: bool) -> Self:
        """The strips of several files in turn. Subjects of different files are never paired."""
        joined, *others = (cls(file, names, equalized) for file, names in subjects.items())
        joined.parts += [part for other in others for part in other.parts]
        return joined

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def starts(self) -> np.ndarray:
        """The index at which each part begins, and lastly the length."""
        return np.cumsum([0, *map(len, self.parts)])

    @cached_property
    def owners(self) -> np.ndarray:
        """Each strip's subject, as a place among the subjects of all parts."""
        firsts = np.cumsum([0, *(len(part.subjects) for part in self.parts)])
        return np.concatenate([part.owners + firsts[at] for at, part in enumerate(self.parts)])

    @cached_property
    def shut(self) -> np.ndarray:
        """For each strip, whether its file records a shut eye."""
        return np.concatenate([_shut(part) for part in self.parts])

    def pixels(self, indices: Iterable[int]) -> np.ndarray:
        starts, indices = self.starts, np.fromiter(indices, int)
        places = np.searchsorted(starts, indices, "right") - 1
        strips = [
            self.parts[place][index]["pixels"]
            for place, index in zip(places, indices - starts[places], strict=True)
        ]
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

    _FILTER = _TRUSTED

    def __init__(self, file: StripFile, subjects: Sequence[str], equalized: bool = True) -> None:
        super().__init__(file, subjects, equalized)
        if subjects and not len(self):
            raise GazeError(f"{file.path} has no gaze labels for {subjects[0]} and the like.")

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([part.labels() for part in self.parts])


def _shut(part: StripDataset) -> np.ndarray:
    file = part.file
    each = [
        (file.column("eye_state", subject) == EyeState.SHUT).any(1)
        if file.has_column("eye_state", subject)
        else np.zeros(file.counts[subject], bool)
        for subject in part.subjects
    ]
    return part.of_items(np.concatenate(each))
