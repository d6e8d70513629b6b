"""One person's own face shape, from the Surrey Face Model and several views of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import manifests
from ..errors import GazeError
from .camera import Camera
from .head_pose import BETWEEN_EYES, FACE_POINTS, INNER_EYE_CORNERS, fit_pose

VERTICES = 3448
_TO_OUR_AXES = np.array([1, -1, -1])
_LANDMARK_ERROR_MM = 1.5
"""A landmarker repeats its mistakes on one face, so more views do not make this smaller."""
_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class FaceModel:
    basis: np.ndarray
    """(13, 3, components): mm that each pose point moves for one deviation of each component."""

    @classmethod
    def load(cls, path: Path) -> FaceModel:
        try:
            import eos
        except ImportError:
            raise GazeError(
                "--face-model needs eos-py. Run `pip install eos-py`, which needs CMake and g++."
            ) from None
        wrong = GazeError(f"--face-model {path} is not the Surrey model, sfm_shape_3448.bin.")
        try:
            shapes = eos.morphablemodel.load_model(str(path)).get_shape_model()
        except RuntimeError, MemoryError, ValueError:
            raise wrong from None
        if len(shapes.get_mean()) != 3 * VERTICES:
            raise wrong
        vertices = manifests.load("face_points")["vertices"]
        basis = np.reshape(shapes.get_rescaled_pca_basis(), (VERTICES, 3, -1))[vertices]
        return cls(basis * _TO_OUR_AXES[:, None].astype(float))

    def fit(self, views: Sequence[tuple[np.ndarray, Camera]]) -> np.ndarray:
        """The (13, 3) pose points that best explain each view's (13, 2) pixels."""
        points, components = FACE_POINTS, self.basis.shape[-1]
        weight = 1 / (_LANDMARK_ERROR_MM**2 * max(1, len(views)))
        for _ in range(_ROUNDS):
            normal, pull = np.eye(components), np.zeros(components)
            for pixels, camera in views:
                slopes, misses = self._linearized(points, pixels, camera)
                normal += weight * slopes.T @ slopes
                pull += weight * slopes.T @ misses
            before, points = points, FACE_POINTS + self.basis @ np.linalg.solve(normal, pull)
            if np.abs(points - before).max() < 0.01:
                break
        # Strips are aimed at this point of the head, whatever its shape.
        return points - points[INNER_EYE_CORNERS].mean(0) + BETWEEN_EYES

    def _linearized(
        self, points: np.ndarray, pixels: np.ndarray, camera: Camera
    ) -> tuple[np.ndarray, np.ndarray]:
        """How components move each point off its ray, and how far off the mean face is, in mm."""
        pose, _ = fit_pose(pixels, camera, points)
        off_ray = np.dstack([np.tile(np.eye(2), (len(points), 1, 1)), -camera.rays(pixels)])
        slopes = (off_ray @ pose.rotation @ self.basis).reshape(2 * len(points), -1)
        misses = -(off_ray @ pose.apply(FACE_POINTS)[..., None]).ravel()
        # What a change of pose could explain says nothing about shape.
        turns = np.cross((points @ pose.rotation.T)[:, None], np.eye(3))
        motions = np.dstack([off_ray, off_ray @ turns]).reshape(len(misses), 6)
        rest = np.eye(len(misses)) - motions @ np.linalg.pinv(motions)
        return rest @ slopes, rest @ misses
