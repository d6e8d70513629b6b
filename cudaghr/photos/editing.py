"""Redirecting the faces of one photo, or of a video's frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gazeprep.camera import Camera
from gazeprep.errors import UnusableFrame
from gazeprep.smoothing import Steadier, share_of_the_way
from gazeprep.strip_format import Flag
from gazeprep.video import Shot

from ..model import Model
from .aim import Aim
from .change import Change, changes
from .reading import NO_FACE, Reading, read_faces

_FINAL = {NO_FACE, Flag.BLINK.words}
_RESTING_HZ, _FRESH_AFTER = 0.1, np.radians(1)
"""A face's change is renewed slowly while its angles rest, and wholly once they move this far."""


@dataclass
class Tally:
    """Faces, counted once for each frame or strip."""

    redirected: int = 0
    left_alone: Counter[str] = field(default_factory=Counter)

    def admits(self, obstacle: str | None) -> bool:
        if obstacle:
            self.left_alone[obstacle] += 1
        else:
            self.redirected += 1
        return not obstacle

    def add(self, other: "Tally") -> None:
        self.redirected += other.redirected
        self.left_alone += other.left_alone

    def require_some(self) -> None:
        if not self.redirected:
            reasons = ", ".join(self.left_alone) or NO_FACE
            remedy = "--force tries anyway" if self.left_alone.keys() - _FINAL else ""
            raise UnusableFrame(reasons, remedy)


@dataclass(frozen=True, eq=False)
class _Move:
    image: np.ndarray
    reading: Reading
    gaze: np.ndarray
    seconds: float = 0


class _Memory:
    """One face of a video. Sensor noise shakes both its angles and what the network draws."""

    def __init__(self) -> None:
        self.steadied = Steadier(cutoff=0.7, gain=20, slack=np.radians(0.4))
        self._last: tuple[Change, np.ndarray, float] | None = None

    def renewed(self, change: Change, move: _Move) -> Change:
        angles = np.r_[move.reading.labels, move.gaze]
        if self._last:
            last, last_angles, seconds = self._last
            share = share_of_the_way(_RESTING_HZ, abs(move.seconds - seconds))
            share += np.abs(angles - last_angles).max() / _FRESH_AFTER
            change = last.toward(change, min(1, share))
        self._last = change, angles, move.seconds
        return change


def redirect_image(
    model: Model,
    image: np.ndarray,
    gaze: ArrayLike | None = None,
    by: ArrayLike | None = None,
    *,
    face: int | None = None,
    camera: Camera | None = None,
    force: bool = False,
) -> np.ndarray:
    """A copy of uint8 RGB pixels whose eyes look toward `gaze`, or have turned `by` so much.

    Both are (pitch, yaw) in radians, and `gaze=(0, 0)` is the camera. It is an error if no face
    can be redirected.
    """
    aim = Aim.of(model.card, gaze, by, force=force)
    return edited_photo(model, image, read_faces(model, image, camera, face), aim, Tally())


def edited_photo(
    model: Model, image: np.ndarray, readings: Sequence[Reading], aim: Aim, tally: Tally
) -> np.ndarray:
    """With a head pose to aim for, the result is the strips, one above another."""
    chosen = [r for r in readings if tally.admits(aim.obstacle(r.labels, r.face.flags))]
    tally.require_some()
    if aim.turns_head:
        own = np.array([reading.labels for reading in chosen])
        strips = [reading.face.pixels for reading in chosen]
        return np.vstack(list(model.variants(strips, aim.wanted(own)[:, None], own=own)[:, 0]))
    copy = image.copy()
    _make(
        model,
        [_Move(copy, reading, aim.wanted(reading.labels)[:2]) for reading in chosen],
        defaultdict(_Memory),
    )
    return copy


def edited_shots(
    model: Model, batches: Iterable[list[tuple[Shot, list[Reading]]]], aim: Aim, tally: Tally
) -> Iterator[tuple[Shot, np.ndarray]]:
    """A fade shortens the turn. Blending two pictures would show two irises."""
    memories: dict[int, _Memory] = defaultdict(_Memory)
    for batch in batches:
        moves, images = [], []
        for shot, readings in batch:
            images.append(shot.pixels.copy() if readings else shot.pixels)
            if not readings:
                tally.admits(NO_FACE)
            for reading in readings:
                face, own = reading.face, reading.labels
                if not face.flags:  # What is read from shut eyes would linger in the filter.
                    own = memories[face.number].steadied(own, shot.seconds)
                if tally.admits(aim.obstacle(own, face.flags)):
                    turn = aim.strength(own) * (aim.wanted(own) - own)
                    moves.append(
                        _Move(images[-1], Reading(face, own), (own + turn)[:2], shot.seconds)
                    )
        _make(model, moves, memories)
        yield from zip((shot for shot, _ in batch), images, strict=True)


def _make(model: Model, moves: Sequence[_Move], memories: dict[int, _Memory]) -> None:
    if not moves:
        return
    faces = [move.reading.face for move in moves]
    found = changes(
        model,
        np.array([face.pixels for face in faces]),
        np.array([move.reading.labels for move in moves]),
        np.array([move.gaze for move in moves]),
        np.array([face.view.head for face in faces]),
    )
    for move, face, change in zip(moves, faces, found, strict=True):
        memories[face.number].renewed(change, move).paste(
            move.image, face.view.homography(face.camera)
        )
