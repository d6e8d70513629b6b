"""What the layouts share. The `write` of each yields every frame's subject, name and scene."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from ...geometry.camera import Camera
from ...geometry.head_pose import FACE_POINTS, POSE_LANDMARKS
from ..person import Person
from ..scene import Scene

JPEG_QUALITY = 92
_HALF_EYE_HEIGHT_MM = 4.5


@dataclass(frozen=True)
class RenderJob:
    """One subject to render."""

    root: Path
    index: int
    person: Person
    frames: int
    rng: np.random.Generator


def landmarks(scene: Scene) -> np.ndarray:
    """(68, 2) pixels: exact at the 13 pose points, open lids, and the rest at the nose's tip."""
    points = np.tile(FACE_POINTS[3], (68, 1))
    points[POSE_LANDMARKS] = FACE_POINTS
    for corner in (36, 42):
        thirds = np.linspace(points[corner], points[corner + 3], 4)[[1, 2, 2, 1]]
        lids = corner + np.array([1, 2, 4, 5])
        points[lids] = thirds + np.outer([-1, -1, 1, 1], [0, _HALF_EYE_HEIGHT_MM, 0])
    return scene.camera.project(scene.pose.apply(points))


def save_jpeg(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.ascontiguousarray(image)
    path.write_bytes(simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, colorsubsampling="420"))


def save_calibration(path: Path, camera: Camera, size: tuple[int, int]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    storage = cv2.FileStorage(path.suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_Width", size[0])
    storage.write("image_Height", size[1])
    storage.write("Camera_Matrix", camera.matrix)
    storage.write("Distortion_Coefficients", np.array([camera.distortion]))
    path.write_text(storage.releaseAndGetString())
