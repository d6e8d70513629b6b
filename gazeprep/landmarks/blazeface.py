"""Google's BlazeFace detectors."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from .litert import Network

SAME_FACE_OVERLAP = 0.3


@dataclass(frozen=True)
class Box:
    """A square around a face, turned so that the eyes are level. Pixels and radians."""

    x: float
    y: float
    side: float
    roll: float


class Detector:
    def __init__(self, path: Path, grids: list[tuple[int, int]]) -> None:
        """`grids` lists (cells along a side, anchors per cell)."""
        self._network = Network(path, low=-1)
        centres = [
            ((np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) / cells).repeat(per_cell, 0)
            for cells, per_cell in grids
        ]
        self._anchors = np.concatenate(centres) * self._network.side

    def __call__(self, image: np.ndarray) -> list[Box]:
        """Every face, the largest first."""
        side = self._network.side
        size = np.array(image.shape[1::-1])
        width, height = shrunk = np.maximum(1, np.round(size * side / size.max())).astype(int)
        left, top = corner = (side - shrunk) // 2
        square = np.zeros((side, side, 3), np.uint8)
        # Sixteen samples a pixel are enough to find a face, and far quicker than an exact average.
        square[top : top + height, left : left + width] = cv2.resize(
            cv2.resize(image, (2 * width, 2 * height)),
            (width, height),
            interpolation=cv2.INTER_AREA,
        )
        offsets, logits = self._network(square)
        found = np.flatnonzero(logits.ravel() > 0)
        rows = offsets[0, found, :8].reshape(-1, 4, 2).astype(float)  # centre, size, two eyes
        rows[:, [0, 2, 3]] += self._anchors[found, None] - corner
        rows *= size / shrunk
        boxes = []
        for centre, extent, left_eye, right_eye in _merge(rows, logits.ravel()[found]):
            dx, dy = right_eye - left_eye
            boxes.append(Box(centre[0] - 0.5, centre[1] - 0.5, extent.max(), np.arctan2(dy, dx)))
        return sorted(boxes, key=lambda box: -box.side)


def _merge(rows: np.ndarray, logits: np.ndarray) -> list[np.ndarray]:
    """Average the anchors that found the same face, weighted by their scores."""
    scores = 1 / (1 + np.exp(-logits))
    faces = []
    while len(rows):
        best = scores.argmax()
        low, high = rows[:, 0] - rows[:, 1] / 2, rows[:, 0] + rows[:, 1] / 2
        shared = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(1)
        areas = rows[:, 1].prod(1)
        same = shared > SAME_FACE_OVERLAP * (areas + areas[best] - shared)
        same[best] = True
        faces.append(np.tensordot(scores[same] / scores[same].sum(), rows[same], 1))
        rows, scores = rows[~same], scores[~same]
    return faces
