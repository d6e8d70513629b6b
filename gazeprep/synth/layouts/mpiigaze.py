"""MPIIFaceGaze's layout."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.io import savemat

from ...geometry.camera import Camera
from ...geometry.head_pose import BETWEEN_EYES
from ..render import render
from ..scene import DIM_ROOM, Scene
from .common import RenderJob, save_jpeg

_MPII_FACE = np.array([
    [-45.097, -0.484, 2.397], [-21.313, 0.484, -2.397], [21.313, 0.484, -2.397],
    [45.097, -0.484, 2.397], [-26.3, 68.595, 0], [26.3, 68.595, 0],
])  # fmt: skip


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    """Laptops with a distorting lens, in a dim room, black outside a square around the face."""
    rng, subject = job.rng, f"p{job.index:02}"
    folder = job.root / subject
    fx, cx, cy, k1 = rng.uniform([983, 620, 349, -0.2], [1060, 654, 374, -0.1]).tolist()
    camera = Camera(fx, fx * 1.003, cx, cy, (k1, 0.3, -0.001, 0.002, 0))
    screen_pixels, screen_mm = np.array([1440, 900]), np.array([331.2, 207.0])
    screen_turn, screen_corner = np.array([0, np.pi, 0]), np.array([165.6, 8, -12])
    lines = []
    for index in range(job.frames):
        name, pixel = f"day01/{index + 1:04}.jpg", rng.integers(screen_pixels)
        on_screen = np.append(pixel * screen_mm / screen_pixels, 0)
        target = cv2.Rodrigues(screen_turn)[0] @ on_screen + screen_corner
        scene = Scene.random(rng, camera, (1280, 720), 540, target, DIM_ROOM)
        image, face = render(job.person, scene), scene.pose.apply(_MPII_FACE)
        centre = camera.project(face).mean(0)
        reach = 125 * fx / scene.pose.apply(BETWEEN_EYES)[2]
        (left, top), (right, bottom) = np.maximum([centre - reach, centre + reach], 0).astype(int)
        masked = np.zeros_like(image)
        masked[top:bottom, left:right] = image[top:bottom, left:right]
        save_jpeg(folder / name, masked)
        whole = (f"{value:.0f}" for value in (*pixel, *camera.project(face).ravel()))
        exact = (f"{value:.6f}" for value in (*scene.pose.vector, *face.mean(0), *target))
        lines.append(" ".join([name, *whole, *exact, "left"]))
        yield subject, f"{subject}/{name}", scene

    (folder / f"{subject}.txt").write_text("\n".join(lines) + "\n")
    sizes = ("width_pixel", "height_pixel", "width_mm", "height_mm")
    calibration: dict[str, dict] = {
        "Camera": {"cameraMatrix": camera.matrix, "distCoeffs": [camera.distortion]},
        "monitorPose": {"rvects": screen_turn[:, None], "tvecs": screen_corner[:, None]},
        "screenSize": dict(zip(sizes, (*screen_pixels, *screen_mm), strict=True)),
    }
    (folder / "Calibration").mkdir(exist_ok=True)
    for name, content in calibration.items():
        savemat(folder / "Calibration" / f"{name}.mat", content)
