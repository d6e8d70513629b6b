"""A made-up person: a textured head through the 13 Surrey points, on a neck and shoulders.

Everything is in mm in the head's axes: x to image right, y down, z into the head.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator

from ..geometry.head_pose import FACE_POINTS

EYEBALL_CENTRE = np.array([32.2, -0.6, 7.2])
"""Of the eye on the image's right. The other is its mirror image."""
EYEBALL_RADIUS = 12.5
SKULL_CENTRE_DEPTH = 72
TEXELS = (385, 481)
TEXELS_PER_VERTEX = 4

_SKINS = np.array([[0.93, 0.76, 0.66], [0.83, 0.62, 0.48], [0.63, 0.43, 0.31], [0.38, 0.25, 0.18]])
_HAIRS = np.array([[0.06, 0.05, 0.05], [0.2, 0.13, 0.08], [0.38, 0.25, 0.13], [0.6, 0.48, 0.3]])
_IRISES = np.array([[0.14, 0.08, 0.05], [0.36, 0.21, 0.09], [0.3, 0.4, 0.22], [0.25, 0.42, 0.62]])


@dataclass(frozen=True, eq=False)
class Surface:
    """A grid of vertices. Each array is (rows, columns, ...)."""

    points: np.ndarray
    normals: np.ndarray
    tints: np.ndarray
    texels: np.ndarray
    """(column, row, 0) in the person's texture."""

    @classmethod
    def through(cls, points: np.ndarray, tints: np.ndarray, texels: np.ndarray) -> Surface:
        normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9
        arrays = (points, normals, tints, texels)
        return cls(*(np.broadcast_to(a, points.shape).astype(np.float32, "C") for a in arrays))


@dataclass(frozen=True, eq=False)
class Person:
    surfaces: list[Surface]
    texture: np.ndarray
    iris_colour: np.ndarray
    iris_radius: float
    lid_opening: float
    """1 is average."""
    lash_darkness: float
    eye_offset: tuple[float, float] = (0, 0)
    """Radians of pitch and yaw from where the eyes seem to point to where they look."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Person:
        skin, hair, iris = (_blend(palette, rng) for palette in (_SKINS, _HAIRS, _IRISES))
        build = _Build(*rng.uniform(-1, 1, 7).tolist())
        points, around = _head_shape(build)
        texture = _paint(points, around, build, skin, hair, rng)
        texture[0, 0] = 1  # Untextured surfaces point here.
        step = TEXELS_PER_VERTEX
        texels = np.indices((1, *TEXELS))[::-1, 0, ::step, ::step].transpose(1, 2, 0)
        head = Surface.through(points[::step, ::step], np.ones(3), texels)
        return cls(
            [head, *_body(build, skin, rng.uniform(0.05, 0.8, 3))],
            texture,
            iris,
            iris_radius=rng.uniform(5.5, 6.2),
            lid_opening=rng.uniform(0.85, 1.15),
            lash_darkness=rng.uniform(0.6, 0.9),
        )


@dataclass(frozen=True)
class _Build:
    """Departures from the average face, each from -1 to 1."""

    width: float
    jaw: float
    chin: float
    brow: float
    cheek: float
    mouth: float
    lips: float

    @property
    def mouth_y(self) -> float:
        return 70 + 1.5 * self.mouth


def _blend(palette: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    place = rng.uniform(0, len(palette) - 1)
    colour = [np.interp(place, np.arange(len(palette)), channel) for channel in palette.T]
    return (colour * rng.uniform(0.96, 1.04, 3)).astype(np.float32)


def _curve(at: np.ndarray, knots: dict[float, float]) -> np.ndarray:
    positions = list(knots)
    curve = PchipInterpolator(positions, list(knots.values()))
    return curve(np.clip(at, positions[0], positions[-1])).astype(np.float32)


def _bump(distance: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    # The cap keeps the result out of the denormal range, where arithmetic is slow.
    return np.exp(-np.minimum((distance / width) ** 2, 25))


def ramp(distance: np.ndarray, softness: float) -> np.ndarray:
    """0 well below zero, 1 well above."""
    return np.clip(distance / softness + 0.5, 0, 1)


def _head_shape(build: _Build) -> tuple[np.ndarray, np.ndarray]:
    """Points on a stack of rounded rings, and each column's angle around the head."""
    rows, columns = TEXELS
    chin_y, mouth_y = 116 + 4 * build.chin, build.mouth_y
    y = np.linspace(-108, chin_y, rows, dtype=np.float32)[:, None]
    even = np.linspace(-1, 1, columns, dtype=np.float32)
    around = 1.45 * even + 1.2 * even**5  # Finer at the front.
    jaw = 4 * build.jaw
    outline = {-108: 2, -104: 24, -92: 47, -70: 66, -40: 74, 0: 73, 30: 70, 60: 63 + jaw}
    outline |= {85: 52 + jaw, chin_y - 12: 35 + jaw, chin_y - 3: 21, chin_y: 4}  # type: ignore[dict-item]
    half_width = _curve(y, outline) * (1 + 0.04 * build.width)  # type: ignore[arg-type]
    profile = _curve(
        y,
        {-108: 68, -102: 40, -85: 12, -60: -7, -38: -14, -22: -17, -6: -13, 15: -11, 45: -13}
        | {mouth_y: -15, mouth_y + 18: -10, chin_y - 15: -11, chin_y - 4: -3, chin_y: 14},
    )
    ring_centre = _curve(y, {-108: SKULL_CENTRE_DEPTH, 55: SKULL_CENTRE_DEPTH, chin_y: 22})
    x = half_width * np.sin(around)
    forward = np.sign(np.cos(around)) * np.abs(np.cos(around)) ** 0.82
    z = ring_centre - (ring_centre - profile) * forward
    front = ramp(1.4 - np.abs(around), 0.3)
    z = z + front * _features(np.abs(x), y, build)
    eye_x, eye_y, eye_z = EYEBALL_CENTRE.tolist()
    off_eye = (np.abs(x) - eye_x) ** 2 / 1.35 + (y - eye_y) ** 2
    lids = eye_z - (EYEBALL_RADIUS + 0.9) + off_eye / 19
    z = z - front * 1.5 * np.logaddexp(0, np.maximum((z - lids) / 1.5, -25))
    points = np.stack([x, np.broadcast_to(y, x.shape), z], -1)
    _pull_through_face_points(points, front)
    return points, around


def _features(side: np.ndarray, y: np.ndarray, build: _Build) -> np.ndarray:
    """Depth added by the nose, sockets, brows, cheeks and lips, at `side` mm from the midline."""
    ridge = _curve(y, {-20: 0, -7.6: 2.5, 8.6: 10.5, 23.4: 20, 35: 24.5, 43: 20, 50.3: 6, 55: 0})
    ridge_width = _curve(y, {-10: 8, 10: 8.5, 25: 10.5, 36: 12, 50: 11})
    below_mouth = y - build.mouth_y
    return (
        -ridge * _bump(side, ridge_width)
        - 8 * _bump(side - 13, 5.5) * _bump(y - 40, 7)
        + 8.5 * _bump(side - 27, 15) * _bump(y + 1, 12)
        - (2 + 1.5 * build.brow) * _bump(side - 32, 20) * _bump(y + 20, 7)
        - (3 + 2 * build.cheek) * _bump(side - 42, 17) * _bump(y - 30, 17)
        - _bump(side, 18) * (4 * _bump(below_mouth + 5, 4.5) + 4 * _bump(below_mouth - 6, 4.5))
        + 4 * _bump(side - 28, 8) * _bump(below_mouth, 8)
    )


def _pull_through_face_points(points: np.ndarray, front: np.ndarray) -> None:
    """Bend the surface, by Gaussian interpolation, so that the true pose is exactly defined."""
    reach = 7
    x, y, z = np.moveaxis(points, -1, 0)
    rows = [np.abs(y[:, 0] - py).argmin() for _, py, _ in FACE_POINTS]
    facing = front == 1
    misses = [
        pz - np.interp(px, x[row, facing], z[row, facing])
        for row, (px, _, pz) in zip(rows, FACE_POINTS, strict=True)
    ]
    apart = np.linalg.norm(FACE_POINTS[:, None, :2] - FACE_POINTS[:, :2], axis=-1)
    weights = np.linalg.solve(_bump(apart, reach), misses)
    for (px, py, _), weight in zip(FACE_POINTS.tolist(), weights.tolist(), strict=True):
        band = np.abs(y[:, 0] - py) < 3 * reach
        z[band] += weight * front * _bump(x[band] - px, reach) * _bump(y[band, :1] - py, reach)


def _paint(
    points: np.ndarray,
    around: np.ndarray,
    build: _Build,
    skin: np.ndarray,
    hair: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    side = np.where(np.abs(around) < 1.4, np.abs(points[..., 0]), np.float32(99))
    y = points[:, :1, 1]

    def noise(rows: int, columns: int) -> np.ndarray:
        return cv2.resize(rng.standard_normal((rows, columns), np.float32), TEXELS[::-1])

    def coat(colour: np.ndarray, cover: np.ndarray) -> None:
        band = np.flatnonzero(cover.max(1) > 0.004)
        texture[band] += cover[band, :, None].clip(0, 1) * (colour - texture[band])

    below_mouth = y - build.mouth_y
    creases = (
        0.16 * _bump(side - 22, 10) * _bump(y + 2, 9)
        + rng.uniform(0.03, 0.14)
        * _bump(side - 31, 11)
        * _bump(y - 11 + (side - 32) ** 2 / 45, 2.5)
        + 0.25 * _bump(np.hypot(side - 11.5, (y - 41) * 0.95) - 6.5, 1.3) * ramp(side - 12, 5)
        + 0.75 * _bump(side - 8, 4.2) * _bump(y - 45.3 + (side - 8) / 6, 2)
        + 0.15 * _bump(side, 13) * _bump(y - 50.5 + side**2 / 45, 2.5)
        + rng.uniform(0.02, 0.12) * _bump(side - 19 - (y - 44) * 0.6, 2.5) * _bump(y - 56, 13)
        + 0.15 * _bump(side, 16) * _bump(below_mouth - 15, 3.5)
    )
    texture = skin * (1 - creases + 0.02 * noise(24, 30) + 0.012 * noise(150, 190))[..., None]
    red = skin * np.array([0.9, 0.58, 0.62], np.float32)
    coat(red, rng.uniform(0, 0.35) * _bump(side - 42, 16) * _bump(y - 33, 16))

    along_lips = np.clip(1 - (side / (26.5 + 2 * build.mouth)) ** 2, 0, 1)
    fullness = (1 + 0.2 * build.lips) * along_lips**0.8
    upper_lip = 7 * fullness - 1.3 * _bump(side, 3.5)
    lips = ramp(np.minimum(below_mouth + upper_lip, 9 * fullness - below_mouth) - 0.5, 1.6)
    coat(red, rng.uniform(0.6, 1) * lips)
    coat(red * 0.2, 0.9 * _bump(below_mouth, 0.9) * ramp(along_lips - 0.04, 0.08))

    strands = noise(14, 330)
    brow_y = rng.uniform(-21, -17.5) + ((side - 37) / 22) ** 2 * rng.uniform(2.5, 5.5)
    thickness = rng.uniform(2.3, 4) * np.clip((60 - side) / 22, 0, 1) ** 0.6
    brows = ramp(thickness - np.abs(y - brow_y) - 0.5, 2.5) * ramp(22.5 - np.abs(side - 34.5), 7)
    coat(hair * 0.8, brows * (rng.uniform(0.65, 0.9) + 0.12 * noise(90, 330)))

    forehead = rng.uniform(-76, -60)
    hairline = _curve(np.abs(around), {0: forehead, 0.7: forehead + 5, 1.15: -28, 1.5: -6, 2: 50})
    coat(hair, ramp(hairline - y + 1.2 * strands, 5))
    texture *= (1 + 0.16 * strands * ramp(hairline - y, 5))[..., None]
    return texture


def _body(build: _Build, skin: np.ndarray, shirt: np.ndarray) -> list[Surface]:
    white = np.zeros(3)
    around = np.linspace(-2.4, 2.4, 33)
    y = np.linspace(50, 200, 31)[:, None]
    wide = _curve(y, {50: 50, 115: 48, 138: 56, 160: 112, 175: 160, 200: 180})
    deep = _curve(y, {50: 50, 135: 50, 200: 85})
    trunk = np.broadcast_arrays(wide * np.sin(around), y, 88 - deep * np.cos(around))
    shadowed = skin * _curve(y, {100: 0.5, 145: 0.92})[..., None]
    collar = ramp(y - 142 - 20 * np.cos(around).clip(0) ** 2, 6)[..., None]
    surfaces = [Surface.through(np.stack(trunk, -1), shadowed + collar * (shirt - shadowed), white)]

    up, outward = np.meshgrid(
        np.linspace(-1.55, 1.55, 13), np.linspace(-1.55, 1.55, 9), indexing="ij"
    )
    across = np.cos(up) * np.sin(outward)
    hollow = (1 - 0.4 * (np.cos(up) * np.cos(outward)) ** 2)[..., None]
    for sign in (-1, 1):
        x = sign * (75 + 3 * build.width - 3 * np.sin(up)) + 8 * across
        z = 80 + sign * 11 * across - 3 * np.cos(up) * np.cos(outward)
        ear = np.stack([x, 19 + 29 * np.sin(up), z], -1)
        surfaces.append(Surface.through(ear, skin * [0.95, 0.85, 0.85] * hollow, white))
    return surfaces
