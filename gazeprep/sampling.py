"""Choosing a few items from all over a long sequence."""

import numpy as np


def spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def middles(length: int, count: int) -> set[int]:
    """The indices in the middles of `count` equal parts of a sequence."""
    return {int((part + 0.5) * length / count) for part in range(count)}
