"""A face, its hair and its clothes as a vector, to tell apart the few people of one recording.

This is not face recognition. It depends on the light, and it is never stored.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

CONTINUOUS = 0.22
"""A face moves less than this from one frame of a video to the next."""
FAMILIAR, STRANGER = 0.25, 0.55
"""From a gallery of a dozen frames of one person, 95% of theirs are nearer than the first.
Most people filmed elsewhere are farther than the second."""

_SIDE = 16
_NOISE_VARIANCE = 5e-4
# Each knot is the mean of two iBUG points (from 0). The rows run from the brows to the chin.
_KNOTS = np.array(
    [
        [(17, 17), (18, 19), (20, 21), (21, 22), (22, 23), (24, 25), (26, 26)],
        [(0, 36), (36, 36), (39, 39), (27, 27), (42, 42), (45, 45), (16, 45)],
        [(2, 36), (3, 41), (31, 40), (29, 29), (35, 47), (13, 46), (14, 45)],
        [(3, 3), (3, 31), (31, 31), (33, 33), (35, 35), (13, 35), (13, 13)],
        [(4, 48), (48, 48), (50, 50), (51, 51), (52, 52), (54, 54), (12, 54)],
        [(6, 6), (6, 7), (7, 7), (8, 8), (9, 9), (9, 10), (10, 10)],
    ]
)
# As complex numbers in nose lengths, with 1 straight down: hair from the nose's root, clothes
# from the chin.
_HAIR = -1.15 + 0.15 * np.resize([-1, 0, 1], 9) + 0.5j * np.linspace(-1, 1, 9)
_CLOTHES = (
    0.75
    + 0.2 * np.resize([-1, 0, 1], 9)
    + 1j * np.array([-1.5, -1.4, -1.2, -1.1, 0, 1.1, 1.2, 1.4, 1.5])
)
_SURROUNDINGS_WEIGHTS = np.outer([0.15, 0.28], [1, 0.4, 0.4])
# From log colours to brightness and two chromas. Skin and lips differ by little chroma.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) * np.array([[1 / 3], [2.8], [1.6]])
_LOG = np.log(np.arange(256, dtype=np.float32) + 8)


def appearance(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Describe the face with those (68, 2) landmarks. Euclidean distances are comparable."""
    knots = landmarks[_KNOTS[..., 0]] + landmarks[_KNOTS[..., 1]]
    forehead = knots[:1] + 0.7 * (landmarks[27] - landmarks[33])
    points = cv2.resize(np.concatenate([forehead, knots], dtype=np.float32) / 2, (2 * _SIDE,) * 2)
    texture = _sampled(image, points)
    logs = cv2.LUT(cv2.resize(texture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), _LOG)
    # The mean with its mirror image is much the same for light from either side.
    colours = cv2.transform(logs + logs[:, ::-1], _OPPONENT / 2)
    mean, brightness = np.array(cv2.mean(colours)[:3]), colours[..., 0]
    detail = cv2.normalize(brightness - cv2.GaussianBlur(brightness, (9, 9), 1.7), None, 0.3)
    shading = (colours - mean) * (np.array([0.7, 1, 1]) / _SIDE)
    around = (_surroundings(image, landmarks) - mean) * _SURROUNDINGS_WEIGHTS
    return np.concatenate([detail, shading, around, mean * [0.4, 0.5, 0.5]], None, dtype="f4")


def _surroundings(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """The median colours of the hair and of the clothes."""
    root, tip, chin = (complex(*landmarks[at].tolist()) for at in (27, 33, 8))
    points = np.array([root + (tip - root) * _HAIR, chin + (tip - root) * _CLOTHES], np.complex64)
    colours = _sampled(image, points[..., None].view(np.float32))
    return _LOG[np.sort(colours, 1)[:, len(_HAIR) // 2]] @ _OPPONENT.T


def _sampled(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(image, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distances from one appearance to another, or to each row of several."""
    apart = first - second
    return np.sqrt(np.einsum("...i,...i", apart, apart))


class Gallery:
    """Appearances of one person. The ways in which they vary, by pose and light, count little."""

    def __init__(self, appearances: Sequence[np.ndarray]) -> None:
        self._count = len(appearances)
        if self._count:
            self._mean = np.mean(appearances, 0)
            _, spreads, axes = np.linalg.svd(np.array(appearances) - self._mean, False)
            variances = spreads**2 / self._count
            self._axes = axes * np.sqrt(variances / (variances + _NOISE_VARIANCE))[:, None]

    def distance(self, appearance: np.ndarray) -> float:
        """The Mahalanobis distance, in the units of `distances`. Infinite for an empty gallery."""
        if not self._count:
            return math.inf
        apart = appearance - self._mean
        usual = self._axes @ apart
        return math.sqrt(max(0, apart @ apart - usual @ usual))
