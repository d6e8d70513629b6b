"""Open eyes with the outlines of their lids, and pictures of everything else."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from gazeprep import Camera, StripFile
from gazeprep.faces.eye_state import EYE_DISTANCE
from gazeprep.faces.landmarkers.litert import Network
from gazeprep.geometry.normalization import eye_corners
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

WIDTH, HEIGHT = 128, 80
"""Of an eye's picture, which has twice the network's resolution and the eye in its middle."""
MIDDLE = np.array([WIDTH - 1, HEIGHT - 1]) / 2
_PHOTOS = ("brick", "camera", "coffee", "grass", "gravel", "page", "rocket", "text", "coins")


@dataclass(frozen=True, eq=False)
class Eye:
    """An eye on the image's left, or the mirror image of one on the right."""

    grey: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    """For each column, the row of that lid's edge. The two are equal beyond the corners."""
    gaze: np.ndarray
    iris: np.ndarray | None
    """The column and row of a real iris."""


def real_eyes(file: StripFile, subjects: list[str], outliner: Network) -> Iterator[Eye]:
    for strip, labels in zip(file.pixels(subjects), file.labels(subjects), strict=True):
        for expected, step, gaze in sides(eye_corners(labels[2:]), labels[:2]):
            lids, iris = outlined(strip, expected, step, outliner)
            centre = lids[[0, 8]].mean(0)
            if np.linalg.norm(centre - expected) < 12 * step[1]:  # Else it has lost the eye.
                x, y = ((lids - centre) / step + MIDDLE).T
                upper, lower = (
                    np.interp(np.arange(WIDTH), x[order], y[order])
                    for order in ([0, *range(9, 16), 8], list(range(9)))
                )
                picture = _cut(strip, centre, step, (WIDTH, HEIGHT))
                yield _eye(picture, upper, lower, gaze, (iris[0] - centre) / step + MIDDLE)


def outlined(
    strip: np.ndarray, centre: np.ndarray, step: np.ndarray, outliner: Network
) -> tuple[np.ndarray, np.ndarray]:
    """Sixteen points round the lids of one of `sides`, and the iris's centre with four round it."""
    for _ in range(2):  # The second look is centred by the first.
        outputs = outliner(_cut(strip, centre, 2 * step, (64, 64)))
        lids, iris = (centre + (o.reshape(-1, 3)[:16, :2] - 32) * 2 * step for o in outputs)
        centre = lids[[0, 8]].mean(0)
    return lids, iris


def rendered_eyes(people: int, rng: np.random.Generator) -> Iterator[Eye]:
    """They have the gazes, head poses and wide eyes that the real people lack."""
    for _ in range(people):
        person = replace(
            Person.random(rng),
            lid_opening=rng.uniform(0.7, 1.7),
            iris_radius=rng.uniform(4.6, 6.8),
            iris_colour=np.full(3, rng.choice([rng.uniform(0.02, 0.2), rng.uniform(0.2, 0.6)])),
        )
        # Two pictures that differ only between the lids give their outlines.
        dark, bright = (replace(person, iris_radius=99, iris_colour=np.full(3, v)) for v in (0, 9))
        for index in range(16):
            head = np.radians(rng.uniform([-35, -45], [35, 45]))
            gaze = 0.75 * head + np.radians(rng.uniform([-28, -42], [28, 42]))
            scene = Scene.strip(np.r_[gaze, head], (DAYLIGHT, DIM_ROOM)[index % 2], index)
            scene = replace(scene, camera=replace(scene.camera, cy=48), size=(256, 96))
            picture, opening = render(person, scene), render(bright, scene)
            opening = cv2.absdiff(opening, render(dark, scene))[..., 1]
            # The pupil is black in both.
            opening = cv2.morphologyEx(opening, cv2.MORPH_CLOSE, np.ones((1, 15), np.uint8))
            for centre, step, own in sides(eye_corners(head) + np.array([0, 16]), gaze):
                inside = _cut(opening, centre, step, (WIDTH, HEIGHT)) > 40
                inside[:, : WIDTH // 2 - 45] = inside[:, WIDTH // 2 + 45 :] = False
                if len(columns := np.flatnonzero(inside.any(0))) > 24:
                    edges = inside.argmax(0) - 0.5, HEIGHT - 0.5 - inside[::-1].argmax(0)
                    ends = [columns[0] - 3, *columns, columns[-1] + 3]
                    corners = np.mean(edges, 0)[columns[[0, -1]]]
                    upper, lower = (
                        np.interp(np.arange(WIDTH), ends, [corners[0], *edge[columns], corners[1]])
                        for edge in edges
                    )
                    yield _eye(
                        _cut(picture, centre, step, (WIDTH, HEIGHT)), upper, lower, own, None
                    )


def sides(corners: np.ndarray, gaze: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Each eye's centre, the step from pixel to pixel of its picture, and the gaze in that."""
    centres = corners.reshape(2, 2, 2).mean(1)
    scale = np.linalg.norm(centres[1] - centres[0]) / (2 * EYE_DISTANCE)
    for centre, side in zip(centres, (1, -1), strict=True):
        yield centre, np.array([side * scale, scale]), gaze * [1, side]


def _eye(
    picture: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    gaze: np.ndarray,
    iris: np.ndarray | None,
) -> Eye:
    upper, lower = cv2.blur(np.array([upper, lower]), (5, 1))
    return Eye(
        cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), np.minimum(upper, lower), lower, gaze, iris
    )


def _cut(image: np.ndarray, centre: np.ndarray, step: np.ndarray, size: tuple) -> np.ndarray:
    matrix = np.c_[np.diag(step), centre - step * (np.array(size) - 1) / 2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def scenery(people: int, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Grey pictures, each with the places of any eyes in it: whole rendered heads, and objects."""
    pictures = []
    for name in _PHOTOS:
        photo = getattr(skimage.data, name)()
        grey = photo if photo.ndim == 2 else cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
        pictures += [(grey, np.zeros((0, 2)))] * (people // 20)
    for index in range(people):
        head = np.radians(rng.uniform(-25, 25, 2))
        scene = Scene.strip(np.r_[0, 0, head], DAYLIGHT, index)
        whole = replace(scene, camera=Camera(1200, 1200, 200, 170), size=(400, 440))
        eyes = whole.camera.project(scene.pose.apply(np.array([[-32.6, 0, 0], [32.6, 0, 0]])))
        pictures.append((cv2.cvtColor(render(Person.random(rng), whole), cv2.COLOR_RGB2GRAY), eyes))
    return pictures


def load_outliner(path: Path) -> Network:
    """Google's iris_landmark.tflite, whose first 16 points go round the lids."""
    return Network(path, low=0)
