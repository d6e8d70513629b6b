"""Redirecting the faces of one photo, or of a video's frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gazeprep.errors import UnusableFrame
from gazeprep.faces.smoothing import OneEuroFilter, share_of_the_way
from gazeprep.geometry.camera import Camera
from gazeprep.media.video import VideoFrame
from gazeprep.store.strip_format import Flag

from ...models.bundle import ModelLike
from ..model import Model, load
from .reading import NO_FACE, Reading, read_faces
from .target import RedirectTarget
from .warp_field import WarpField, changes

_FINAL = {NO_FACE, Flag.BLINK.words}
_RESTING_HZ, _FRESH_AFTER = 0.1, np.radians(1)
"""A face's change is renewed slowly while its angles rest, and wholly once they move this far."""


@dataclass
class RedirectStats:
    """Faces, counted once for each frame or strip."""

    redirected: int = 0
    left_alone: Counter[str] = field(default_factory=Counter)

    def admits(self, obstacle: str | None) -> bool:
        if obstacle:
            self.left_alone[obstacle] += 1
        else:
            self.redirected += 1
        return not obstacle

    def add(self, other: "RedirectStats") -> None:
        self.redirected += other.redirected
        self.left_alone += other.left_alone

    def require_some(self) -> None:
        if not self.redirected:
            reasons = ", ".join(self.left_alone) or NO_FACE
            remedy = "--force tries anyway" if self.left_alone.keys() - _FINAL else ""
            raise UnusableFrame(reasons, remedy)


@dataclass(frozen=True, eq=False)
class _Edit:
    image: np.ndarray
    reading: Reading
    gaze: np.ndarray
    seconds: float = 0


class _FaceState:
    """One face of a video. Sensor noise shakes both its angles and what the network draws."""

    def __init__(self) -> None:
        self.smoothed = OneEuroFilter(cutoff=0.7, gain=20, slack=np.radians(0.4))
        self._last: tuple[WarpField, np.ndarray, float] | None = None

    def renewed(self, change: WarpField, edit: _Edit) -> WarpField:
        angles = np.r_[edit.reading.labels, edit.gaze]
        if self._last:
            last, last_angles, seconds = self._last
            share = share_of_the_way(_RESTING_HZ, abs(edit.seconds - seconds))
            share += np.abs(angles - last_angles).max() / _FRESH_AFTER
            change = last.toward(change, min(1, share))
        self._last = change, angles, edit.seconds
        return change


def redirect_image(
    model: ModelLike,
    image: np.ndarray,
    gaze: ArrayLike | None = None,
    by: ArrayLike | None = None,
    *,
    face: int | None = None,
    camera: Camera | None = None,
    force: bool = False,
) -> np.ndarray:
    """Return a copy of uint8 RGB pixels whose eyes look toward `gaze`, or turn `by` so much.

    Both are (pitch, yaw) in radians, and `gaze=(0, 0)` is the camera. It is an error if no face
    can be redirected.
    """
    model = load(model)
    target = RedirectTarget.of(model.card, gaze, by, force=force)
    return edited_photo(
        model, image, read_faces(model, image, camera, face), target, RedirectStats()
    )


def edited_photo(
    model: Model,
    image: np.ndarray,
    readings: Sequence[Reading],
    target: RedirectTarget,
    stats: RedirectStats,
) -> np.ndarray:
    """With a head pose to aim for, the result is the strips, one above another."""
    chosen = [r for r in readings if stats.admits(target.obstacle(r.labels, r.face.flags))]
    stats.require_some()
    if target.turns_head:
        own = np.array([reading.labels for reading in chosen])
        strips = [reading.face.pixels for reading in chosen]
        return np.vstack(list(model.variants(strips, target.wanted(own)[:, None], own=own)[:, 0]))
    copy = image.copy()
    _apply(
        model,
        [_Edit(copy, reading, target.wanted(reading.labels)[:2]) for reading in chosen],
        defaultdict(_FaceState),
    )
    return copy


def edited_frames(
    model: Model,
    batches: Iterable[list[tuple[VideoFrame, list[Reading]]]],
    target: RedirectTarget,
    stats: RedirectStats,
) -> Iterator[tuple[VideoFrame, np.ndarray]]:
    """A fade shortens the turn. Blending two pictures would show two irises."""
    states: dict[int, _FaceState] = defaultdict(_FaceState)
    for batch in batches:
        edits, images = [], []
        for video_frame, readings in batch:
            images.append(video_frame.pixels.copy() if readings else video_frame.pixels)
            if not readings:
                stats.admits(NO_FACE)
            for reading in readings:
                face, own = reading.face, reading.labels
                if not face.flags:  # What is read from shut eyes would linger in the filter.
                    own = states[face.number].smoothed(own, video_frame.seconds)
                if stats.admits(target.obstacle(own, face.flags)):
                    turn = target.strength(own) * (target.wanted(own) - own)
                    edits.append(
                        _Edit(images[-1], Reading(face, own), (own + turn)[:2], video_frame.seconds)
                    )
        _apply(model, edits, states)
        yield from zip((video_frame for video_frame, _ in batch), images, strict=True)


def _apply(model: Model, edits: Sequence[_Edit], states: dict[int, _FaceState]) -> None:
    if not edits:
        return
    faces = [edit.reading.face for edit in edits]
    found = changes(
        model,
        np.array([face.pixels for face in faces]),
        np.array([edit.reading.labels for edit in edits]),
        np.array([edit.gaze for edit in edits]),
        np.array([face.view.head for face in faces]),
    )
    for edit, face, change in zip(edits, faces, found, strict=True):
        states[face.number].renewed(change, edit).paste(
            edit.image, face.view.homography(face.camera)
        )
