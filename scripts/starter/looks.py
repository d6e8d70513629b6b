"""What a room and a camera do to a strip."""

import cv2
import numpy as np

from gazeprep.geometry.camera import STRIP

SIZE = STRIP.width, STRIP.height


def blotches(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Smooth noise of a strip's size, with a deviation near 1."""
    coarse = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(coarse, SIZE, interpolation=cv2.INTER_CUBIC)


class Look:
    """One recording's light, haze, glare, sharpness and noise."""

    def __init__(self, rng: np.random.Generator) -> None:
        between = rng.uniform
        shadows = np.exp(between(0, 0.25) * blotches(rng, 2, 5))[..., None]
        self._gain = (
            shadows * between([0.9, 0.96, 0.88], [1.12, 1.03, 1.15]) * between(0.55, 1.2)
        ).astype(np.float32)
        self._haze = np.full(self._gain.shape, between(0, 0.45) ** 2, np.float32)
        if rng.random() < 0.2:  # On glasses, or in the lens.
            glare = (blotches(rng, 5, 14) - between(0.5, 1.5)).clip(0, between(0.1, 0.6))
            self._haze += 0.6 * glare[..., None] * between(0.5, 1, 3).astype(np.float32)
        saturation = between(0.5, 1.3) * (rng.random() > 0.1)
        self._mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
        self._scale, self._noise = min(1, between(0.3, 1.5)), between(0, 2) ** 2
        self._blur, self._quality = between(0.3, 0.8), int(between(50, 130))

    def __call__(self, colours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """From 0..1 to uint8."""
        lit = cv2.transform(colours * self._gain * (1 - self._haze) + self._haze, self._mixing)
        lit = cv2.GaussianBlur(lit, (0, 0), self._blur)
        small = cv2.resize(lit, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA)
        noise = self._noise * rng.standard_normal((*small.shape[:2], 1), np.float32)
        pixels = (255 * small + noise).clip(0, 255).astype(np.uint8)
        if self._quality < 95:
            _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, self._quality])
            pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        return cv2.resize(pixels, SIZE)
