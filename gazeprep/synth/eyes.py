"""Ray-cast eyeballs, and lids that follow them."""

import cv2
import numpy as np

from ..angles import to_angles, to_direction
from .person import EYEBALL_CENTRE, EYEBALL_RADIUS, Person, ramp

INNER_CORNER = (19.1, 1.5)
OUTER_CORNER = (46.2, -1.5)
_SCLERA = np.array([0.9, 0.87, 0.84])
_CARUNCLE = np.array([0.75, 0.45, 0.43])


def is_near_an_eye(points: np.ndarray) -> np.ndarray:
    left = cv2.inRange(points, (-48, -15, -20), (-17, 9, 20))
    return cv2.bitwise_or(left, cv2.inRange(points, (17, -15, -20), (48, 9, 20)))


def paint_eyes(
    person: Person,
    skin: np.ndarray,
    points: np.ndarray,
    viewpoint: np.ndarray,
    target: np.ndarray,
    lamp: np.ndarray,
    light: np.ndarray,
    pixel_mm: float,
    closed: bool,
) -> np.ndarray:
    """New colours for (N, 3) `points` on the face, whose shaded colours are `skin`.

    The camera at `viewpoint`, the gaze `target` and the direction to the `lamp` are in the head's
    axes. `light` is the colour that a white surface takes on.
    """
    if any(person.eye_offset):
        target = np.linalg.norm(target) * to_direction(to_angles(target) - person.eye_offset)
    centres = np.tile(EYEBALL_CENTRE, (len(points), 1))
    centres[:, 0] *= np.sign(points[:, 0])
    looks, rays = _unit(target - centres), _unit(points - viewpoint)
    offsets = points - centres
    nearest = offsets - _dot(offsets, rays)[:, None] * rays
    inside = np.sqrt(np.maximum(EYEBALL_RADIUS**2 - _dot(nearest, nearest), 0))
    normals = _unit(nearest - inside[:, None] * rays)

    along = (np.abs(points[:, 0]) - INNER_CORNER[0]) / (OUTER_CORNER[0] - INNER_CORNER[0])
    height = INNER_CORNER[1] + along * (OUTER_CORNER[1] - INNER_CORNER[1]) - points[:, 1]
    arch = 4 * along * (1 - along)
    arch = np.sign(arch) * np.abs(arch) ** 0.8
    pitch = to_angles(target)[0]
    lower = float(np.clip(4.4 * person.lid_opening - 4 * pitch, 1.8, 7))
    upper = 0.1 - lower if closed else float(np.clip(5.8 * person.lid_opening + 6 * pitch, 2, 9))
    below_upper, above_lower = upper * arch - height, lower * arch + height

    from_pupil = EYEBALL_RADIUS * np.linalg.norm(normals - looks, axis=1)
    limbus = ramp(from_pupil - person.iris_radius + 1, 1.2)
    iris = person.iris_colour * ((1.15 - 0.6 * limbus) * ramp(from_pupil - 2.1, pixel_mm))[:, None]
    ball = _mix(iris, _SCLERA, ramp(from_pupil - person.iris_radius, 1.3 * pixel_mm))
    ball = _mix(ball, _CARUNCLE, ramp(0.09 - along, 0.1))
    lid_shadow = 0.55 + 0.45 * np.clip(below_upper / 2.8, 0, 1)
    ball *= light * (lid_shadow * (0.68 - 0.32 * normals[:, 2]))[:, None]
    from_glint = EYEBALL_RADIUS * np.linalg.norm(normals - _unit(0.4 * lamp - rays + looks), axis=1)
    ball += 0.6 * light * ramp(0.6 - from_glint, 1.5 * pixel_mm)[:, None]

    between_corners = ramp(arch + 0.1, 0.25)
    fold = np.exp(-(((height - (0.4 * upper + 4.5) * arch - 2) / 0.9) ** 2))
    lashes = person.lash_darkness * ramp(0.9 - np.abs(below_upper + 0.5), 1.2 * pixel_mm + 0.4)
    rim = 0.3 * ramp(0.6 - np.abs(above_lower + 0.5), pixel_mm + 0.6)
    skin = skin * (1 - between_corners * np.maximum(np.maximum(lashes, rim), 0.22 * fold))[:, None]
    return _mix(skin, ball, ramp(np.minimum(below_upper, above_lower), pixel_mm) * (not closed))


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors))[:, None]


def _mix(under: np.ndarray, over: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return under + cover[:, None] * (over - under)
