"""Gaze and head pose, drawn on a picture."""

import cv2
import numpy as np

from ..angles import to_direction
from .camera import Camera
from .head_pose import EYE_CORNERS, FACE_POINTS
from .normalization import View

GAZE_COLOUR, HEAD_COLOUR = (255, 214, 0), (0, 200, 255)
_LENGTH_MM = 90
_EYES = FACE_POINTS[EYE_CORNERS].reshape(2, 2, 3).mean(1)
_FRACTION_BITS = 4


def with_arrows(strip: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gaze from each eye, and head pose from between them."""
    height, width, _ = strip.shape
    drawn = strip.copy()
    arrows = [(0.24, labels[:2], GAZE_COLOUR), (0.76, labels[:2], GAZE_COLOUR)]
    for across, angles, colour in [*arrows, (0.5, labels[2:], HEAD_COLOUR)]:
        start = np.array([across * width, height / 2])
        _arrow(drawn, np.array([start, start + 0.3 * width * to_direction(angles)[:2]]), colour, 2)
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
