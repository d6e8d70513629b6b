"""Zhang et al. 2018: turn the camera toward the eyes, level it, and set its distance."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..angles import to_angles, to_direction
from .camera import STRIP, Camera, VirtualCamera
from .head_pose import BETWEEN_EYES, EYE_CORNERS, FACE_POINTS, Pose
from .resampling import low_passed, sample


def aim(origin: np.ndarray, sideways: np.ndarray) -> np.ndarray:
    """The rotation with rows right, down, forward that looks at `origin` with `sideways` level."""
    forward = origin / np.sqrt(origin @ origin)
    x, y, z = forward
    cross_forward = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    down = cross_forward @ sideways
    down /= np.sqrt(down @ down)
    return np.array([down @ cross_forward, down, forward])


def _level_right(forward: np.ndarray) -> np.ndarray:
    """The cross product of straight down with `forward`. np.cross is ten times as slow."""
    return np.array([forward[2], 0, -forward[0]])


def target_from_angles(angles: np.ndarray, origin: np.ndarray, reach: float = 2500) -> np.ndarray:
    """A point that eyes at `origin` see at (pitch, yaw) from their line to an upright camera."""
    forward = origin / np.sqrt(origin @ origin)
    return origin + reach * to_direction(angles) @ aim(origin, _level_right(forward))


def posed(
    origin: np.ndarray, view_rotation: np.ndarray, head: np.ndarray, crop: VirtualCamera = STRIP
) -> Pose:
    """The pose that puts the crop's origin at `origin`, with `head` as its label in that view."""
    backward = -to_direction(head)
    rotation = view_rotation.T @ aim(backward, _level_right(backward)).T
    return Pose(rotation, origin - rotation @ _aimed_at(crop))


def _aimed_at(crop: VirtualCamera) -> np.ndarray:
    return BETWEEN_EYES if crop.origin is None else np.array(crop.origin)


def _origin(pose: Pose, crop: VirtualCamera) -> np.ndarray:
    return pose.apply(_aimed_at(crop))


def eye_corners(head: np.ndarray, crop: VirtualCamera = STRIP) -> np.ndarray:
    """(4, 2) pixels, from left to right, in a crop with that head label."""
    pose = posed(np.zeros(3), np.eye(3), head)
    corners = pose.apply(FACE_POINTS[EYE_CORNERS]) - _origin(pose, crop)
    return crop.camera.project(corners + np.array([0, 0, crop.distance]))


@dataclass(frozen=True, eq=False)
class View:
    """The virtual camera's view of one posed head."""

    crop: VirtualCamera
    pose: Pose
    origin: np.ndarray
    """What it aims at, and where gaze starts: mm in the real camera's frame."""
    rotation: np.ndarray
    """From the real camera's axes to the virtual camera's."""

    @classmethod
    def of(cls, pose: Pose, crop: VirtualCamera = STRIP) -> View:
        origin = _origin(pose, crop)
        return cls(crop, pose, origin, aim(origin, pose.rotation[:, 0]))

    def angles(self, direction: np.ndarray) -> np.ndarray:
        """A direction in the real camera's frame as normalized (pitch, yaw). Never scaled."""
        return to_angles(direction @ self.rotation.T)

    def direction(self, angles: np.ndarray) -> np.ndarray:
        """The inverse of `angles`."""
        return to_direction(angles) @ self.rotation

    @property
    def head(self) -> np.ndarray:
        return self.angles(-self.pose.rotation[:, 2])

    def labels(self, target: np.ndarray) -> np.ndarray:
        """Gaze pitch, gaze yaw, head pitch, head yaw, for a gaze target in mm."""
        return self.angles(np.array([target - self.origin, -self.pose.rotation[:, 2]])).ravel()

    @property
    def projection(self) -> np.ndarray:
        """3x3: from a ray in the real camera's frame to a homogeneous pixel of the crop."""
        scale = self.crop.distance / np.sqrt(self.origin @ self.origin)
        return self.crop.camera.matrix * [1, 1, scale] @ self.rotation

    def crop_points(self, pixels: np.ndarray, camera: Camera) -> np.ndarray:
        """(N, 2) pixels of the frame as pixels of the crop."""
        points = np.c_[camera.rays(pixels), np.ones(len(pixels))] @ self.projection.T
        return points[:, :2] / points[:, 2:]

    def homography(self, camera: Camera) -> np.ndarray:
        """3x3: from the crop's pixels to the frame's. A lens's distortion is met at four points."""
        shares = np.array([[1, 1], [1, 3], [7, 1], [7, 3]]) / [8, 4]
        marks = shares * [self.crop.width, self.crop.height]
        rays = np.c_[marks, np.ones(4)] @ np.linalg.inv(self.projection).T
        return cv2.getPerspectiveTransform(marks.astype("f4"), camera.project(rays).astype("f4"))

    def shrinkage(self, camera: Camera) -> float:
        """Frame pixels per pixel of the crop."""
        return camera.fx / self.origin[2] * self.crop.distance / self.crop.focal

    def warp(self, image: np.ndarray, camera: Camera, recentred: bool = False) -> np.ndarray:
        """Undistort and normalize in one bilinear remap of just the crop's pixels.

        `recentred` is for FAZE's MPIIFaceGaze poses. They belong to frames whose principal point
        was moved to the centre during undistortion, with the camera matrix left as it was.
        """
        projection = self.projection
        if recentred:
            centred = camera.matrix
            centred[:2, 2] = (np.array(image.shape[1::-1]) - 1) / 2
            projection = projection @ np.linalg.inv(camera.matrix) @ centred
        size = (self.crop.width, self.crop.height)
        sources, _ = cv2.initUndistortRectifyMap(
            camera.matrix, np.array(camera.distortion), np.eye(3), projection, size, cv2.CV_32FC2
        )
        factor = int(self.shrinkage(camera))
        if factor > 1:
            image, to_region = low_passed(image, sources.reshape(-1, 2), factor)
            sources = cv2.transform(sources, to_region)
        return sample(image, sources)
