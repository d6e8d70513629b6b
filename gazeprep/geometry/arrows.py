"""Gaze and head pose, drawn on a picture."""

import cv2
import numpy as np

from ..angles import to_direction
from .camera import STRIP, Camera, VirtualCamera
from .head_pose import EYE_CORNERS, FACE_POINTS
from .normalization import View, eye_corners

GAZE_COLOUR, HEAD_COLOUR = (255, 214, 0), (0, 200, 255)
_LENGTH_MM, _CROP_LENGTH_MM = 90, 60
_EYES = FACE_POINTS[EYE_CORNERS].reshape(2, 2, 3).mean(1)
_FRACTION_BITS = 4


def with_arrows(picture: np.ndarray, labels: np.ndarray, crop: VirtualCamera = STRIP) -> np.ndarray:
    """Gaze from each eye that the crop shows, and head pose from the point that it aims at.

    The picture may be the crop at another size.
    """
    size, drawn = np.array([crop.width, crop.height]), picture.copy()
    eyes = eye_corners(np.nan_to_num(labels[2:]), crop).reshape(2, 2, 2).mean(1)
    shown = [eye for eye in eyes if (eye >= 0).all() and (eye < size).all()] or [size / 2]
    # A small crop has no room for the usual length.
    length = min(_CROP_LENGTH_MM * crop.focal / crop.distance, 1.2 * size.min())
    arrows = [(eye, labels[:2], GAZE_COLOUR) for eye in shown]
    for start, angles, colour in [(size / 2, labels[2:], HEAD_COLOUR), *arrows]:
        ends = np.array([start, start + length * to_direction(angles)[:2]])
        _arrow(drawn, (ends + 0.5) * picture.shape[1] / crop.width - 0.5, colour, 2)
    return drawn


def draw_arrows(
    photo: np.ndarray, view: View, camera: Camera, labels: np.ndarray, caption: str
) -> None:
    """The same arrows on the photo itself, in place and in perspective."""
    scale = camera.fx / view.origin[2]
    thickness = max(1, round(scale))
    arrows = [(eye, labels[:2], GAZE_COLOUR) for eye in view.pose.apply(_EYES)]
    for start, angles, colour in [*arrows, (view.origin, labels[2:], HEAD_COLOUR)]:
        ends = np.array([start, start + _LENGTH_MM * view.direction(angles)])
        _arrow(photo, camera.project(ends), colour, thickness)
    forehead = camera.project(view.pose.apply(np.array([[-6.0, -45, 0]])))[0].astype(int).tolist()
    cv2.putText(
        photo, caption, forehead, cv2.FONT_HERSHEY_SIMPLEX, 0.6 * scale, GAZE_COLOUR, thickness
    )


def _arrow(image: np.ndarray, ends: np.ndarray, colour: tuple[int, ...], thickness: int) -> None:
    if np.isfinite(ends).all():
        start, end = np.rint(ends * 2**_FRACTION_BITS).astype(int).tolist()
        cv2.arrowedLine(image, start, end, colour, thickness, cv2.LINE_AA, _FRACTION_BITS, 0.25)
