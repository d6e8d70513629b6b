"""Every face of a photo, or of a video from frame to frame."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, cast

import numpy as np

from . import landmarks as landmarkers
from .blinks import is_blinking
from .camera import STRIP, Camera, VirtualCamera
from .errors import UnusableFrame
from .head_pose import POSE_LANDMARKS, fit_pose
from .normalization import View
from .pipeline import quality
from .smoothing import Steadier
from .strip_format import Flag

if TYPE_CHECKING:
    from .landmarks.blazeface import Box
    from .landmarks.mesh import MeshLandmarker

SEARCH_EVERY = 6
"""Frames between searches for new faces, while the known ones are followed."""


@dataclass(frozen=True, eq=False)
class Face:
    number: int
    """From 0, left to right. In a video a face keeps its number, and a new one takes a free one."""
    pixels: np.ndarray
    """Its strip."""
    view: View
    camera: Camera
    landmarks: np.ndarray
    flags: Flag


def find_faces(image: np.ndarray, camera: Camera, crop: VirtualCamera = STRIP) -> list[Face]:
    """In uint8 RGB pixels."""
    found = _landmarker().locate_all(image, [], search=True, closely=True)
    ordered = sorted(found, key=lambda face: face[0].x)
    return _faces(image, camera, crop, dict(enumerate(points for _, points in ordered)))


@dataclass
class _Track:
    box: "Box"
    is_present: bool = True
    steadied: Steadier = field(default_factory=lambda: Steadier(cutoff=0.7, gain=60, slack=0.0015))
    """Its unit is the side of the face's box."""


class FaceTracker:
    """Call it with each frame of one video, in order."""

    def __init__(self, crop: VirtualCamera = STRIP, smooth: bool = False) -> None:
        self._crop, self._smooth = crop, smooth
        self._tracks: dict[int, _Track] = {}
        self._frames = count()

    def __call__(self, image: np.ndarray, camera: Camera, seconds: float) -> list[Face]:
        known = [track.box for track in self._tracks.values() if track.is_present]
        search = next(self._frames) % SEARCH_EVERY == 0
        found = sorted(_landmarker().locate_all(image, known, search), key=lambda face: face[0].x)
        landmarks = {}
        for number, (box, points) in zip(self._numbers(found), found, strict=True):
            track = self._tracks.get(number)
            if not (track and track.is_present):
                track = self._tracks[number] = _Track(box)
            track.box = box
            landmarks[number] = (
                track.steadied(points, seconds, box.side) if self._smooth else points
            )
        for number, track in self._tracks.items():
            track.is_present = number in landmarks
        return _faces(image, camera, self._crop, landmarks)

    def _numbers(self, found: list[tuple["Box", np.ndarray]]) -> list[int]:
        """Those of the nearest earlier faces, and new ones for the rest."""
        pairs = sorted(
            (np.hypot(box.x - track.box.x, box.y - track.box.y), at, number)
            for at, (box, _) in enumerate(found)
            for number, track in self._tracks.items()
        )
        matched: dict[int, int] = {}
        for _, at, number in pairs:
            if at not in matched and number not in matched.values():
                matched[at] = number
        new = count(len(self._tracks))
        return [matched[at] if at in matched else next(new) for at in range(len(found))]


def _landmarker() -> "MeshLandmarker":
    return cast("MeshLandmarker", landmarkers.load("mesh"))


def _faces(
    image: np.ndarray, camera: Camera, crop: VirtualCamera, landmarks: dict[int, np.ndarray]
) -> list[Face]:
    faces, size = [], (image.shape[1], image.shape[0])
    for number, points in sorted(landmarks.items()):
        with suppress(UnusableFrame):  # Landmarks that fit no pose are no face.
            pose, fit_error = fit_pose(points[POSE_LANDMARKS], camera)
            view = View.of(pose, crop)
            flags = quality.judge(view, camera, size, fit_error, None)
            if is_blinking(image, points):
                flags |= Flag.BLINK
            faces.append(Face(number, view.warp(image, camera), view, camera, points, flags))
    return faces
