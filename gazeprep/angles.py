"""Directions as (pitch, yaw) in radians.

Axes are OpenCV's: x to image right, y down, z into the scene. Positive pitch is up, positive yaw
is toward image left, and (0, 0) is straight at the camera. See docs/conventions.md.
"""

import numpy as np
from numpy.typing import ArrayLike


def to_direction(angles: ArrayLike) -> np.ndarray:
    """(..., 2) angles as (..., 3) unit vectors."""
    pitch, yaw = np.moveaxis(np.asarray(angles, float), -1, 0)
    return -np.stack([np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)], -1)


def to_angles(direction: ArrayLike) -> np.ndarray:
    """(..., 3) vectors of any length as (..., 2) angles."""
    back = -np.asarray(direction, float)
    x, y, z = back[..., 0], back[..., 1], back[..., 2]
    return np.stack([np.arctan2(y, np.hypot(x, z)), np.arctan2(x, z)], -1)


def error_degrees(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The angle between two sets of (pitch, yaw), in degrees."""
    a, b = to_direction(first), to_direction(second)
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(-1)))


def label_errors(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """(N, 4) labels to (N, 2) degrees: the gaze error and the head error."""
    return error_degrees(np.reshape(first, (-1, 2, 2)), np.reshape(second, (-1, 2, 2)))
