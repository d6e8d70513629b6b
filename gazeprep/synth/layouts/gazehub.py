"""GazeHub's layout of MPIIFaceGaze, without the pictures of single eyes."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from ...angles import to_angles
from ...geometry.camera import Camera, VirtualCamera
from ...geometry.head_pose import Pose
from ...geometry.normalization import View
from ..render import render
from ..scene import DIM_ROOM, Scene
from .common import RenderJob, save_jpeg

_HEADER = "Face Left Right Origin WhichEye 3DGaze 3DHead 2DGaze 2DHead Rmat Smat GazeOrigin"
_CROP, _WEBCAM = VirtualCamera(224, 224, 960, 600, (0, 22.865, 0)), Camera(1000, 1000, 640, 360)


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    """Every other row is mirrored. Gaze is scaled along with the picture."""
    subject, lines = f"p{job.index:02}", [_HEADER]
    for number in range(1, job.frames + 1):
        target = np.append(job.rng.uniform([-165, 8], [165, 215]), -12)
        raw = Scene.random(job.rng, _WEBCAM, (1280, 720), 500, target, DIM_ROOM)
        view = View.of(raw.pose, _CROP)
        turn, zoom = view.rotation, _CROP.distance / float(np.linalg.norm(view.origin))
        scene = replace(
            raw,
            camera=replace(_CROP.camera, fx=_CROP.focal / zoom, fy=_CROP.focal / zoom),
            size=(_CROP.width, _CROP.height),
            pose=Pose(turn @ raw.pose.rotation, turn @ raw.pose.translation),
            target=turn @ target,
        )
        side, eye = (1, "left") if number % 2 else (-1, "right")
        gaze = turn @ (target - view.origin) * [side, 1, zoom]
        vectors = (
            gaze / np.linalg.norm(gaze),
            scene.pose.vector[:3],
            to_angles(gaze)[::-1],
            view.head[::-1],
            cv2.Rodrigues(turn)[0].ravel(),
            (1, 1, zoom),
            (0, 0, _CROP.distance),
        )
        paths = [f"{subject}/{part}/{number}.jpg" for part in ("face", "left", "right")]
        save_jpeg(job.root / "Image" / paths[0], render(job.person, scene)[:, ::side])
        texts = (",".join(f"{value:.8f}" for value in vector) for vector in vectors)
        lines.append(" ".join([*paths, f"day01/{number:04}.jpg", eye, *texts]))
        yield subject, paths[0], scene
    (job.root / "Label").mkdir(exist_ok=True)
    (job.root / "Label" / f"{subject}.label").write_text("\n".join(lines) + "\n")
