"""A user's own folder: photos, a table of dots, a calibration and a screen for each person."""

from collections.abc import Iterator

import numpy as np

from ...geometry.camera import Camera
from ...media.calibration import SCREEN_FILE, read_screen
from ..render import render
from ..scene import DAYLIGHT, Scene
from .common import RenderJob, save_calibration, save_jpeg

_SIZE, _CAMERA = (800, 600), Camera(760, 762, 404, 296, (0.05, -0.1, 0, 0, 0))
_LAPTOP = """\
width_mm = 344
height_mm = 194
width_px = 1920
height_px = 1080
camera_x_mm = 172
camera_y_mm = -8
"""


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    subject, lines = f"person{job.index + 1}", ["file,x_px,y_px"]
    folder = job.root / subject
    save_calibration(folder / "calibration.yml", _CAMERA, _SIZE)
    (folder / SCREEN_FILE).write_text(_LAPTOP)
    screen = read_screen(folder / SCREEN_FILE)
    for index in range(job.frames):
        name, dot = f"photo{index + 1}.jpg", np.floor(job.rng.random(2) * screen.size_px)
        scene = Scene.random(job.rng, _CAMERA, _SIZE, 480, screen.target(dot), DAYLIGHT)
        save_jpeg(folder / name, render(job.person, scene))
        lines.append("{},{:.0f},{:.0f}".format(name, *dot))
        yield subject, f"{subject}/{name}", scene
    (folder / "gaze.csv").write_text("\n".join(lines) + "\n")
