"""Signs that a strip's labels cannot be trusted."""

import numpy as np

from ..camera import Camera
from ..head_pose import EYE_CORNERS, FACE_POINTS
from ..normalization import View
from ..strip_format import NO_FLAGS, Flag

MAX_FIT_ERROR_MM = 6.0
MAX_HEAD_TURN = np.radians(80)
MAX_HEAD_YAW_MISS = np.radians(25)


def judge(
    view: View,
    camera: Camera,
    size: tuple[int, int],
    fit_error: float,
    head_yaw_hint: float | None,
) -> Flag:
    flags = NO_FLAGS
    if fit_error > MAX_FIT_ERROR_MM:
        flags |= Flag.POOR_FIT
    backward = view.rotation @ view.pose.rotation[:, 2]
    yaw_miss = 0 if head_yaw_hint is None else np.arctan2(backward[0], backward[2]) - head_yaw_hint
    if backward[2] < np.cos(MAX_HEAD_TURN) or abs(yaw_miss) > MAX_HEAD_YAW_MISS:
        flags |= Flag.FLIPPED_POSE
    corners = camera.project(view.pose.apply(FACE_POINTS[EYE_CORNERS]))
    if corners.min() < 0 or (corners >= size).any():
        flags |= Flag.EYES_OUTSIDE_FRAME
    return flags
