"""The order in which a run sees its strips."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.store.dataset import draw_partners

from .datasets import Strips

_CANDIDATES = 8


class ShuffledSampler:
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


class PairSampler(ShuffledSampler):
    """Each strip with another of its person's, drawn anew each epoch. A lone one gets itself."""

    def __init__(self, strips: Strips, batch_size: int, seed: Sequence[int]) -> None:
        super().__init__(len(strips), batch_size, seed)
        self._owners = strips.owners

    def _epoch(self, rng: np.random.Generator) -> np.ndarray:
        order = rng.permutation(self._size)
        partners = draw_partners(self._owners, np.arange(self._size), rng)
        return np.stack([order, partners[order]], 1)

    def indices(self, step: int) -> np.ndarray:
        """(2, batch): the strips, then their partners."""
        return super().indices(step).reshape(-1, 2).T

    def samples(self) -> np.ndarray:
        """A few pairs that stay the same, for pictures."""
        return self.indices(0)[:, :6]


class OpenEyedPairSampler(ShuffledSampler):
    """Pairs of one person in which no eye is known to be shut.

    Given each strip's head pose, half of the partners are the nearest in it among a few. Such
    pairs differ mostly in gaze, and so teach it best.
    """

    def __init__(
        self, strips: Strips, batch_size: int, seed: Sequence[int], heads: np.ndarray | None = None
    ) -> None:
        self._rows, self._heads, self._seed = np.flatnonzero(~strips.shut), heads, seed
        if batch_size and not len(self._rows):
            raise GazeError(f"Every strip of {strips.file.path} that could train has a shut eye.")
        super().__init__(len(self._rows), batch_size, seed)
        self._owners = strips.owners[self._rows]

    def indices(self, step: int) -> np.ndarray:
        """(2, batch): the strips, then their partners."""
        first, rng = super().indices(step)[:, None], np.random.default_rng([*self._seed, step, 1])
        candidates = draw_partners(self._owners, first.repeat(_CANDIDATES, 1), rng)
        inputs, others = self._rows[first], self._rows[candidates]
        choice = np.zeros(len(first), int)
        if self._heads is not None:
            nearest = np.linalg.norm(self._heads[others] - self._heads[inputs], axis=2).argmin(1)
            choice = np.where(rng.random(len(first)) < 0.5, nearest, 0)
        return np.stack([inputs[:, 0], others[np.arange(len(first)), choice]])
