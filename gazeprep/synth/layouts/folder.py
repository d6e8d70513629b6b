"""A user's own folder: photos, a table of targets and a calibration for each person."""

from collections.abc import Iterator

import numpy as np

from ...geometry.camera import Camera
from ..render import render
from ..scene import DAYLIGHT, Scene
from .common import RenderJob, save_calibration, save_jpeg

_SIZE, _CAMERA = (800, 600), Camera(760, 762, 404, 296, (0.05, -0.1, 0, 0, 0))


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    subject, lines = f"person{job.index + 1}", ["file,x_mm,y_mm,z_mm"]
    folder = job.root / subject
    save_calibration(folder / "calibration.yml", _CAMERA, _SIZE)
    for index in range(job.frames):
        name, target = f"photo{index + 1}.jpg", np.append(job.rng.uniform(-200, 200, 2), 0)
        scene = Scene.random(job.rng, _CAMERA, _SIZE, 480, target, DAYLIGHT)
        save_jpeg(folder / name, render(job.person, scene))
        lines.append(",".join([name, *(f"{value:.2f}" for value in target)]))
        yield subject, f"{subject}/{name}", scene
    (folder / "gaze.csv").write_text("\n".join(lines) + "\n")
