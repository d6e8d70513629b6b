"""Finding the subject's face in frames: a quick look first, and a full search when in doubt."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import UnusableFrame
from ..faces.detected import DetectedFace
from ..faces.eye_state import Eyes
from ..faces.landmarkers.registry import Landmarker
from ..faces.subject import Subject, largest
from ..media.pictures import Picture
from ..readers.frames import Frame

LANDMARK_SIDE = 1000
"""A JPEG is decoded for the landmarker at the smallest size whose long side is at least this."""
_SHARP_EYE_DISTANCE = 40
"""Pixels. A face with fewer is worth decoding at full size."""


@dataclass(frozen=True, eq=False)
class Located:
    landmarks: np.ndarray
    """(68, 2) in the frame's own pixels."""
    eyes: Eyes
    is_sure: bool
    """It is the recording's own person."""


class SubjectFinder:
    """Takes a run of consecutive frames, a batch at a time. With no `subject`, the largest face."""

    def __init__(self, landmarker: Landmarker, subject: Subject | None) -> None:
        self._landmarker, self._subject = landmarker, subject
        self._has_begun = False
        self._last: DetectedFace | None = None

    def __call__(self, pictures: Sequence[Picture], follows: list[bool]) -> list[Located | None]:
        images = [reduced(picture)[0] for picture in pictures]
        tracks = [follow and (self._has_begun or at > 0) for at, follow in enumerate(follows)]
        self._has_begun = self._has_begun or bool(pictures)
        guesses = self._landmarker.locate(images, tracks)
        guesses = [face if face and face.is_convincing else None for face in guesses]
        return list(map(self._confirmed, pictures, follows, guesses, strict=True))

    def _confirmed(
        self, picture: Picture, follows: bool, face: DetectedFace | None
    ) -> Located | None:
        (image, reduction), last = reduced(picture), self._last if follows else None
        is_sure = True
        if not self._is_expected(face, follows, reduction):
            face = last and self._landmarker.follow(image, last)
            if not (face and face.is_convincing):
                faces, reduction = every_face(self._landmarker, picture)
                face = largest(faces) if faces else None
                if faces and self._subject:
                    face, is_sure = self._subject.full.choose(faces, follows, last)
        self._last = face if is_sure else None
        if face is None:
            return None
        return Located((face.landmarks + 0.5) * reduction - 0.5, face.eyes, is_sure)

    def _is_expected(self, face: DetectedFace | None, follows: bool, reduction: int) -> bool:
        if face is None or (reduction > 1 and face.eyes.distance < _SHARP_EYE_DISTANCE):
            return False
        return not self._subject or self._subject.expects(face, follows)


def reduced(picture: Picture) -> tuple[np.ndarray, int]:
    return picture.pixels(max(picture.width, picture.height) / LANDMARK_SIDE)


def every_face(landmarker: Landmarker, picture: Picture) -> tuple[list[DetectedFace], int]:
    """The faces, and by how much the pixels that they were found in are reduced."""
    image, reduction = reduced(picture)
    faces = landmarker.find_all(image)
    if reduction > 1 and min((f.eyes.distance for f in faces), default=0) < _SHARP_EYE_DISTANCE:
        return landmarker.find_all(picture.pixels()[0]), 1
    return faces, reduction


def faces_in(landmarker: Landmarker, frames: Iterable[Frame]) -> Iterator[list[DetectedFace]]:
    """A frame that cannot be read gives nothing here, and is listed when its turn comes."""
    for frame in frames:
        try:
            yield every_face(landmarker, frame.picture())[0]
        except UnusableFrame:
            continue
