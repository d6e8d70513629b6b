"""EYEDIAP's layout: sessions with a screen target and with a floating ball, in turn."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...geometry.camera import Camera
from ...media.video import frame_name, write_video
from ..render import render
from ..scene import DAYLIGHT, Scene
from .common import RenderJob

_SIZE, _CAMERA = (640, 480), Camera(522, 522, 320, 240)
_TURN, _PLACE = np.diag([1, -1, -1]), np.array([0, 0, 1])


def _in_world(point: np.ndarray) -> np.ndarray:
    return _TURN @ point / 1000 + _PLACE


def _lines(table: list | np.ndarray) -> str:
    return "".join(";".join(f"{value:.7g}" for value in row) + "\n" for row in table)


def _save_table(path: Path, table: list) -> None:
    path.write_text("Frame;values\n" + _lines([(index, *row) for index, row in enumerate(table)]))


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    rng, has_ball = job.rng, job.index % 2
    session = f"{job.index + 1}_A_{'FT' if has_ball else 'CS'}_M"
    folder, subject = job.root / "Data" / session, f"p{job.index + 1}"
    targets = rng.uniform([-200, -200, 0], [200, 150, 80 * has_ball], (job.frames, 3))
    scenes = [Scene.random(rng, _CAMERA, _SIZE, 560, target, DAYLIGHT) for target in targets]
    write_video(folder / "rgb_vga.mov", (render(job.person, scene) for scene in scenes), _SIZE)
    sections = {
        "resolution": [_SIZE],
        "intrinsics": _CAMERA.matrix,
        "R": _TURN,
        "T": _PLACE[:, None],
    }
    text = "".join(f"[{name}]\n{_lines(np.array(values))}" for name, values in sections.items())
    (folder / "rgb_vga_calibration.txt").write_text(text)
    if has_ball:
        _save_table(folder / "ball_tracking.txt", [(*[1] * 6, *_in_world(t)) for t in targets])
    else:
        _save_table(folder / "screen_coordinates.txt", [(1, 1, *t / 1000) for t in targets])
    heads, eyes = [], []
    for pose in (scene.pose for scene in scenes):
        behind, left, right = map(
            _in_world, pose.apply(np.array([[0, 30, 90], [-31, 0, 0], [31, 0, 0]]))
        )
        heads.append((*(_TURN @ pose.rotation @ _TURN).ravel(), *behind))
        eyes.append((*[1] * 12, *left, *right))
    _save_table(folder / "head_pose.txt", heads)
    _save_table(folder / "eye_tracking.txt", eyes)
    for index, scene in enumerate(scenes):
        yield subject, frame_name(f"{subject}/{session}/rgb_vga.mov", index), scene
