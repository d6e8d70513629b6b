"""EVE's layout: one stimulus, seen by the middle webcam."""

from collections.abc import Iterator

import h5py
import numpy as np

from ...geometry.camera import Camera
from ...media.video import frame_name, write_video
from ..render import render
from ..scene import DIM_ROOM, Scene
from .common import RenderJob, landmarks

_SIZE, _CAMERA = (1280, 720), Camera(1180, 1180, 640, 360)
_MM_PER_PIXEL = np.array([0.288, 0.288])
_SCREEN_TO_CAMERA = np.array([[-1, 0, 0, 276], [0, 1, 0, 20], [0, 0, -1, -10], [0, 0, 0, 1.0]])


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    rng, subject = job.rng, f"train{job.index + 1:02}"
    name = f"{subject}/step008_image_rendered/webcam_c.mp4"
    pixels = rng.uniform(0, (1920, 1080), (job.frames, 2))
    targets = [(_SCREEN_TO_CAMERA @ [*pixel * _MM_PER_PIXEL, 0, 1])[:3] for pixel in pixels]
    scenes = [Scene.random(rng, _CAMERA, _SIZE, 650, target, DIM_ROOM) for target in targets]
    write_video(job.root / name, (render(job.person, scene) for scene in scenes), _SIZE)
    with h5py.File((job.root / name).with_suffix(".h5"), "w", locking=False) as file:
        file["camera_matrix"] = _CAMERA.matrix
        file["camera_transformation"] = _SCREEN_TO_CAMERA
        file["millimeters_per_pixel"] = _MM_PER_PIXEL
        points = [landmarks(scene) for scene in scenes]
        for key, data in (("face_PoG_tobii", pixels), ("facial_landmarks", points)):
            file.create_group(key).update(data=data, validity=np.ones(len(data), bool))
    for index, scene in enumerate(scenes):
        yield subject, frame_name(name, index), scene
