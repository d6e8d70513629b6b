"""The default landmarker: BlazeFace, then Google's 468-point face mesh."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from .. import manifests
from ..resampling import low_passed
from .blazeface import Box, Detector
from .litert import Network
from .mesh_weights import model_folder

VERTICES = 468
CROP_MARGIN = 1.5
OUTER_EYE_VERTICES = (33, 263)
_TILED_SIDE = 1600
"""Pixels. In a larger picture, a face with usable eyes can be too small for the detectors."""


class FaceMesh:
    """Finds the (468, 3) vertices of a face, in the frame's pixels."""

    def __init__(self, models: Path | None = None) -> None:
        self._folder = model_folder(models)
        self._network = Network(self._folder / "face_landmark.tflite", low=0)
        self._near = Detector(self._folder / "face_detection_short_range.tflite", [(16, 2), (8, 6)])
        self._last: Box | None = None
        self._steady = True

    @cached_property
    def _far(self) -> Detector:
        return Detector(self._folder / "face_detection_full_range_sparse.tflite", [(48, 1)])

    def track(self, image: np.ndarray, follows: bool) -> np.ndarray | None:
        """The largest face. While a face stays put, the last mesh stands in for the detector."""
        if not follows:
            self._last, self._steady = None, True
        last = self._last
        vertices = self.fit(image, last) if last and self._steady else None
        self._last = None if vertices is None else box_around(vertices)
        if not _is_near(self._last, last):
            vertices = self.detect(image)
            self._last = None if vertices is None else box_around(vertices)
        self._steady = last is None or _is_near(self._last, last)
        return vertices

    def detect(self, image: np.ndarray) -> np.ndarray | None:
        for small_faces in (False, True):
            for box in (self._far if small_faces else self._near)(image):
                if (vertices := self.fit(image, box)) is not None:
                    return vertices
        return None

    def every_face(
        self, image: np.ndarray, known: Sequence[Box], search: bool, closely: bool
    ) -> list[tuple[Box, np.ndarray]]:
        """The faces still at `known`. It also detects if told to `search`, or if one is lost."""
        fitted = ((old, self.fit(image, old)) for old in known)
        moved = ((old, box_around(mesh), mesh) for old, mesh in fitted if mesh is not None)
        faces: list[tuple[Box, np.ndarray]] = []

        def is_new(box: Box) -> bool:
            return all(math.hypot(box.x - b.x, box.y - b.y) > b.side / 2 for b, _ in faces)

        for old, box, mesh in moved:
            if _is_near(box, old) and is_new(box):
                faces.append((box, mesh))
        if search or len(faces) < max(1, len(known)):
            for candidate in filter(is_new, self._candidates(image, closely)):
                vertices = self.fit(image, candidate)
                if vertices is not None and is_new(box := box_around(vertices)):
                    faces.append((box, vertices))
        return faces

    def _candidates(self, image: np.ndarray, closely: bool) -> Iterator[Box]:
        yield from self._near(image)
        yield from self._far(image)
        height, width, _ = image.shape
        if closely and max(height, width) > _TILED_SIDE:
            side = max(height, width) // 3
            starts = (
                range(0, max(1, length - side // 4), 3 * side // 4) for length in (height, width)
            )
            for top, left in product(*starts):
                for box in self._far(image[top : top + side, left : left + side]):
                    yield replace(box, x=box.x + left, y=box.y + top)

    def fit(self, image: np.ndarray, box: Box) -> np.ndarray | None:
        side = self._network.side
        scale = CROP_MARGIN * box.side / side
        cos, sin = scale * math.cos(box.roll), scale * math.sin(box.roll)
        turn = np.array([[cos, -sin], [sin, cos]])
        corner = np.array([box.x, box.y]) - turn.sum(1) * (side - 1) / 2
        to_source = np.column_stack([turn, corner])
        if scale >= 2:
            corners = np.array([[0, 0], [0, side], [side, 0], [side, side]]) @ turn.T + corner
            image, to_region = low_passed(image, corners, int(scale))
            to_source = to_region @ np.vstack([to_source, [0, 0, 1]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        vertices, logit = self._network(cv2.warpAffine(image, to_source, (side, side), flags=flags))
        if not logit.item() > 0:
            return None
        vertices = vertices.reshape(VERTICES, 3).astype(float)
        # The network measures from the crop's edge, and OpenCV from its first pixel's centre.
        vertices[:, :2] = (vertices[:, :2] - 0.5) @ turn.T + corner
        vertices[:, 2] *= scale
        return vertices


def box_around(vertices: np.ndarray) -> Box:
    left, right = OUTER_EYE_VERTICES
    dx, dy, _ = vertices[right] - vertices[left]
    roll = math.atan2(dy, dx)
    axes = np.array([[math.cos(roll), math.sin(roll)], [-math.sin(roll), math.cos(roll)]])
    level = axes @ vertices[:, :2].T
    low, high = level.min(1), level.max(1)
    x, y = (low + high) / 2 @ axes
    return Box(x, y, (high - low).max(), roll)


def _is_near(box: Box | None, other: Box | None) -> bool:
    """Whether a crop made for one box frames the other as well as a detector's would."""
    if box is None or other is None:
        return False
    moved = math.hypot(box.x - other.x, box.y - other.y) + abs(box.side - other.side)
    return moved < 0.12 * box.side and abs(box.roll - other.roll) < 0.1


class MeshLandmarker:
    """Each iBUG point is a fixed blend of vertices: see docs/preprocessing.md."""

    def __init__(self, models: Path | None = None) -> None:
        self._mesh = FaceMesh(models)
        self._blends = np.zeros((68, VERTICES))
        for number, blend in manifests.load("mesh_blends")["points"].items():
            self._blends[int(number) - 1, blend["vertices"]] = blend["weights"]

    def locate(
        self, images: Sequence[np.ndarray], follows: Sequence[bool]
    ) -> list[np.ndarray | None]:
        meshes = map(self._mesh.track, images, follows)
        return [None if mesh is None else self._blends @ mesh[:, :2] for mesh in meshes]

    def locate_all(
        self, image: np.ndarray, known: Sequence[Box], search: bool, closely: bool = False
    ) -> list[tuple[Box, np.ndarray]]:
        faces = self._mesh.every_face(image, known, search, closely)
        return [(box, self._blends @ mesh[:, :2]) for box, mesh in faces]
