"""Reading an image between its pixels, and the low-pass filter that shrinking needs."""

import cv2
import numpy as np


def low_passed(image: np.ndarray, points: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """Area-average by `factor` just the part of `image` around (N, 2) `points`.

    Returns that part, and the 2x3 matrix from the frame's pixels to its own.
    """
    cells = np.array(image.shape[1::-1]) // factor
    if cells.min() == 0:
        return image, np.eye(2, 3)
    xs, ys = points[:, 0], points[:, 1]
    first = np.clip(np.array([xs.min(), ys.min()]) // factor - 1, 0, cells - 1).astype(int)
    last = np.clip(np.array([xs.max(), ys.max()]) // factor + 2, first + 1, cells).astype(int)
    (left, top), (right, bottom) = first * factor, last * factor
    size = (last - first).tolist()
    region = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    return region, np.c_[np.eye(2) / factor, 0.5 / factor - 0.5 - first]


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`image` at (H, W, 2) float32 `points`: bilinear, black outside."""
    return cv2.remap(image, points, None, cv2.INTER_LINEAR)
