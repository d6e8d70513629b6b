"""Rendered people, who have the gazes, head poses and colours that the real ones lack."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from gazeprep.angles import to_direction
from gazeprep.geometry.camera import STRIP
from gazeprep.synth.person import Person, ramp
from gazeprep.synth.render import rasterized
from gazeprep.synth.scene import DAYLIGHT, Scene

from .eyes import LEVEL_PITCH, Eyes
from .looks import Look, blotches

Strips = tuple[np.ndarray, np.ndarray]
"""Pixels and labels."""
_MOST = np.radians(37)
_IN_HEAD = np.radians([[-42, -45], [34, 45]])
"""How far eyes turn in a level head."""
_SHAPE = STRIP.height, STRIP.width, 3


def head_maps(
    person: Person, head: np.ndarray, lamp: np.ndarray, ambient: float
) -> tuple[Scene, np.ndarray, np.ndarray]:
    """A strip's colours and places. The background has the colour NaN and a place off the face."""
    scene = Scene.strip(np.r_[0, 0, head], DAYLIGHT, 0)
    lamp = lamp / np.linalg.norm(lamp) @ scene.pose.rotation
    bare = replace(person, surfaces=person.surfaces[:1])
    box, colours, points, is_covered = rasterized(bare, scene, np.ones(3), lamp, ambient)
    maps = np.full(_SHAPE, np.nan, np.float32), np.full(_SHAPE, 99, np.float32)
    for whole, part in zip(maps, (colours, points), strict=True):
        whole[box][is_covered] = part[is_covered]
    return scene, *maps


def random_head(rng: np.random.Generator) -> np.ndarray:
    return rng.triangular(-1.35 * _MOST, [LEVEL_PITCH / 2, 0], 1.35 * _MOST).clip(-_MOST, _MOST)


def random_gaze(head: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A third of them are near the camera, where most uses are."""
    low, high = (head - [LEVEL_PITCH, 0] + _IN_HEAD).clip(-_MOST, _MOST)
    near = rng.normal(0, 0.12, 2).clip(low, high)
    return near if rng.random() < 1 / 3 else rng.uniform(low, high)


class _Glasses:
    """Frames and reflections, in a plane before the face."""

    def __init__(self, rng: np.random.Generator) -> None:
        between = rng.uniform
        self._depth, self._centre = between(-22, -15), between([31, -3], [35, 6])
        self._radii, self._squareness = between([22, 13], [27, 21]), between(2, 5)
        self._rim, self._colour = between(0.4, 1.9), between(0, 0.8) ** 2 * between(0.6, 1.2, 3)
        self._spot, self._spot_radii = rng.normal([32, -2], [10, 6]), between(1, [9, 5])
        self._shine = between(0, 0.8) * (rng.random() < 0.6) * between(0.5, 1, 3)

    def over(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """What share of the face shows at each pixel, and what light is added."""
        pose, camera = scene.pose, scene.camera
        rows, columns = np.indices(_SHAPE[:2], np.float32)
        rays = np.dstack([columns - camera.cx, rows - camera.cy, np.full_like(rows, camera.fx)])
        rays, start = rays @ pose.rotation, -pose.translation @ pose.rotation
        places = (start + rays * (self._depth - start[2]) / rays[..., 2:])[..., :2]
        folded = np.dstack([np.abs(places[..., 0]), places[..., 1]])
        out = np.linalg.norm((folded - self._centre) / self._radii, self._squareness, 2) - 1
        out *= self._radii.mean()
        bridge = np.where((out > 0) & (folded[..., 0] < 20), np.abs(folded[..., 1] + 4), 9)
        frame = ramp(self._rim - np.minimum(np.abs(out), bridge), 0.6)[..., None]
        spot = np.dstack([places[..., 0] % 65, places[..., 1]]) - self._spot
        shine = ramp(1 - np.linalg.norm(spot / self._spot_radii, 4, 2), 0.4) * (out < 0)
        return 1 - frame, frame * self._colour + shine[..., None] * self._shine


def sitting(person: Person, count: int, turns_head: bool, rng: np.random.Generator) -> Strips:
    """New eyes in that head, under one light. Only the gaze varies, unless `turns_head`."""
    eyes, look, head = Eyes(rng), Look(rng), random_head(rng)
    glasses = _Glasses(rng) if rng.random() < 0.2 else None
    lamp, ambient = np.r_[rng.uniform([-1.3, -1.5], [1.3, 0.5]), -1], rng.uniform(0.2, 0.8)
    mottle = 1 + rng.uniform(0, 0.09) * blotches(rng, 6, 20) + 0.02 * blotches(rng, 30, 100)
    wall, reach, strips, labels = rng.uniform(0, 0.8), rng.uniform(400, 2000), [], []
    for index in range(count):
        if turns_head or not index:
            head = (head + random_head(rng) * 0.6).clip(-_MOST, _MOST) if index else head
            scene, skin, points = head_maps(person, head, lamp, ambient)
            skin = np.nan_to_num(skin * mottle[..., None], nan=wall)
            near = (np.abs(np.abs(points[..., 0]) - 32) < 20) & (points[..., 2] < 25)
            shade = skin.mean(2) / person.texture[150:200, 200:280].mean()
            light = cv2.GaussianBlur(shade, (0, 0), 6)[near, None]
            shown, added = glasses.over(scene) if glasses else (1, 0)
        gaze, pose = random_gaze(head, rng), scene.pose
        target = np.array([0, 0, STRIP.distance]) + reach * to_direction(gaze)
        viewpoint, target = (np.array([np.zeros(3), target]) - pose.translation) @ pose.rotation
        colours = skin.copy()
        colours[near] = eyes.paint(skin[near], points[near], viewpoint, target, light)
        strips.append(look((colours * shown + added).astype(np.float32), rng))
        labels.append(np.r_[gaze, head])
    return np.array(strips), np.array(labels, np.float32)


def sittings(count: int, size: int, turning: float, rng: np.random.Generator) -> Iterator[Strips]:
    """`turning` is the share of them in which the head turns. Heads are slow to make."""
    for index in range(count):
        if index % 25 == 0:
            person = Person.random(rng)
        yield sitting(person, size, rng.random() < turning, rng)
