"""Head pose from landmarks, by PnP on 13 points of the Surrey mean face."""

from dataclasses import dataclass

import cv2
import numpy as np

from .. import manifests
from ..errors import UnusableFrame
from .camera import Camera

_POINTS = manifests.load("face_points")["points"]
POSE_LANDMARKS = np.array([int(number) - 1 for number in _POINTS])
"""Where the 13 points stand among the 68 iBUG landmarks, from 0."""
FACE_POINTS = np.array(list(_POINTS.values()))
"""(13, 3) mm: nine on the nose, then the four eye corners from image left to right."""
EYE_CORNERS = slice(9, 13)
INNER_EYE_CORNERS = slice(10, 12)
BETWEEN_EYES = FACE_POINTS[INNER_EYE_CORNERS].mean(0)
_ONE_STEP = (cv2.TERM_CRITERIA_COUNT, 1, 0)
"""After SQPnP, more steps of refinement would turn the head by under a tenth of a degree."""


@dataclass(frozen=True, eq=False)
class Pose:
    """Takes the head's axes to the camera's. They agree when the face is frontal."""

    rotation: np.ndarray
    translation: np.ndarray
    """mm."""

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> Pose:
        """From a Rodrigues vector and a translation, as in a strip file's `head_pose`."""
        vector = np.asarray(vector, float).reshape(6)
        return cls(cv2.Rodrigues(vector[:3])[0], vector[3:])

    @property
    def vector(self) -> np.ndarray:
        return np.concatenate([cv2.Rodrigues(self.rotation)[0].ravel(), self.translation])

    def apply(self, points: np.ndarray) -> np.ndarray:
        return points @ self.rotation.T + self.translation


def fit_pose(
    pixels: np.ndarray, camera: Camera, points: np.ndarray = FACE_POINTS
) -> tuple[Pose, float]:
    """The pose that takes `points` to `pixels`, and its RMS error in mm at the face."""
    rays = camera.rays(pixels)
    # OpenCV's solvers have absolute thresholds, so a small, far face is solved at unit spread.
    spread = rays.std(0).max()
    if not spread > 1e-6:
        raise UnusableFrame("no head pose", "the landmarks coincide or are not numbers")
    matrix = np.diag([1 / spread, 1 / spread, 1])
    found, turn, shift = cv2.solvePnP(points, rays / spread, matrix, None, flags=cv2.SOLVEPNP_SQPNP)
    if not found or not np.isfinite(shift).all():
        raise UnusableFrame("no head pose", "PnP found no solution")
    turn, shift = cv2.solvePnPRefineLM(points, rays / spread, matrix, None, turn, shift, _ONE_STEP)
    pose = Pose.from_vector(np.concatenate([turn, shift]))
    posed = pose.apply(points)
    misses = rays * posed[:, 2:] - posed[:, :2]
    return pose, float(np.sqrt((misses**2).sum(1).mean()))
