"""Whether each eye is open, shut or not readable, by a small network of our own.

scripts/eye_state trains it, and docs/preprocessing.md gives its data and its measured accuracy.
"""

import enum
import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from ..geometry.camera import VirtualCamera
from ..geometry.normalization import eye_corners
from ..geometry.resampling import affine_crop
from ..runtime.onnx_runtime import onnx_session

PATCH_WIDTH, PATCH_HEIGHT = 48, 28
EYE_DISTANCE = 64
"""Pixels between the eyes' centres in the network's input, which is about one for each mm."""
MIN_EYE_DISTANCE = 16
"""Pixels of the frame. With fewer, an iris is under three pixels wide."""
_SHUT_LOG_ODDS = 1.5
"""Blinks are far rarer in life than in the network's training."""
MAX_HINT = math.radians(80)


class EyeState(enum.IntEnum):
    """Whether an eye is open, shut or not readable, as in a strip file's `eye_state` column."""

    OPEN = 0
    SHUT = 1
    UNREADABLE = 2


@dataclass(frozen=True, eq=False)
class Eyes:
    """What the network sees in a pair of eyes. The eye on the image's left comes first."""

    presence: tuple[float, ...]
    """For each eye, the log-odds that an eye is there, open or shut."""
    upright: float
    """Log-odds that the pair is the right way up."""
    closure: tuple[float, ...]
    """For each eye, the log-odds that it is shut."""
    gaze: tuple[float, float]
    """A rough (pitch, yaw) in radians, which is good for checking signs and for nothing finer."""
    distance: float
    """Pixels between the eyes' centres."""

    @property
    def states(self) -> tuple[EyeState, ...]:
        return tuple(
            EyeState.UNREADABLE
            if presence < 0 or self.distance < MIN_EYE_DISTANCE
            else EyeState(int(closure > _SHUT_LOG_ODDS))
            for presence, closure in zip(self.presence, self.closure, strict=True)
        )


def read_eyes(image: np.ndarray, corners: np.ndarray) -> Eyes:
    """Look at the eyes of uint8 RGB pixels, given their (4, 2) corners from left to right."""
    patches, distance = eye_patches(image, corners)
    (outputs,) = _network().run(None, {"eyes": standardized(patches)})
    presence, upright, closure, pitch, yaw = zip(*outputs.tolist(), strict=True)
    gaze = (pitch[0] + pitch[1]) / 2, (yaw[0] - yaw[1]) / 2
    return Eyes(presence, sum(upright), closure, gaze, distance)


def locate_eyes(
    pixels: np.ndarray, head: np.ndarray, crop: VirtualCamera
) -> tuple[np.ndarray, Eyes]:
    """The eye corners of a normalized crop and its eyes. The head label is only a hint."""
    found = []
    for angles in [head] * bool(np.abs(head).max() < MAX_HINT) + [np.zeros(2)]:
        corners = eye_corners(angles, crop)
        found.append((corners, eyes := read_eyes(pixels, corners)))
        if min(eyes.presence) > 0:
            break
    return max(found, key=lambda pair: sum(pair[1].presence))


@cache
def _network() -> Any:
    return onnx_session((files("gaze_manifests") / "eye_state.onnx").read_bytes(), threads=1)


def eye_patches(image: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, float]:
    """Both eyes in grey, with the right one mirrored, and the pixels between their centres."""
    (x, y), (right_x, right_y) = ((corners[::2] + corners[1::2]) / 2).tolist()
    distance, roll = math.hypot(right_x - x, right_y - y), math.atan2(right_y - y, right_x - x)
    centre = ((x + right_x) / 2, (y + right_y) / 2)
    size = (EYE_DISTANCE + PATCH_WIDTH, PATCH_HEIGHT)
    band, _ = affine_crop(image, centre, distance / EYE_DISTANCE, roll, size)
    grey = cv2.cvtColor(band, cv2.COLOR_RGB2GRAY)
    return np.array([grey[:, :PATCH_WIDTH], grey[:, : -PATCH_WIDTH - 1 : -1]]), distance


def standardized(patches: np.ndarray) -> np.ndarray:
    """(N, H, W) grey patches as the network's input, free of brightness and contrast."""
    scaled = np.empty((len(patches), 1, *patches.shape[1:]), np.float32)
    for patch, out in zip(patches, scaled, strict=True):
        mean, deviation = (value.item() for value in cv2.meanStdDev(patch))
        gain = 1 / (deviation + 1)
        cv2.addWeighted(patch, gain, patch, 0, -gain * mean, out[0], cv2.CV_32F)
    return scaled
