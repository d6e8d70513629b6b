"""Writing one rendered subject as a dataset's authors would have released it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from scipy.io import savemat

from .. import manifests
from ..camera import Camera
from ..head_pose import BETWEEN_EYES
from .person import Person
from .render import render
from .scene import DAYLIGHT, DIM_ROOM, Scene

JPEG_QUALITY = 92


@dataclass(frozen=True)
class Sitting:
    """One person's visit."""

    root: Path
    index: int
    person: Person
    frames: int
    rng: np.random.Generator


Layout = Callable[[Sitting], Iterator[tuple[str, str, Scene]]]
"""Writes a sitting's files. Yields the subject, name and scene of each frame."""


def save_jpeg(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.ascontiguousarray(image)
    path.write_bytes(simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, colorsubsampling="420"))


def gazecapture(sitting: Sitting) -> Iterator[tuple[str, str, Scene]]:
    """Tablets in all four orientations, in daylight. Ids start above the real dataset's."""
    rng, subject = sitting.rng, f"{9001 + sitting.index:05}"
    folder = sitting.root / subject
    device = ("iPad Air 2", "iPad Pro", "iPad 4", "iPad Pro", "iPad Mini")[sitting.index % 5]
    facts = manifests.load("gazecapture_devices")["devices"][device]
    (dx, dy), (dw, dh) = facts["screen_corner"], facts["screen_size"]
    names = [f"{index:05}.jpg" for index in range(sitting.frames)]
    dots, screens = [], []
    for index, name in enumerate(names):
        orientation = 1 + 4 * index // len(names)
        points, size = ((768, 1024), (480, 640)) if orientation < 3 else ((1024, 768), (640, 480))
        u, v = rng.uniform(0.02, 0.98, 2)
        right, up = {
            1: (u * dw - dx, -dy - v * dh),
            2: (dx - dw + u * dw, dy + dh - v * dh),
            3: (dy + u * dh, dw - dx - v * dw),
            4: (-dy - dh + u * dh, dx - v * dw),
        }[orientation]
        camera = Camera(facts["focal"], facts["focal"], size[0] / 2, size[1] / 2)
        scene = Scene.random(rng, camera, size, 380, np.array([-right, -up, 0]), DAYLIGHT)
        save_jpeg(folder / "frames" / name, render(sitting.person, scene))
        dots.append((index, u * points[0], v * points[1], right / 10, up / 10, 0.3))
        screens.append((*points, orientation))
        yield subject, f"{subject}/frames/{name}", scene

    def columns(keys: str, table: list) -> dict:
        return dict(zip(keys.split(), zip(*table, strict=True), strict=True))

    no_boxes = columns("X Y W H IsValid", [(0,) * 5] * len(names))
    files = {
        "info": {
            "TotalFrames": len(names),
            "NumFaceDetections": 0,
            "NumEyeDetections": 0,
            "Dataset": {7: "val", 15: "test"}.get(sitting.index % 16, "train"),
            "DeviceName": device,
        },
        "frames": names,
        "dotInfo": columns("DotNum XPts YPts XCam YCam Time", dots),
        "screen": columns("W H Orientation", screens),
        "motion": [],
        **dict.fromkeys(("appleFace", "appleLeftEye", "appleRightEye", "faceGrid"), no_boxes),
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


_MPII_FACE = np.array([
    [-45.097, -0.484, 2.397], [-21.313, 0.484, -2.397], [21.313, 0.484, -2.397],
    [45.097, -0.484, 2.397], [-26.3, 68.595, 0], [26.3, 68.595, 0],
])  # fmt: skip


def mpiigaze(sitting: Sitting) -> Iterator[tuple[str, str, Scene]]:
    """Laptops with a distorting lens, in a dim room, black outside a square around the face."""
    rng, subject = sitting.rng, f"p{sitting.index:02}"
    folder = sitting.root / subject
    fx, cx, cy, k1 = rng.uniform([983, 620, 349, -0.2], [1060, 654, 374, -0.1]).tolist()
    camera = Camera(fx, fx * 1.003, cx, cy, (k1, 0.3, -0.001, 0.002, 0))
    screen_pixels, screen_mm = np.array([1440, 900]), np.array([331.2, 207.0])
    screen_turn, screen_corner = np.array([0, np.pi, 0]), np.array([165.6, 8, -12])
    lines = []
    for index in range(sitting.frames):
        name, pixel = f"day01/{index + 1:04}.jpg", rng.integers(screen_pixels)
        on_screen = np.append(pixel * screen_mm / screen_pixels, 0)
        target = cv2.Rodrigues(screen_turn)[0] @ on_screen + screen_corner
        scene = Scene.random(rng, camera, (1280, 720), 540, target, DIM_ROOM)
        image, face = render(sitting.person, scene), scene.pose.apply(_MPII_FACE)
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
