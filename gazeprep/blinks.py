"""Whether the eyes in a frame are shut."""

import cv2
import numpy as np

from .resampling import sample

MIN_OPENING = 0.15
MIN_IRIS_CONTRAST = 0.36
# A patch around an eye, in eye widths from its centre, as complex numbers. A step is 1.4 mm.
_PATCH = np.linspace(-0.6, 0.6, 25) + 1j * np.linspace(-0.3, 0.3, 13)[:, None]
_LASHES, _IRIS = np.ones((4, 3), np.uint8), np.ones((1, 15), np.uint8)


def is_blinking(image: np.ndarray, landmarks: np.ndarray) -> bool:
    """Landmarkers tend to draw a shut eye half open, so an iris has to show as well."""
    eyes = (landmarks[36:48] @ [1, 1j]).reshape(2, 6)
    widths = eyes[:, 3] - eyes[:, 0]
    opening = ((eyes[:, 4:] - eyes[:, 1:3]) / widths[:, None]).imag.mean()
    if opening < MIN_OPENING:
        return True
    contrasts = map(_iris_contrast, [image] * 2, eyes.mean(1), widths)
    return sum(contrasts) / 2 < MIN_IRIS_CONTRAST


def _iris_contrast(image: np.ndarray, centre: complex, width: complex) -> float:
    """From 0 to 1: how much darker than both its sides the darkest patch thicker than lashes is."""
    points = (centre + width * _PATCH).astype(np.complex64)[..., None].view(np.float32)
    thick = cv2.dilate(cv2.cvtColor(sample(image, points), cv2.COLOR_RGB2GRAY), _LASHES)[3:-3]
    sides = cv2.morphologyEx(thick, cv2.MORPH_CLOSE, _IRIS)
    return 1 - ((thick + 1.0) / (sides + 1.0)).min()
