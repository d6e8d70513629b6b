"""The raw ETH-XGaze's layout, at a sixth of its resolution."""

from collections.abc import Iterator

import numpy as np

from ...geometry.camera import Camera
from ...geometry.head_pose import Pose
from ...readers.xgaze import MODEL_EYES
from ..render import render
from ..scene import DAYLIGHT, Scene
from .common import RenderJob, landmarks, save_calibration, save_jpeg

_CAMERAS = 18
_PORTRAIT, _UPSIDE_DOWN = (4, 5, 8, 9), (3, 6, 13)


def _camera(number: int) -> tuple[Camera, tuple[int, int]]:
    size, focal = (666, 1000) if number in _PORTRAIT else (1000, 666), 2150 + 10 * number
    return Camera(focal, focal, size[0] / 2, size[1] / 2, (0.1, 0.5, 0, 0, 0)), size


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    rng, subject, lines = job.rng, f"subject{job.index:04}", []
    for number in range(_CAMERAS if job.index == 0 else 0):
        save_calibration(
            job.root / f"calibration/cam_calibration/cam{number:02}.xml", *_camera(number)
        )
    for index in range(job.frames):
        instant, number = divmod(index, _CAMERAS)
        target = np.append(rng.uniform(-400, 400, 2), 0)
        scene = Scene.random(rng, *_camera(number), 1000, target, DAYLIGHT)
        image, names = render(job.person, scene), (f"frame{instant:04}", f"cam{number:02}.JPG")
        stored = image[::-1, ::-1] if number in _UPSIDE_DOWN else image
        save_jpeg(job.root.joinpath("data/train", subject, *names), stored)
        pose = Pose(scene.pose.rotation, scene.pose.apply(-MODEL_EYES))
        values = (0, 0, *target, *pose.vector, *landmarks(scene).ravel())
        lines.append(",".join([*names, *(f"{value:.4f}" for value in values)]))
        yield subject, "/".join([subject, *names]), scene
    tables = job.root / "data/annotation_train"
    tables.mkdir(exist_ok=True)
    (tables / f"{subject}.csv").write_text("\n".join(lines) + "\n")
