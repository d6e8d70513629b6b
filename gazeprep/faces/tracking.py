"""Every face of a photo, or of a video from frame to frame."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, cast

import numpy as np

from ..errors import UnusableFrame
from ..geometry.camera import STRIP, Camera, VirtualCamera
from ..geometry.head_pose import POSE_LANDMARKS, fit_pose
from ..geometry.normalization import View
from ..store.strip_format import Flag
from . import quality
from .detected import DetectedFace
from .eye_state import EyeState
from .landmarkers.registry import load_landmarker
from .smoothing import OneEuroFilter

if TYPE_CHECKING:
    from .landmarkers.mesh import MeshLandmarker

SEARCH_EVERY, TILE_EVERY = 6, 30
"""Frames between searches for new faces, and for small ones, while the known are followed."""
_LIVE_RARITY = 5
"""A search holds a frame up, so live video that shows a face has them this much more seldom."""


@dataclass(frozen=True, eq=False)
class Face:
    """One face in a picture, with its normalized crop, its head pose and its landmarks."""

    number: int
    """From 0, left to right. In a video a face keeps its number, and a new one takes a free one."""
    pixels: np.ndarray
    """Its strip."""
    view: View
    camera: Camera
    landmarks: np.ndarray
    flags: Flag
    eye_state: tuple[EyeState, ...]
    """For the eye on the strip's left, then for the one on its right."""
    closure: float
    """The log-odds that an eye is shut, for whichever is nearer to that."""


def find_faces(image: np.ndarray, camera: Camera, crop: VirtualCamera = STRIP) -> list[Face]:
    """Find every face in uint8 RGB pixels, whichever way up, and cut its normalized crop."""
    ordered = sorted(_landmarker().find_all(image), key=lambda face: face.box.x)
    return _faces(camera, crop, {at: (face, face.landmarks) for at, face in enumerate(ordered)})


@dataclass
class _Track:
    face: DetectedFace
    is_present: bool = True
    smoothed: OneEuroFilter = field(
        default_factory=lambda: OneEuroFilter(cutoff=0.7, gain=60, slack=0.0015)
    )
    """Its unit is the side of the face's box."""


class FaceTracker:
    """Call it with each frame of one video, in order."""

    def __init__(self, crop: VirtualCamera = STRIP, smooth: bool = False) -> None:
        self._crop, self._smooth = crop, smooth
        self._tracks: dict[int, _Track] = {}
        self._frames = count()

    def __call__(self, image: np.ndarray, camera: Camera, seconds: float) -> list[Face]:
        found, numbered = sorted(self._find(image), key=lambda face: face.box.x), {}
        for number, face in zip(self._numbers(found), found, strict=True):
            track = self._tracks.get(number)
            if not (track and track.is_present and track.face.box.holds(face.box)):
                track = self._tracks[number] = _Track(face)
            track.face, points = face, face.landmarks
            if self._smooth:
                points = track.smoothed(points, seconds, face.box.side)
            numbered[number] = face, points
        for number, track in self._tracks.items():
            track.is_present = number in numbered
        return _faces(camera, self._crop, numbered)

    def _find(self, image: np.ndarray) -> list[DetectedFace]:
        landmarker, index = _landmarker(), next(self._frames)
        before = [track.face for track in self._tracks.values() if track.is_present]
        followed: list[DetectedFace] = []
        for last in before:
            face = landmarker.follow(image, last)
            if face and face.score > 0 and not any(f.box.holds(face.box) for f in followed):
                followed.append(face)
        rarity = _LIVE_RARITY if self._smooth and followed else 1
        if index % (rarity * SEARCH_EVERY) and len(followed) == max(1, len(before)):
            return followed
        tiles = len(followed) < len(before) or index % (rarity * TILE_EVERY) == 0
        return landmarker.find_all(image, followed, tiles)

    def _numbers(self, found: list[DetectedFace]) -> list[int]:
        """Those of the nearest earlier faces, and new ones for the rest."""
        pairs = sorted(
            (np.hypot(face.box.x - track.face.box.x, face.box.y - track.face.box.y), at, number)
            for at, face in enumerate(found)
            for number, track in self._tracks.items()
        )
        matched: dict[int, int] = {}
        for _, at, number in pairs:
            if at not in matched and number not in matched.values():
                matched[at] = number
        new = count(len(self._tracks))
        return [matched[at] if at in matched else next(new) for at in range(len(found))]


def _landmarker() -> MeshLandmarker:
    return cast("MeshLandmarker", load_landmarker("mesh"))


def _faces(
    camera: Camera, crop: VirtualCamera, found: dict[int, tuple[DetectedFace, np.ndarray]]
) -> list[Face]:
    """Each face comes with the landmarks to use, which may have been smoothed."""
    faces = []
    for number, (face, points) in sorted(found.items()):
        with suppress(UnusableFrame):  # Landmarks that fit no pose are no face.
            pose, fit_error = fit_pose(points[POSE_LANDMARKS], camera)
            view, size = View.of(pose, crop), (face.image.shape[1], face.image.shape[0])
            flags, states = quality.judge(view, camera, size, fit_error, face.eyes)
            pixels = view.warp(face.image, camera)
            closure = max(face.eyes.closure)
            faces.append(Face(number, pixels, view, camera, points, flags, states, closure))
    return faces
