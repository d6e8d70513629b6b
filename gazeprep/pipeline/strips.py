"""Frames to strips: landmarks, head pose, normalization, and a verdict on each."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import GazeError, UnusableFrame
from ..faces import quality
from ..faces.detected import EYE_LANDMARKS
from ..faces.eye_state import Eyes, EyeState, read_eyes
from ..faces.landmarkers.registry import load_landmarker
from ..faces.subject import Subject
from ..geometry.camera import STRIP, Camera, VirtualCamera
from ..geometry.head_pose import BETWEEN_EYES, FACE_POINTS, POSE_LANDMARKS, Pose, fit_pose
from ..geometry.normalization import View, target_from_angles
from ..media.pictures import Picture
from ..readers.frames import Frame, GazeAngles, NormalizedGaze, Skipped
from ..store.strip_format import Flag
from .finding import SubjectFinder, reduced

DETECT_EVERY = 32
"""Tracking restarts at multiples of this frame index, so work can be divided there unseen."""
MIN_DISTANCE_MM = 20
MIN_UPRIGHTNESS = math.cos(math.radians(70))
BATCH_PIXELS = 16 * 640 * 480
_COSTLY_REDUCTION = 4
"""A JPEG that is reduced so much for the landmarker is too large to be worth decoding again."""
_ADVICE = {
    Flag.EYES_NOT_READABLE: "an eye is hidden, turned away or too small",
    Flag.AMBIGUOUS_PERSON: "it is not clear that this is the person whom most frames show",
}


@dataclass(frozen=True)
class Options:
    landmarker: str = "mesh"
    """`mesh`, `fan`, or `dataset` for the landmarks or poses that come with the frames."""
    crop: VirtualCamera = STRIP
    keep_all: bool = False
    recentred: bool = False
    models: Path | None = None
    further_crops: tuple[VirtualCamera, ...] = ()
    """They are cut from every frame that `crop` is, with the same pose and flags."""


@dataclass(frozen=True, eq=False)
class Strip:
    """One normalized crop, with its labels and the geometry that they came from."""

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
    eye_state: tuple[EyeState, ...]
    """For the eye on the strip's left, then for the one on its right."""
    further: tuple[Strip, ...] = ()
    """The frame's other crops, where several are cut in one pass."""


def strip_from_image(
    image: np.ndarray | str | os.PathLike[str],
    camera: Camera | None = None,
    target: np.ndarray | GazeAngles | None = None,
    *,
    landmarker: str = "mesh",
    crop: VirtualCamera = STRIP,
) -> Strip:
    """Make the strip of the largest face in an image file or a uint8 RGB array.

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
    subject: Subject | None = None,
) -> Iterator[Strip | Skipped]:
    """One result for each frame, in order. Frames come with their index in the recording.

    Without a `subject`, the largest face of each frame is taken.
    """
    for _, block in groupby(frames, lambda item: item[0] // DETECT_EVERY):
        finder = None
        if options.landmarker != "dataset":
            finder = SubjectFinder(load_landmarker(options.landmarker, options.models), subject)
        for batch in _batches(_open(frame) for _, frame in block):
            # Stage by stage over a batch, each stage's code and weights stay in the cache.
            if finder:
                batch = [_step(_Opened.decoded, item) for item in batch]
                _locate(finder, [item for item in batch if isinstance(item, _Opened)])
            posed = [_step(_with_view, item, options, face_points) for item in batch]
            for stage in (_decoded, _with_eyes, _judged):
                posed = [_step(stage, item, options) for item in posed]
            yield from [_step(_warped, item, options) for item in posed]


@dataclass
class _Opened:
    frame: Frame
    picture: Picture
    camera: Camera
    landmarks: np.ndarray | None
    flags: Flag
    eyes: Eyes | None = None
    reduction: int = 1
    """That of the pixels which the landmarker got."""

    def decoded(self) -> _Opened:
        _, self.reduction = reduced(self.picture)
        return self


@dataclass
class _Posed:
    frame: Frame
    opened: _Opened
    view: View
    fit_error: float
    eye_state: tuple[EyeState, ...] = ()

    @cached_property
    def source(self) -> tuple[np.ndarray, int]:
        """The frame at the smallest size that the crop needs, and its reduction."""
        shrinkage = self.view.shrinkage(self.opened.camera)
        if self.opened.reduction >= _COSTLY_REDUCTION:
            shrinkage = min(shrinkage, self.opened.reduction)
        return self.opened.picture.pixels(shrinkage)


def _step[Result, Item: (_Opened, _Posed)](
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
        return _Opened(frame, picture, camera, frame.landmarks, frame.flags)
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


def _locate(finder: SubjectFinder, items: Sequence[_Opened]) -> None:
    found = finder([item.picture for item in items], [item.frame.follows for item in items])
    for item, face in zip(items, found, strict=True):
        item.landmarks, item.eyes = (face.landmarks, face.eyes) if face else (None, None)
        if face and not face.is_sure:
            item.flags |= Flag.AMBIGUOUS_PERSON


def _find_pose(item: _Opened, options: Options, face_points: np.ndarray) -> tuple[Pose, float]:
    if item.landmarks is not None:
        return fit_pose(item.landmarks[POSE_LANDMARKS], item.camera, face_points)
    if options.landmarker != "dataset":
        raise UnusableFrame("no face")
    if item.frame.pose is None:
        raise UnusableFrame("no head pose", "the dataset gives none, so use --landmarker mesh")
    return item.frame.pose, math.nan


def _with_view(item: _Opened, options: Options, face_points: np.ndarray) -> _Posed:
    pose, fit_error = _find_pose(item, options, face_points)
    if not math.isfinite(pose.rotation.sum() + pose.translation.sum()):
        raise UnusableFrame("no head pose", "it is not made of numbers")
    if pose.translation[2] < MIN_DISTANCE_MM:
        raise UnusableFrame("no head pose", "it is not in front of the camera, in mm")
    return _Posed(item.frame, item, View.of(pose, options.crop), fit_error)


def _decoded(item: _Posed, options: Options) -> _Posed:
    _ = item.source
    return item


def _with_eyes(item: _Posed, options: Options) -> _Posed:
    """For landmarks or a pose that came with the frame."""
    opened = item.opened
    if opened.eyes is None:
        image, reduction = item.source
        if opened.landmarks is not None:
            corners = opened.landmarks[EYE_LANDMARKS]
        else:
            corners = quality.frame_corners(item.view, opened.camera)
            if options.recentred:
                size = np.array([opened.picture.width, opened.picture.height])
                corners += opened.camera.matrix[:2, 2] - (size - 1) / 2
        eyes = read_eyes(image, (corners + 0.5) / reduction - 0.5)
        opened.eyes = replace(eyes, distance=eyes.distance * reduction)
    return item


def _judged(item: _Posed, options: Options) -> _Posed:
    opened, frame, view = item.opened, item.frame, item.view
    assert opened.eyes
    size = (opened.picture.width, opened.picture.height)
    flags, item.eye_state = quality.judge(
        view, opened.camera, size, item.fit_error, opened.eyes, frame.head_yaw_hint
    )
    # Angles for a picture that lies on its side could be the picture's or the person's.
    is_upright = view.pose.rotation[1, 1] > MIN_UPRIGHTNESS
    if isinstance(frame.target, GazeAngles) and any(astuple(frame.target)) and not is_upright:
        flags |= Flag.FLIPPED_POSE
    opened.flags |= flags
    if not options.keep_all and (faults := opened.flags & ~Flag.BLINK):
        reason = Flag.AMBIGUOUS_PERSON & faults or next(iter(faults))
        raise UnusableFrame(reason.words, _ADVICE.get(reason, ""))
    return item


def _target(frame: Frame, pose: Pose) -> np.ndarray:
    if isinstance(frame.target, GazeAngles):
        angles = np.array([frame.target.pitch, frame.target.yaw])
        return target_from_angles(angles, pose.apply(BETWEEN_EYES))
    if isinstance(frame.target, NormalizedGaze):
        return frame.target.target(pose)
    return np.full(3, np.nan) if frame.target is None else np.asarray(frame.target, float)


def _warped(item: _Posed, options: Options) -> Strip:
    frame, opened, camera, pose = item.frame, item.opened, item.opened.camera, item.view.pose
    target, (image, reduction) = _target(frame, pose), item.source
    seen_through = camera if reduction == 1 else camera.scaled(1 / reduction)

    def cut(view: View, *further: Strip) -> Strip:
        pixels = view.warp(image, seen_through, options.recentred)
        return Strip(
            frame.name, pixels, view.labels(target), view, camera, target, opened.landmarks,
            item.fit_error, opened.flags, frame.orientation, item.eye_state, further,
        )  # fmt: skip

    return cut(item.view, *(cut(View.of(pose, crop)) for crop in options.further_crops))
