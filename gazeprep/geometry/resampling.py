"""Reading an image between its pixels, and the low-pass filter that shrinking needs."""

import math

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
    size = [last - first for first, last in spans]
    shifts = [0.5 / factor - 0.5 - first for first, _ in spans]
    region = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    return region, np.array([[1 / factor, 0, shifts[0]], [0, 1 / factor, shifts[1]]])


def affine_crop(
    image: np.ndarray, centre: tuple[float, float], scale: float, roll: float, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """A crop of `size` around `centre`, turned by `roll`, with `scale` pixels to each of its own.

    Returns the crop, which is black outside the image, and the 2x3 matrix back to the image.
    """
    cos, sin = scale * math.cos(roll), scale * math.sin(roll)
    across, down = (size[0] - 1) / 2, (size[1] - 1) / 2
    x, y = centre[0] - cos * across + sin * down, centre[1] - sin * across - cos * down
    to_image = to_source = np.array([[cos, -sin, x], [sin, cos, y]])
    if scale >= 2:
        corners = np.array([[0, 0, 1], [0, size[1], 1], [size[0], 0, 1], [*size, 1]]) @ to_image.T
        image, to_region = low_passed(image, corners, int(scale))
        to_source = to_region[:, :2] @ to_image
        to_source[:, 2] += to_region[:, 2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_source, size, flags=flags), to_image


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`image` at (H, W, 2) float32 `points`: bilinear, black outside."""
    return cv2.remap(image, points, None, cv2.INTER_LINEAR)
