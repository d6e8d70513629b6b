"""Steadying a value that is measured anew in each frame."""

import math

import numpy as np

_SPEED_CUTOFF_HZ = 2.0


class OneEuro:
    """The 1€ filter (Casiez et al. 2012): a low-pass whose cutoff rises with the value's speed."""

    def __init__(self, cutoff: float, gain: float) -> None:
        """`cutoff` is Hz at rest. Each unit a second of speed adds `gain` Hz."""
        self._cutoff, self._gain = cutoff, gain
        self._last: tuple[float, np.ndarray, np.ndarray] | None = None

    def __call__(self, value: np.ndarray, seconds: float, unit: float = 1) -> np.ndarray:
        """All of `value` shares one cutoff, so a shape keeps its form."""
        speed = np.zeros_like(value)
        if self._last and seconds > self._last[0]:
            before, last, speed = self._last
            step = seconds - before
            speed = speed + _share(_SPEED_CUTOFF_HZ, step) * ((value - last) / step - speed)
            cutoff = self._cutoff + self._gain * np.sqrt(np.mean(speed**2)) / unit
            value = last + _share(cutoff, step) * (value - last)
        self._last = seconds, value, speed
        return value


def _share(cutoff: float, seconds: float) -> float:
    return 1 - math.exp(-2 * math.pi * cutoff * seconds)
