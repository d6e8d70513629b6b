"""The order in which a run sees its strips."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from .datasets import Strips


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
