"""Google's BlazeFace detectors."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ...geometry.resampling import affine_crop
from ..detected import Box
from .litert import Network

SAME_FACE_OVERLAP = 0.3


class Detector:
    """Scales a picture until its long side has `side` pixels, and finds the faces in it."""

    def __init__(self, path: Path, grids: dict[int, int], side: int, is_square: bool = False):
        """`grids` has the anchors per cell for each cell size. Some networks take only squares."""
        self._path, self._grids, self._side, self._is_square = path, grids, side, is_square
        self._networks: dict[tuple[int, int], tuple[Network, np.ndarray]] = {}

    def _network(self, shape: tuple[int, int]) -> tuple[Network, np.ndarray]:
        if shape not in self._networks:
            centres = [
                (np.indices(np.array(shape) // cell)[::-1].reshape(2, -1).T + 0.5).repeat(count, 0)
                * cell
                for cell, count in self._grids.items()
            ]
            # A row holds a centre, a size and two eyes. All but the size start at the anchor.
            anchors = np.concatenate(centres) - 0.5
            rows = np.hstack([anchors, 0 * anchors, anchors, anchors])
            self._networks[shape] = Network(self._path, low=-1, shape=shape), rows
        return self._networks[shape]

    def __call__(self, image: np.ndarray, region: Box | None = None) -> list[Box]:
        """Every face of the picture or of a region of it, the largest first."""
        side = self._side
        if region:
            centre, scale = (region.x, region.y), region.side / side
            scaled, to_image = affine_crop(image, centre, scale, region.roll, (side, side))
        else:
            scaled, to_image = _padded(image, side, side if self._is_square else max(self._grids))
        network, anchors = self._network(scaled.shape[:2])
        offsets, logits = network(scaled)
        found = np.flatnonzero(logits > 0)
        rows = offsets[0, found, :8] + anchors[found]
        (a, b, left), (c, d, top) = to_image.tolist()
        boxes = [
            Box(
                a * x + b * y + left,
                c * x + d * y + top,
                max(width, height) * math.hypot(a, c),
                math.atan2(right_y - left_y, right_x - left_x) + math.atan2(c, a),
            )
            for x, y, width, height, left_x, left_y, right_x, right_y in _merged(
                rows, logits.ravel()[found]
            )
        ]
        return sorted(boxes, key=lambda box: -box.side)


def _padded(image: np.ndarray, side: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """The whole picture, padded to whole cells, and the 2x3 matrix back."""
    size = image.shape[1::-1]
    width, height = (max(1, round(length * side / max(size))) for length in size)
    left, top = -width % cell // 2, -height % cell // 2
    across, down = size[0] / width, size[1] / height
    padded = np.zeros((height + -height % cell, width + -width % cell, 3), np.uint8)
    # Sixteen samples a pixel are enough to find a face, and far quicker than an exact average.
    padded[top : top + height, left : left + width] = cv2.resize(
        cv2.resize(image, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA
    )
    shifts = (0.5 - left) * across - 0.5, (0.5 - top) * down - 0.5
    return padded, np.array([[across, 0, shifts[0]], [0, down, shifts[1]]])


def _merged(rows: np.ndarray, logits: np.ndarray) -> Iterator[list[float]]:
    """Average the anchors that found the same face, weighted by their scores."""
    scores, boxes = 1 / (1 + np.exp(-logits)), rows[:, :4].tolist()
    left = np.argsort(-scores, kind="stable").tolist()
    while left:
        same = [left[0], *(at for at in left[1:] if _overlap(boxes[left[0]], boxes[at]))]
        yield (scores[same] @ rows[same] / scores[same].sum()).tolist()
        left = [at for at in left if at not in same]


def _overlap(first: list[float], second: list[float]) -> bool:
    (x, y, w, h), (other_x, other_y, other_w, other_h) = first, second
    across = min(w, other_w, (w + other_w) / 2 - abs(x - other_x))
    shared = max(0, across) * max(0, min(h, other_h, (h + other_h) / 2 - abs(y - other_y)))
    return shared > SAME_FACE_OVERLAP * (w * h + other_w * other_h - shared)
