"""Columbia Gaze's layout, at a quarter of its resolution."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from PIL import ExifTags, Image

from ...errors import GazeError
from ...geometry.camera import Camera
from ...geometry.normalization import posed
from ..render import render
from ..scene import DAYLIGHT, Scene
from .common import JPEG_QUALITY, RenderJob

_GRID = list(product((-30, -15, 0, 15, 30), (-10, 0, 10), range(-15, 16, 5)))
_SIZE, _FOCAL_MM = (1296, 864), 80


def write(job: RenderJob) -> Iterator[tuple[str, str, Scene]]:
    if job.frames > len(_GRID):
        raise GazeError(f"Columbia's layout has names for {len(_GRID)} frames. Lower --frames.")
    rng, subject = job.rng, f"{job.index + 1:04}"
    (job.root / subject).mkdir(exist_ok=True)
    focal = _FOCAL_MM / 22.3 * _SIZE[0]
    camera, origin = Camera(focal, focal, _SIZE[0] / 2, _SIZE[1] / 2), np.array([0.0, 0, 2000])
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLength] = _FOCAL_MM
    for degrees in rng.permutation(_GRID)[: job.frames]:
        turn, up, right = np.radians(degrees)
        direction = np.array([np.sin(right) * np.cos(up), -np.sin(up), -np.cos(right) * np.cos(up)])
        pose = posed(origin, np.eye(3), np.array([rng.uniform(-0.05, 0.05), -turn]))
        scene = Scene(
            camera, _SIZE, pose, origin + 2500 * direction, DAYLIGHT, int(rng.integers(2**31))
        )
        name = "{0}/{0}_2m_{1}P_{2}V_{3}H.jpg".format(subject, *degrees)
        Image.fromarray(render(job.person, scene)).save(
            job.root / name, quality=JPEG_QUALITY, exif=exif
        )
        yield subject, name, scene
