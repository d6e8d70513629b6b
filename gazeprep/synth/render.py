"""A person in a scene, as a picture."""

from functools import cache

import cv2
import numpy as np

from ..geometry.resampling import sample
from .eyes import is_near_an_eye, paint_eyes
from .person import Person
from .raster import draw_grid
from .scene import Scene

_NOISE_TILE = 768


def render(person: Person, scene: Scene) -> np.ndarray:
    """uint8 (height, width, 3) RGB."""
    rng = np.random.default_rng(scene.seed)
    domain = scene.domain
    light = rng.uniform(*domain.brightness) * np.array(domain.cast) * rng.uniform(0.96, 1.04, 3)
    lamp = np.append(rng.uniform(-1, [1, 0.3]) * domain.lamp_spread, -1)
    lamp = lamp / np.linalg.norm(lamp) @ scene.pose.rotation
    ambient = rng.uniform(*domain.ambient)
    wall = 255 * light * (rng.uniform(0.3, 0.8, (3, 4, 1)) + rng.uniform(-0.08, 0.08, (3, 4, 3)))
    image = cv2.resize(wall.clip(0, 255).astype(np.uint8), scene.size)
    _draw_person(image, person, scene, light, lamp, ambient)
    image = cv2.GaussianBlur(image, (0, 0), domain.blur)
    return cv2.add(image, _noise(image.shape, domain.noise, rng), dtype=cv2.CV_8U)


def rasterized(
    person: Person, scene: Scene, light: np.ndarray, lamp: np.ndarray, ambient: float
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns around a person with no eyes, and three maps of that region.

    They give each pixel's colour, its place in the head's axes, and whether the person covers it.
    """
    pose = scene.pose
    screens = []
    for surface in person.surfaces:
        points = (pose.rotation @ surface.points.reshape(-1, 3).T + pose.translation[:, None]).T
        screens.append(np.c_[scene.camera.project(points), points[:, 2]])
    xs, ys, _ = np.concatenate(screens).T
    left, top = np.clip([xs.min(), ys.min()], 0, scene.size).astype(int)
    right, bottom = np.clip([xs.max() + 1, ys.max() + 1], 0, scene.size).astype(int)
    depth = np.full((bottom - top, right - left), np.inf, np.float32)
    drawn = np.zeros((3, *depth.shape, 3), np.float32)
    for surface, screen in zip(person.surfaces, screens, strict=True):
        # Light wraps a little past the edge of the shadow, as it does on skin.
        lit = ambient + 1.1 * (1 - ambient) * ((surface.normals @ lamp + 0.2) / 1.2).clip(0)
        shade = surface.tints * lit[..., None] * light
        values = np.stack([surface.texels, shade, surface.points], dtype=np.float32)
        draw_grid((screen - [left, top, 0]).reshape(surface.points.shape), values, depth, drawn)
    texels, colours, points = drawn
    if depth.size:
        colours *= sample(person.texture, cv2.merge(cv2.split(texels)[:2]))
    return np.s_[top:bottom, left:right], colours, points, np.isfinite(depth)


def _draw_person(
    image: np.ndarray,
    person: Person,
    scene: Scene,
    light: np.ndarray,
    lamp: np.ndarray,
    ambient: float,
) -> None:
    box, colours, points, is_covered = rasterized(person, scene, light, lamp, ambient)
    pose, region = scene.pose, image[box]
    if not region.size:
        return
    eyes = np.divmod(np.flatnonzero(is_near_an_eye(points)), region.shape[1])
    viewpoint, target = (np.array([np.zeros(3), scene.target]) - pose.translation) @ pose.rotation
    pixel_mm = pose.translation[2] / scene.camera.fx
    colours[eyes] = paint_eyes(
        person, colours[eyes], points[eyes], viewpoint, target, lamp, light, pixel_mm,
        scene.eyes_closed,
    )  # fmt: skip
    cv2.copyTo(cv2.convertScaleAbs(colours, alpha=255), is_covered.view(np.uint8), region)


@cache
def _noise_field(height: int, width: int, deviation: float) -> np.ndarray:
    tile = np.random.default_rng(0).normal(0, deviation, (_NOISE_TILE, _NOISE_TILE, 3))
    padding = [(0, height), (0, width), (0, 0)]
    return np.pad(tile.round().astype(np.int8), padding, mode="wrap")


def _noise(shape: tuple[int, ...], deviation: float, rng: np.random.Generator) -> np.ndarray:
    """A random window on one stored field: drawing afresh would cost more than the face does."""
    top, left = rng.integers(_NOISE_TILE, size=2)
    return _noise_field(*shape[:2], deviation)[top : top + shape[0], left : left + shape[1]]
