"""Signs that a strip or its labels cannot be trusted."""

import math
from collections.abc import Sequence

import numpy as np

from ..geometry.camera import Camera
from ..geometry.head_pose import EYE_CORNERS, FACE_POINTS
from ..geometry.normalization import View
from ..store.strip_format import NO_FLAGS, Flag
from .eye_state import Eyes, EyeState

MAX_FIT_ERROR_MM = 6.0
MAX_HEAD_TURN = np.radians(80)
MAX_HEAD_YAW_MISS = np.radians(25)
MAX_YAW_FOR_BOTH_EYES = np.radians(65)


def frame_corners(view: View, camera: Camera) -> np.ndarray:
    """The (4, 2) pixels of the frame at which the pose puts the eye corners."""
    return camera.project(view.pose.apply(FACE_POINTS[EYE_CORNERS]))


def judge(
    view: View,
    camera: Camera,
    size: tuple[int, int],
    fit_error: float,
    eyes: Eyes,
    head_yaw_hint: float | None = None,
) -> tuple[Flag, tuple[EyeState, ...]]:
    """The flags of a face in a frame of that size, and the state of each eye."""
    flags, states = NO_FLAGS, list(eyes.states)
    if fit_error > MAX_FIT_ERROR_MM:
        flags |= Flag.POOR_FIT
    sideways, _, backward = (view.rotation @ view.pose.rotation[:, 2]).tolist()
    yaw = math.atan2(sideways, backward)
    yaw_miss = 0 if head_yaw_hint is None else yaw - head_yaw_hint
    if backward < math.cos(MAX_HEAD_TURN) or abs(yaw_miss) > MAX_HEAD_YAW_MISS:
        flags |= Flag.FLIPPED_POSE
    if abs(yaw) > MAX_YAW_FOR_BOTH_EYES:  # The nose hides the eye on the side that it turns to.
        states[yaw < 0] = EyeState.UNREADABLE
    corners = frame_corners(view, camera).tolist()
    if not all(0 <= x < size[0] and 0 <= y < size[1] for x, y in corners):
        flags |= Flag.EYES_OUTSIDE_FRAME
    return flags | eye_flags(states), tuple(states)


def eye_flags(states: Sequence[EyeState]) -> Flag:
    blink = Flag.BLINK if EyeState.SHUT in states else NO_FLAGS
    return blink | Flag.EYES_NOT_READABLE if EyeState.UNREADABLE in states else blink
