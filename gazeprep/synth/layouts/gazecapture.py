"""GazeCapture's layout."""

import json
from collections.abc import Iterator

import numpy as np

from ... import manifests
from ...geometry.camera import Camera
from ..render import render
from ..scene import DAYLIGHT, Scene
from .common import RenderJob, save_jpeg


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    """Tablets in all four orientations, in daylight. Ids start above the real dataset's."""
    rng, subject = job.rng, f"{9001 + job.index:05}"
    folder = job.root / subject
    device = ("iPad Air 2", "iPad Pro", "iPad 4", "iPad Pro", "iPad Mini")[job.index % 5]
    facts = manifests.load("gazecapture_devices")["devices"][device]
    (dx, dy), (dw, dh) = facts["screen_corner"], facts["screen_size"]
    names = [f"{index:05}.jpg" for index in range(job.frames)]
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
        save_jpeg(folder / "frames" / name, render(job.person, scene))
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
            "Dataset": {7: "val", 15: "test"}.get(job.index % 16, "train"),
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
