"""Redirecting a video one frame at a time, from a camera or from a file."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gazeprep.angles import error_degrees
from gazeprep.errors import GazeError
from gazeprep.faces.smoothing import OneEuroFilter, share_of_the_way
from gazeprep.faces.tracking import Face
from gazeprep.geometry.camera import Camera

from ...models.bundle import ModelLike
from ...runtime.hardware import single_threaded
from ..model import load
from .editing import RedirectStats, warp_fields
from .reading import NO_FACE, FrameReader, Reading
from .target import RedirectTarget, contact_share
from .warp_field import WarpField, smooth_step

_RESTING_HZ, _FRESH_AFTER = 0.1, np.radians(1)
"""A face's field is renewed slowly while its angles rest, and wholly once they move this far."""
_LEAST_RENEWAL = 0.5
"""Until this share is due, the network is not run. Half a degree moves an iris by 0.1 mm."""
_HABIT_HZ = 0.15
"""Whether someone makes eye contact is judged over a second or so, and not by one glance."""
_AWAY_DEGREES, _AWAY_FADE_DEGREES = 38, 10
"""Past a large screen's edge, someone means to look away."""
_FADE_SECONDS, _FORGET_SECONDS = 0.4, 1
_OPEN_LOG_ODDS, _CLOSING_LOG_ODDS = 0, 1.5
"""The turn fades between open and shut, or it would hold up a lid that has begun to blink."""


class _FaceState:
    """One face of a video. Sensor noise shakes both its angles and what the network draws."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._smoothed = OneEuroFilter(cutoff=0.7, gain=20, slack=np.radians(0.4))
        self._habit: float | None = None
        self._strength: float | None = None
        self.field: WarpField
        self._renewed: tuple[np.ndarray, float] | None = None

    def turn(
        self, reading: Reading, target: RedirectTarget, seconds: float
    ) -> tuple[Reading, np.ndarray]:
        """The steadied reading, and the change of gaze for this frame."""
        step, self.seconds = seconds - self.seconds, seconds
        own = self._smoothed(reading.labels, seconds)
        wanted = target.strength(own)
        if target.is_contact:
            off = float(error_degrees(own[:2], np.zeros(2)))
            habit = off if self._habit is None else self._habit
            self._habit = habit + share_of_the_way(_HABIT_HZ, step) * (off - habit)
            wanted *= contact_share(max(off, self._habit))
            wanted *= 1 - smooth_step((off - _AWAY_DEGREES) / _AWAY_FADE_DEGREES)
        last, most = wanted if self._strength is None else self._strength, step / _FADE_SECONDS
        self._strength = float(np.clip(wanted, last - most, last + most))
        share = self._strength * _openness(reading.face)
        return Reading(reading.face, own), share * (target.wanted(own) - own)[:2]

    def staleness(self, angles: np.ndarray) -> float:
        """The share of `field` that a new one would replace."""
        if not self._renewed:
            return 1
        last, seconds = self._renewed
        share = share_of_the_way(_RESTING_HZ, self.seconds - seconds)
        return share + np.abs(angles - last).max() / _FRESH_AFTER

    def renew(self, field: WarpField, angles: np.ndarray) -> None:
        share = self.staleness(angles)
        self.field = self.field.toward(field, share) if share < 1 else field
        self._renewed = angles, self.seconds


def _openness(face: Face) -> float:
    return float(1 - smooth_step((face.closure - _OPEN_LOG_ODDS) / _CLOSING_LOG_ODDS))


class Stream:
    """Redirects the eyes of a live or recorded video. Call it with each frame, in order.

    `gaze` and `by` are (pitch, yaw) in radians, and `gaze=(0, 0)` gives eye contact. `face` picks
    one face, from 0 at the left. Without a `camera`, the focal length is guessed. `stats` counts
    the faces that were redirected, and those that were left alone by reason.
    """

    def __init__(
        self,
        model: ModelLike,
        gaze: ArrayLike | None = None,
        by: ArrayLike | None = None,
        *,
        face: int | None = None,
        camera: Camera | None = None,
        force: bool = False,
    ) -> None:
        self._model, self.camera, self.stats = load(model), camera, RedirectStats()
        self._target = RedirectTarget.of(self._model.card, gaze, by, force=force)
        self._read = FrameReader(self._model, face, True, self._target.trusts_reading)
        self._states: dict[int, _FaceState] = {}
        self._copier = ThreadPoolExecutor(1)

    def __call__(self, frame: Any, seconds: float) -> Any:
        """Take uint8 RGB pixels and their time, and return a new frame with the eyes redirected.

        If there is nothing to do, such as in a blink or with no face, `frame` itself comes back.
        """
        if not math.isfinite(seconds):
            raise GazeError(f"A frame's time must be a number of seconds, not {seconds}.")
        with single_threaded(not self._model.is_large):
            is_empty = frame is None or not np.size(frame)
            readings = [] if is_empty else self._read([(frame, self.camera, seconds)])[0]
            if not readings:
                self.stats.admits(NO_FACE)
            edits = [edit for reading in readings if (edit := self._edit(reading, seconds))]
            if not edits:
                return frame
            copying = self._copier.submit(frame.copy)  # At 1080p, that takes as long as a network.
            for reading, turn in edits:
                state, angles = self._states[reading.face.number], np.r_[reading.labels, turn]
                if state.staleness(angles) >= _LEAST_RENEWAL:
                    state.renew(warp_fields(self._model, [reading], turn[None])[0], angles)
                to_frame = reading.face.view.homography(reading.face.camera)
                state.field.paste(copying.result(), to_frame)
        return copying.result()

    def _edit(self, reading: Reading, seconds: float) -> tuple[Reading, np.ndarray] | None:
        face = reading.face
        if obstacle := self._target.flaw(face.flags):  # Its reading would linger in the filters.
            self.stats.admits(obstacle)
            return None
        state = self._states.get(face.number)
        if not (state and 0 <= seconds - state.seconds < _FORGET_SECONDS):
            state = self._states[face.number] = _FaceState(seconds)
        reading, turn = state.turn(reading, self._target, seconds)
        if turn.any():
            self.stats.admits(None)
            return reading, turn
        self.stats.admits(self._target.obstacle(reading.labels, face.flags))
        return None
