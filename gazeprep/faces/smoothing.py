"""Steadying a value that is measured anew in each frame."""

import math

import numpy as np

_SPEED_CUTOFF_HZ = 2.0


class OneEuroFilter:
    """The 1€ filter (Casiez et al. 2012), a low-pass whose cutoff rises with the value's speed.

    Its result trails by up to `slack`, so that a value which only trembles stands quite still.
    """

    def __init__(self, cutoff: float, gain: float, slack: float) -> None:
        """`cutoff` is Hz at rest. Each unit a second of speed adds `gain` Hz."""
        self._cutoff, self._gain, self._slack = cutoff, gain, slack
        self._last: tuple[float, np.ndarray, np.ndarray, np.ndarray] | None = None

    def __call__(self, value: np.ndarray, seconds: float, unit: float = 1) -> np.ndarray:
        """All of `value` moves by one share of the way, so a shape keeps its form."""
        speed, held = np.zeros_like(value), value
        if self._last and seconds > self._last[0]:
            before, last, speed, held = self._last
            step = seconds - before
            speed = speed + share_of_the_way(_SPEED_CUTOFF_HZ, step) * (
                (value - last) / step - speed
            )
            cutoff = self._cutoff + self._gain * _size(speed) / unit
            value = last + share_of_the_way(cutoff, step) * (value - last)
            if (apart := _size(value - held) / unit) > self._slack:
                held = value + (held - value) * (self._slack / apart)
        self._last = seconds, value, speed, held
        return held


def share_of_the_way(cutoff: float, seconds: float) -> float:
    """How far a low-pass filter of `cutoff` Hz moves toward its input."""
    return 1 - math.exp(-2 * math.pi * cutoff * seconds)


def _size(values: np.ndarray) -> float:
    return math.sqrt(np.mean(values**2))
