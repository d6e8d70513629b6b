"""Frames to strips: landmarks, head pose, normalization, and a verdict on each."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeVar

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
BATCH_PIXELS = 16 * 640 * 480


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
    for _, block in groupby(frames, lambda item: item[0] // DETECT_EVERY):
        tracking = False
        for batch in _batches(_open(frame) for _, frame in block):
            # Stage by stage over a batch, each stage's code and weights stay in the cache.
            if landmarker:
                batch = [_step(_Opened.decoded, item) for item in batch]
            usable = [item for item in batch if isinstance(item, _Opened)]
            _locate(landmarker, usable, tracking)
            tracking = tracking or bool(usable)
            posed = [_step(_with_view, item, options, face_points) for item in batch]
            posed = [_step(_decoded, item) for item in posed]
            yield from [_step(_warped, item, options) for item in posed]


@dataclass
class _Opened:
    frame: Frame
    picture: Picture
    camera: Camera
    landmarks: np.ndarray | None

    def for_landmarks(self) -> tuple[np.ndarray, int]:
        return self.picture.pixels(max(self.picture.width, self.picture.height) / LANDMARK_SIDE)

    def decoded(self) -> "_Opened":
        self.for_landmarks()
        return self


@dataclass(frozen=True)
class _Posed:
    frame: Frame
    opened: _Opened
    view: View
    fit_error: float
    flags: Flag


Item = TypeVar("Item", _Opened, _Posed)
Result = TypeVar("Result")


def _step(
    work: Callable[..., Result], item: Item | Skipped, *arguments: object
) -> Result | Skipped:
    if isinstance(item, Skipped):
        return item
    try:
        return work(item, *arguments)
    except UnusableFrame as problem:
        return Skipped(item.frame.name, problem.reason, problem.detail)


def _open(frame: Frame | Skipped) -> _Opened | Skipped:
    if isinstance(frame, Skipped):
        return frame
    try:
        picture = frame.picture()
        camera = frame.camera(picture) if callable(frame.camera) else frame.camera
        return _Opened(frame, picture, camera, frame.landmarks)
    except UnusableFrame as problem:
        return Skipped(frame.name, problem.reason, problem.detail)


def _batches(items: Iterable[_Opened | Skipped]) -> Iterator[list[_Opened | Skipped]]:
    batch, pixels = [], 0
    for item in items:
        batch.append(item)
        pixels += item.picture.width * item.picture.height if isinstance(item, _Opened) else 0
        if pixels >= BATCH_PIXELS:
            yield batch
            batch, pixels = [], 0
    yield batch


def _locate(
    landmarker: landmarkers.Landmarker | None, items: Sequence[_Opened], tracking: bool
) -> None:
    if landmarker is None or not items:
        return
    images, reductions = zip(*(item.for_landmarks() for item in items), strict=True)
    follows = [item.frame.follows and (tracking or at > 0) for at, item in enumerate(items)]
    for item, points, reduction in zip(
        items, landmarker.locate(images, follows), reductions, strict=True
    ):
        item.landmarks = None if points is None else (points + 0.5) * reduction - 0.5


def _find_pose(item: _Opened, options: Options, face_points: np.ndarray) -> tuple[Pose, float]:
    if item.landmarks is not None:
        return fit_pose(item.landmarks[POSE_LANDMARKS], item.camera, face_points)
    if options.landmarker != "dataset":
        raise UnusableFrame("no face")
    if item.frame.pose is None:
        raise UnusableFrame("no head pose", "the dataset gives none, so use --landmarker mesh")
    return item.frame.pose, math.nan


def _with_view(item: _Opened, options: Options, face_points: np.ndarray) -> _Posed:
    frame, size = item.frame, (item.picture.width, item.picture.height)
    pose, fit_error = _find_pose(item, options, face_points)
    if not math.isfinite(pose.rotation.sum() + pose.translation.sum()):
        raise UnusableFrame("no head pose", "it is not made of numbers")
    if pose.translation[2] < MIN_DISTANCE_MM:
        raise UnusableFrame("no head pose", "it is not in front of the camera, in mm")
    view = View.of(pose, options.crop)
    flags = frame.flags | quality.judge(view, item.camera, size, fit_error, frame.head_yaw_hint)
    if not options.keep_all and (faults := flags & ~Flag.BLINK):
        raise UnusableFrame(next(iter(faults)).words)
    return _Posed(frame, item, view, fit_error, flags)


def _source(item: _Posed) -> tuple[np.ndarray, int]:
    return item.opened.picture.pixels(item.view.shrinkage(item.opened.camera))


def _decoded(item: _Posed) -> _Posed:
    _source(item)
    return item


def _warped(item: _Posed, options: Options) -> Strip:
    frame, view, flags, camera, landmarks = (
        item.frame,
        item.view,
        item.flags,
        item.opened.camera,
        item.opened.landmarks,
    )
    if isinstance(frame.target, GazeAngles):
        angles = np.array([frame.target.pitch, frame.target.yaw])
        target = target_from_angles(angles, view.pose.apply(BETWEEN_EYES))
    else:
        target = np.full(3, np.nan) if frame.target is None else np.asarray(frame.target, float)
    image, reduction = _source(item)
    seen_through = camera if reduction == 1 else camera.scaled(1 / reduction)
    pixels = view.warp(image, seen_through, options.recentred)
    if landmarks is not None and is_blinking(image, (landmarks + 0.5) / reduction - 0.5):
        flags |= Flag.BLINK
    return Strip(
        frame.name, pixels, view.labels(target), view, camera, target, landmarks, item.fit_error,
        flags, frame.orientation,
    )  # fmt: skip
