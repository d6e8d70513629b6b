"""Reading an image between its pixels, and the low-pass filter that shrinking needs."""

import cv2
import numpy as np


def low_passed(image: np.ndarray, points: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """Area-average by `factor` just the part of `image` around (N, 2) `points`.

    Returns that part, and the 2x3 matrix from the frame's pixels to its own.
    """
    cells = [side // factor for side in image.shape[1::-1]]
    if min(cells) == 0:
        return image, np.eye(2, 3)
    spans = []
    for values, count in zip(points.T, cells, strict=True):
        first = int(min(count - 1, max(0, values.min() // factor - 1)))
        spans.append((first, int(min(count, max(first + 1, values.max() // factor + 2)))))
    (left, right), (top, bottom) = ((first * factor, last * factor) for first, last in spans)
    size, shifts = (
        [last - first for first, last in spans],
        [0.5 / factor - 0.5 - first for first, _ in spans],
    )
    region = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    return region, np.array([[1 / factor, 0, shifts[0]], [0, 1 / factor, shifts[1]]])


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`image` at (H, W, 2) float32 `points`: bilinear, black outside."""
    return cv2.remap(image, points, None, cv2.INTER_LINEAR)
