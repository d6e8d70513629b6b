"""Frames to strips: landmarks, head pose, normalization, and a verdict on each."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from .. import landmarks as landmarkers
from ..blinks import is_blinking
from ..camera import STRIP, Camera, VirtualCamera
from ..errors import GazeError, UnusableFrame
from ..frames import Frame, GazeAngles, Skipped
from ..head_pose import BETWEEN_EYES, FACE_POINTS, POSE_LANDMARKS, Pose, fit_pose
from ..normalization import View, target_from_angles
from ..pictures import Picture
from ..strip_format import Flag
from . import quality

DETECT_EVERY = 32
"""Tracking restarts at multiples of this frame index, so work can be divided there unseen."""
LANDMARK_SIDE = 1000
"""A JPEG is decoded for the landmarker at the smallest size whose long side is at least this."""
MIN_DISTANCE_MM = 20


@dataclass(frozen=True)
class Options:
    landmarker: str = "mesh"
    """`mesh`, `fan`, or `dataset` for the landmarks or poses that come with the frames."""
    crop: VirtualCamera = STRIP
    keep_all: bool = False
    recentred: bool = False
    models: Path | None = None


@dataclass(frozen=True, eq=False)
class Strip:
    """One normalized crop, and everything that went into it."""

    name: str
    pixels: np.ndarray
    """uint8 (64, 256, 3) RGB."""
    labels: np.ndarray
    """Gaze pitch, gaze yaw, head pitch, head yaw, in radians. Gaze is NaN without a target."""
    view: View
    camera: Camera
    target: np.ndarray
    landmarks: np.ndarray | None
    fit_error: float
    """mm. NaN if the pose was given."""
    flags: Flag
    orientation: int


def strip_from_image(
    image: np.ndarray | str | os.PathLike[str],
    camera: Camera | None = None,
    target: np.ndarray | GazeAngles | None = None,
    *,
    landmarker: str = "mesh",
    crop: VirtualCamera = STRIP,
) -> Strip:
    """The strip of the largest face in an image file or a uint8 RGB array.

    Without a `camera`, the focal length comes from EXIF or is guessed: see `Strip.camera.source`.
    `target` is what the person looks at, in mm in the camera's frame.
    """
    source = image if isinstance(image, np.ndarray) else Path(image)
    name = "The image" if isinstance(source, np.ndarray) else str(source)
    frame = Frame(name, source, camera or Picture.likely_camera, target)
    (result,) = make_strips(enumerate([frame]), Options(landmarker, crop, keep_all=True))
    if isinstance(result, Skipped):
        raise GazeError(f"{name} gives no strip: {UnusableFrame(result.reason, result.detail)}.")
    return result


def make_strips(
    frames: Iterable[tuple[int, Frame | Skipped]],
    options: Options,
    face_points: np.ndarray = FACE_POINTS,
) -> Iterator[Strip | Skipped]:
    """One result for each frame, in order. Frames come with their index in the recording."""
    landmarker = None
    if options.landmarker != "dataset":
        landmarker = landmarkers.load(options.landmarker, options.models)
    batch_size = landmarker.batch_size if landmarker else 1
    for _, block in groupby(frames, lambda item: item[0] // DETECT_EVERY):
        tracking = False
        for _, batch in groupby(block, lambda item: item[0] // batch_size):
            opened = [_open(frame, bool(landmarker)) for _, frame in batch]
            usable = [item for item in opened if isinstance(item, _Opened)]
            found = iter(_locate(landmarker, usable, tracking))
            tracking = tracking or bool(usable)
            for item in opened:
                if isinstance(item, Skipped):
                    yield item
                    continue
                try:
                    yield _normalize(item, next(found), options, face_points)
                except UnusableFrame as problem:
                    yield Skipped(item.frame.name, problem.reason, problem.detail)


@dataclass(frozen=True)
class _Opened:
    frame: Frame
    picture: Picture
    camera: Camera

    def for_landmarks(self) -> tuple[np.ndarray, int]:
        return self.picture.pixels(max(self.picture.width, self.picture.height) / LANDMARK_SIDE)


def _open(frame: Frame | Skipped, decode: bool) -> _Opened | Skipped:
    if isinstance(frame, Skipped):
        return frame
    try:
        picture = frame.picture()
        camera = frame.camera(picture) if callable(frame.camera) else frame.camera
        opened = _Opened(frame, picture, camera)
        if decode:
            opened.for_landmarks()
        return opened
    except UnusableFrame as problem:
        return Skipped(frame.name, problem.reason, problem.detail)


def _locate(
    landmarker: landmarkers.Landmarker | None, items: Sequence[_Opened], tracking: bool
) -> list[np.ndarray | None]:
    if landmarker is None or not items:
        return [item.frame.landmarks for item in items]
    images, reductions = zip(*(item.for_landmarks() for item in items), strict=True)
    follows = [item.frame.follows and (tracking or at > 0) for at, item in enumerate(items)]
    return [
        None if points is None else (points + 0.5) * reduction - 0.5
        for points, reduction in zip(landmarker.locate(images, follows), reductions, strict=True)
    ]


def _find_pose(
    item: _Opened, landmarks: np.ndarray | None, options: Options, face_points: np.ndarray
) -> tuple[Pose, float]:
    if landmarks is not None:
        return fit_pose(landmarks[POSE_LANDMARKS], item.camera, face_points)
    if options.landmarker != "dataset":
        raise UnusableFrame("no face")
    if item.frame.pose is None:
        raise UnusableFrame("no head pose", "the dataset gives none, so use --landmarker mesh")
    return item.frame.pose, math.nan


def _normalize(
    item: _Opened, landmarks: np.ndarray | None, options: Options, face_points: np.ndarray
) -> Strip:
    frame, picture, camera = item.frame, item.picture, item.camera
    pose, fit_error = _find_pose(item, landmarks, options, face_points)
    if not np.isfinite(pose.rotation.sum() + pose.translation.sum()):
        raise UnusableFrame("no head pose", "it is not made of numbers")
    if pose.translation[2] < MIN_DISTANCE_MM:
        raise UnusableFrame("no head pose", "it is not in front of the camera, in mm")
    view = View.of(pose, options.crop)
    size = (picture.width, picture.height)
    flags = frame.flags | quality.judge(view, camera, size, fit_error, frame.head_yaw_hint)
    if not options.keep_all and (faults := flags & ~Flag.BLINK):
        raise UnusableFrame(next(iter(faults)).words)
    if isinstance(frame.target, GazeAngles):
        angles = np.array([frame.target.pitch, frame.target.yaw])
        target = target_from_angles(angles, pose.apply(BETWEEN_EYES))
    else:
        target = np.full(3, np.nan) if frame.target is None else np.asarray(frame.target, float)
    image, reduction = picture.pixels(view.shrinkage(camera))
    seen_through = camera if reduction == 1 else camera.scaled(1 / reduction)
    pixels = view.warp(image, seen_through, options.recentred)
    if landmarks is not None and is_blinking(image, (landmarks + 0.5) / reduction - 0.5):
        flags |= Flag.BLINK
    return Strip(
        frame.name, pixels, view.labels(target), view, camera, target, landmarks, fit_error, flags,
        frame.orientation,
    )  # fmt: skip
