"""Redirecting the faces of one photo."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gazeprep.errors import UnusableFrame
from gazeprep.geometry.camera import Camera
from gazeprep.store.strip_format import Flag

from ...models.bundle import ModelLike
from ..model import Model, load
from .reading import NO_FACE, Reading, faces_read
from .target import RedirectTarget
from .warp_field import WarpField, changes

_FINAL = {NO_FACE, Flag.BLINK.words}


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

    def add(self, other: RedirectStats) -> None:
        self.redirected += other.redirected
        self.left_alone += other.left_alone

    def require_some(self) -> None:
        if not self.redirected:
            reasons = ", ".join(self.left_alone) or NO_FACE
            remedy = "--force tries anyway" if self.left_alone.keys() - _FINAL else ""
            raise UnusableFrame(reasons, remedy)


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
    readings = faces_read(model, image, camera, face, target.trusts_reading)
    return edited_photo(model, image, readings, target, RedirectStats())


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
        strips, known = [reading.face.pixels for reading in chosen], _within_range(model, own)
        drawn = model.variants(strips, target.wanted(known)[:, None], own=known)
        return np.vstack(list(drawn[:, 0]))
    copy, turns = image.copy(), np.array([target.turn(reading.labels) for reading in chosen])
    for reading, warp in zip(chosen, warp_fields(model, chosen, turns), strict=True):
        warp.paste(copy, reading.face.view.homography(reading.face.camera))
    return copy


def warp_fields(model: Model, readings: Sequence[Reading], turns: np.ndarray) -> list[WarpField]:
    """For each face, what changes its gaze by that row of (N, 2) `turns`."""
    own = np.array([reading.labels for reading in readings])
    strips = np.array([reading.face.pixels for reading in readings])
    return changes(model, strips, _within_range(model, own), own[:, :2] + turns, own[:, 2:])


def _within_range(model: Model, labels: np.ndarray) -> np.ndarray:
    """A network has learned nothing about head poses that its source never had."""
    low, high = np.array(model.card.trained_range, np.float32)[:, 2:]
    return np.c_[labels[:, :2], labels[:, 2:].clip(low, high)]
