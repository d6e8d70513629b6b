"""A user's own folder: photos, a table of targets and a calibration for each person."""

from collections.abc import Iterator

import numpy as np

from ...camera import Camera
from ..render import render
from ..scene import DAYLIGHT, Scene
from . import Sitting, save_calibration, save_jpeg

_SIZE, _CAMERA = (800, 600), Camera(760, 762, 404, 296, (0.05, -0.1, 0, 0, 0))


def write(sitting: Sitting) -> Iterator[tuple[str, str, Scene]]:
    subject, lines = f"person{sitting.index + 1}", ["file,x_mm,y_mm,z_mm"]
    folder = sitting.root / subject
    save_calibration(folder / "calibration.yml", _CAMERA, _SIZE)
    for index in range(sitting.frames):
        name, target = f"photo{index + 1}.jpg", np.append(sitting.rng.uniform(-200, 200, 2), 0)
        scene = Scene.random(sitting.rng, _CAMERA, _SIZE, 480, target, DAYLIGHT)
        save_jpeg(folder / name, render(sitting.person, scene))
        lines.append(",".join([name, *(f"{value:.2f}" for value in target)]))
        yield subject, f"{subject}/{name}", scene
    (folder / "gaze.csv").write_text("\n".join(lines) + "\n")
