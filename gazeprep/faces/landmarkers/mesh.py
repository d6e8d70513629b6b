"""The default landmarker: BlazeFace, then Google's 468-point face mesh."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from ... import manifests, weights
from ...geometry.resampling import affine_crop
from ..appearance import CONTINUOUS, distances
from ..detected import Box, DetectedFace
from .blazeface import Detector
from .flow import KeyFrame
from .litert import Network

VERTICES = 468
CROP_MARGIN = 1.5
OUTER_EYE_VERTICES = (33, 263)
_TURNS = (math.pi, math.pi / 2, -math.pi / 2)
_SMALLEST_TILED, _ALWAYS_TILED, _MOST_TILE_LEVELS = 700, 1600, 3
"""Pixels. In a larger picture, a face with usable eyes can be too small for the detectors."""
_LARGE_FACE = 0.25
_MOST_ROLL, _MOST_ROLL_ERROR = 0.5, 0.22
"""Radians, of the face and of the detector's box around it. Past either, that box is poor."""
_SMALL_FACE = 1 / 6
"""Of a tile's side. Where one face is this small, others may have been missed."""


class MeshLandmarker:
    """Each iBUG point is a fixed blend of vertices: see docs/preprocessing.md."""

    def __init__(self, models: Path | None = None) -> None:
        self._folder = weights.find("mesh", models)[0].parent
        self._network = Network(self._folder / "face_landmark.tflite", low=0)
        short_range = self._folder / "face_detection_short_range.tflite", {8: 2, 16: 6}
        self.near, self._coarse = Detector(*short_range, 128), Detector(*short_range, 80)
        blends = np.zeros((68, VERTICES))
        for number, blend in manifests.load("mesh_blends")["points"].items():
            blends[int(number) - 1, blend["vertices"]] = blend["weights"]
        self._used = np.flatnonzero(blends.any(0))
        self._blends = blends[:, self._used]
        self._last: DetectedFace | None = None
        self._key_frame: KeyFrame
        self._steady = True

    @cached_property
    def far(self) -> Detector:
        return Detector(
            self._folder / "face_detection_full_range_sparse.tflite", {4: 1}, 192, is_square=True
        )

    def locate(
        self, images: Sequence[np.ndarray], follows: Sequence[bool]
    ) -> list[DetectedFace | None]:
        return list(map(self._track, images, follows, strict=True))

    def _track(self, image: np.ndarray, follows: bool) -> DetectedFace | None:
        """While a face stays put, its last mesh stands in for the detector."""
        last = self._last if follows else None
        face = None
        if last and self._steady:
            face = self._key_frame.carry(image) or self.follow(image, last)
        if face is None:
            face = self._only_face(image)
        if face and not face.carried_from:
            self._key_frame = KeyFrame(face)
        self._last, self._steady = face, not last or bool(face and face.box.is_near(last.box))
        return face

    def _only_face(self, image: np.ndarray) -> DetectedFace | None:
        """Most faces in a dataset are large enough for a quarter of the detector's pixels."""
        boxes = self._coarse(image)
        if not boxes or boxes[0].side < _LARGE_FACE * max(image.shape):
            boxes = self.near(image)
        face = self._fit(image, boxes[0]) if len(boxes) == 1 else None
        if face and (
            face.box.roll_from(boxes[0]) > _MOST_ROLL_ERROR or abs(face.box.roll) > _MOST_ROLL
        ):
            return self._settled(image, face.box)
        return face

    def follow(self, image: np.ndarray, last: DetectedFace) -> DetectedFace | None:
        # After a cut or a turn of the device, the mesh finds a "face" in whatever is there.
        if image.shape != last.image.shape:
            return None
        face = self._fit(image, last.box)
        if face and face.box.is_near(last.box):
            return face if distances(face.appearance, last.appearance) < CONTINUOUS else None
        return None

    def find_all(
        self, image: np.ndarray, known: Sequence[DetectedFace] = (), tiles: bool = True
    ) -> list[DetectedFace]:
        faces, (height, width, _) = list(known), image.shape
        side = max(height, width)
        self._add(faces, image, [*self.near(image), *self.far(image)])
        if not any(face.is_convincing for face in faces):
            for turn in _TURNS:
                whole = Box(width / 2, height / 2, side, turn)
                self._add(faces, image, self.near(image, whole))
        for _ in range(_MOST_TILE_LEVELS * tiles):
            smallest = min((face.box.side for face in faces), default=0)
            is_large = side == max(height, width) > _ALWAYS_TILED
            if side < _SMALLEST_TILED or (smallest > _SMALL_FACE * side and not is_large):
                break
            side = round(0.45 * side)
            for tile in _tiles(width, height, side):
                self._add(faces, image, self.far(image, tile))
        return faces

    def _add(self, faces: list[DetectedFace], image: np.ndarray, boxes: Iterable[Box]) -> None:
        """A face that is not convincing gives way to a convincing one in its place."""
        for box in boxes:
            if any(f.box.holds(box) and f.is_convincing for f in faces):
                continue
            if (face := self._best_turn(image, box)) is None:
                continue
            same = [f for f in faces if f.box.holds(face.box) or face.box.holds(f.box)]
            if not same or (face.is_convincing and not any(f.is_convincing for f in same)):
                faces[:] = [*(f for f in faces if f not in same), face]

    def _best_turn(self, image: np.ndarray, box: Box) -> DetectedFace | None:
        """The detectors also fire on a face that is upside down, and take it for upright."""
        face = self._settled(image, box)
        if face and face.is_convincing:
            return face
        around = (replace(box, side=2.5 * box.side, roll=box.roll + turn) for turn in _TURNS)
        boxes = (b for region in around for b in self.near(image, region) if box.holds(b))
        turned = [f for b in boxes if (f := self._settled(image, b)) and f.is_convincing]
        return max(turned, key=lambda f: f.score, default=face)

    def _settled(self, image: np.ndarray, box: Box) -> DetectedFace | None:
        """A detector's box is rough, so the mesh gets a second look through its own."""
        face = self._fit(image, box)
        return face and self._fit(image, face.box)

    def _fit(self, image: np.ndarray, box: Box) -> DetectedFace | None:
        if (vertices := self.vertices(image, box)) is None:
            return None
        landmarks = self._blends @ vertices[self._used]
        return DetectedFace(image, landmarks, Box.around(vertices, OUTER_EYE_VERTICES))

    def vertices(self, image: np.ndarray, box: Box) -> np.ndarray | None:
        """The (468, 2) mesh of the face in that box, in the image's pixels."""
        side = self._network.side
        scale = CROP_MARGIN * box.side / side
        crop, to_image = affine_crop(image, (box.x, box.y), scale, box.roll, (side, side))
        vertices, logit = self._network(crop)
        if not logit.item() > 0:
            return None
        # The network measures from the crop's edge, and OpenCV from its first pixel's centre.
        return (vertices.reshape(VERTICES, 3)[:, :2] - 0.5) @ to_image[:, :2].T + to_image[:, 2]


def _tiles(width: int, height: int, side: int) -> Iterator[Box]:
    """Squares that cover the picture and overlap by a sixth or more."""
    centres = (
        np.linspace(side / 2, length - side / 2, 1 + max(0, math.ceil(1.2 * (length / side - 1))))
        for length in (width, height)
    )
    return (Box(x, y, side, 0) for x, y in product(*centres))
