"""Rendered eyes that are closer to life than those of `gaze synth`, and far more varied.

The iris is a flat disc inside the ball, and the lids follow it by the gains that real lids have.
Lengths are mm in the head's axes, with y down.
"""

import numpy as np

from gazeprep.angles import to_angles
from gazeprep.synth.person import ramp

LEVEL_PITCH = np.radians(9)
"""The head pitch of a face that people would call level. The Surrey face's own axes look down."""
_BALL_RADIUS, _TEXELS = 12.0, 256
_IRISES = np.array([[0.1, 0.06, 0.04], [0.36, 0.21, 0.1], [0.38, 0.4, 0.27], [0.4, 0.5, 0.6]])
_PINK = np.array([1.05, 0.8, 0.8], np.float32)


def iris_colour(rng: np.random.Generator) -> np.ndarray:
    place = np.clip(rng.uniform(-1, 3.3), 0, 3)
    colour = [np.interp(place, range(4), channel) for channel in _IRISES.T]
    return (colour * rng.uniform(0.9, 1.1, 3) * rng.uniform(0.6, 1.25)).astype(np.float32)


def _line(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((distance / width) ** 2, 25))


def _mix(under: np.ndarray, over: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return under + cover[:, None] * (over - under)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


class Iris:
    """Its fibres, its pupil and its highlights, which all turn with it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.colour, self._pupil = iris_colour(rng), rng.uniform(0.2, 0.55)
        self._fibres = 1 + rng.uniform(0.03, 0.2) * rng.standard_normal(48, np.float32)
        self._ring, self._collar = rng.uniform(0.15, 0.7), rng.uniform(-0.4, 0.3)
        count = rng.choice([0, 1, 1, 1, 2, 3])
        self._glints = [
            (rng.normal([0, -0.12], 0.27), rng.uniform(0.07, 0.2, 2), rng.uniform(0.3, 1.3))
            for _ in range(count)
        ]
        if rng.random() < 0.3:  # A window or a screen.
            self._glints.append((rng.normal(0, 0.3, 2), rng.uniform(0.2, 0.5, 2), 0.25))

    def texture(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """A factor for its colour. Places are in units of its radius."""
        radius, turn = np.hypot(across, down), np.arctan2(down, across)
        fibres = np.interp(turn, np.linspace(-np.pi, np.pi, 48), self._fibres).astype(np.float32)
        rings = (1 - self._ring * ramp(radius - 0.88, 0.25)) * (
            1 + self._collar * _line(radius - self._pupil, 0.25)
        )
        return fibres * rings * (0.06 + 0.94 * ramp(radius - self._pupil, 0.1))

    def highlights(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        light = np.zeros_like(across)
        for (x, y), (width, height), strength in self._glints:
            light += strength * ramp(1 - np.hypot((across - x) / width, (down - y) / height), 0.7)
        return light * ramp(0.95 - np.hypot(across, down), 0.1)


class Eyes:
    """One person's pair."""

    def __init__(self, rng: np.random.Generator) -> None:
        normal, between = rng.normal, rng.uniform
        self._iris, self._iris_radius = Iris(rng), normal(5.9, 0.35)
        self._iris_depth = normal(10.7, 0.35)
        """From the centre of rotation to where the cornea makes the iris appear."""
        self._inner, self._outer = normal([17.7, 1.9], [1.2, 0.4]), normal([45.7, -1], [1.2, 1.1])
        across = (self._inner[0] + self._outer[0]) / 2 + normal(0, 0.45)
        self._centre = np.array([across, normal(-2.7, 0.6), normal(7.6, 0.7)], np.float32)
        self._kappa = np.radians(normal([0, 3], [1, 1.5]))
        self._upper, self._lower = np.clip(normal([3.15, 5.5], [0.95, 0.85]), [1, 2.5], 7)
        self._gains = between([7, 6, 2.5], [10, 8.5, 4.5])
        """mm for a sine of 1: the upper lid going down, that lid going up, and the lower lid."""
        self._arches = between([0.6, 0.6, 0.85, 0.6], [1.15, 1, 1.5, 1])
        self._fold, self._fold_depth = between(1.5, 6), between(0, 0.55) * (rng.random() < 0.8)
        self._bag, self._bag_depth = between(3.5, 8), between(0, 0.25)
        self._liner, self._liner_width = between(0.45, 0.95), 0.5 + rng.exponential(0.4)
        self._lash_length, self._lash_depth = between(1, 5), between(0.1, 0.85)
        self._lower_lashes, self._rim = between(0, 1) ** 2, between(-0.1, 0.35)
        self._lashes = (rng.random(_TEXELS // 3, np.float32) ** 2) * 1.6
        self._shadow, self._shadow_reach = between(0.15, 0.65), between(1.5, 4)
        self._make_up = 1 - between(0, 0.45) * between(0.6, 1.2, 3).astype(np.float32)
        self._sclera = between(0.6, 0.95) * (1 - between(0, [0, 0.14, 0.2])).astype(np.float32)
        self._roundness, self._caruncle = between(0.15, 0.6), between(0.06, 0.17)
        self._pores = between(0.01, 0.06) * rng.standard_normal((_TEXELS, _TEXELS), np.float32)

    def paint(
        self,
        skin: np.ndarray,
        points: np.ndarray,
        viewpoint: np.ndarray,
        target: np.ndarray,
        light: np.ndarray,
    ) -> np.ndarray:
        """New colours for (N, 3) `points`. `light` is (N, 3): what white would look like there."""
        side, y = np.abs(points[:, 0]), points[:, 1]
        pitch, yaw = to_angles(target).tolist()
        rise = np.sin(pitch + LEVEL_PITCH)
        along = (side - self._inner[0]) / (self._outer[0] - self._inner[0])
        height = self._inner[1] + along * (self._outer[1] - self._inner[1]) - y
        pupil = (self._inner[1] + self._outer[1]) / 2 - self._centre[1]
        pupil -= self._iris_depth * np.sin(LEVEL_PITCH)
        lift = self._gains[int(rise > 0)] * rise
        lower = self._lower - pupil - self._gains[2] * rise
        upper = max(pupil + self._upper + lift, 2.2 - lower)
        # The cornea pushes the lids' peaks along with it.
        lean = 1 + np.float32(0.5 * np.sin(yaw)) * np.sign(points[:, 0]) * (1 - 2 * along)
        top, bottom = (_arch(along, *each) for each in self._arches.reshape(2, 2).tolist())
        below_upper = np.float32(upper) * top * (1 + (lean - 1) * (1 - top)) - height
        above_lower = np.float32(lower) * bottom + height
        skin = self._lids(skin, along, below_upper, above_lower, float(lift) * top)
        cover = ramp(np.minimum(below_upper, above_lower), 0.5) * (np.abs(along - 0.5) < 0.5)
        seen = np.flatnonzero(cover)
        ball = self._ball(points[seen], viewpoint, target, along[seen], below_upper[seen])
        skin[seen] = _mix(skin[seen], ball * light[seen], cover[seen])
        return skin * self._upper_lashes(along, below_upper, float(rise))[:, None]

    def _strands(self, along: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Lashes fan outward."""
        places = (along - 0.05 * distance * (along - 0.25)) * 0.6 + 0.2
        return np.interp(places, np.linspace(0, 1, len(self._lashes)), self._lashes).astype("f4")

    def _lids(
        self,
        skin: np.ndarray,
        along: np.ndarray,
        below_upper: np.ndarray,
        above_lower: np.ndarray,
        lift: np.ndarray,
    ) -> np.ndarray:
        over, under = -below_upper, -above_lower
        between = ramp(0.56 - np.abs(along - 0.52), 0.2)
        rows = np.where(over > under, -over - 0.3 * lift, under) * 1.6 + _TEXELS / 2
        pores = self._pores[rows.astype(int) % _TEXELS, (along * 22).astype(int) % _TEXELS]
        fold = _line(over - np.maximum(self._fold - 0.6 * lift, 0.8), 0.75) * self._fold_depth
        bag = _line(under - self._bag, 1.3) * self._bag_depth
        lashes = self._lower_lashes * self._strands(along, under) * _line(under - 1.7, 1.1)
        liner = self._liner * ramp(self._liner_width - np.abs(over - 0.3), 0.7)
        dark = np.maximum(liner, fold + bag + (0.1 + 0.6 * along) * lashes)
        skin = skin * (1 + between * (pores - dark.clip(0, 0.95)))[:, None]
        skin = _mix(skin, skin * self._make_up, between * _line(over - 1, 4.5) * (over > under))
        rim = between * _line(under - 0.4, 0.55) * (under > over)
        return _mix(skin, skin * (_PINK + self._rim), rim)

    def _upper_lashes(self, along: np.ndarray, below_upper: np.ndarray, rise: float) -> np.ndarray:
        """They point up, and hang over the eye once it looks well down."""
        reach = self._lash_length * np.clip(0.7 + 2.5 * rise, -0.5, 1)
        out = -below_upper / (np.sign(reach) * max(abs(reach), 0.5))
        cover = ramp(out, 0.3) * (1 - out).clip(0) * ramp(0.5 - np.abs(along - 0.6), 0.25)
        return 1 - (self._lash_depth * cover * self._strands(along, np.abs(below_upper))).clip(0, 1)

    def _ball(
        self,
        points: np.ndarray,
        viewpoint: np.ndarray,
        target: np.ndarray,
        along: np.ndarray,
        below_upper: np.ndarray,
    ) -> np.ndarray:
        sign = np.sign(points[:, :1])
        centres = self._centre * np.c_[sign, np.ones((len(points), 2))]
        looks, rays = target - centres, points - viewpoint
        looks, rays = (v / np.sqrt(_dot(v, v))[:, None] for v in (looks, rays))
        looks[:, :2] += np.c_[self._kappa[1] * sign, np.full_like(sign, self._kappa[0])]
        offsets = points - centres - self._iris_depth * looks
        offsets -= (_dot(offsets, looks) / np.minimum(_dot(rays, looks), -0.2))[:, None] * rays
        radius = np.sqrt(_dot(offsets, offsets)) / self._iris_radius
        across, down = (offsets[:, :2] * (radius / np.hypot(*offsets[:, :2].T))[:, None]).T
        off_centre = np.hypot(*(points - centres)[:, :2].T) / (_BALL_RADIUS + 2)
        white = self._sclera * (1 - self._roundness * off_centre**2).clip(0.3)[:, None]
        white = _mix(white, white * _PINK, 0.5 * off_centre**2)
        white = _mix(white, 0.8 * white * _PINK**2, ramp(self._caruncle - along, 0.08))
        iris = self._iris.colour * self._iris.texture(across, down)[:, None]
        ball = _mix(iris, white, ramp(radius - 1, 0.13))
        ball *= 1 - self._shadow * (1 - below_upper / self._shadow_reach).clip(0, 1)[:, None]
        return ball + self._iris.highlights(across, down)[:, None]


def _arch(along: np.ndarray, inner: float, outer: float) -> np.ndarray:
    """0 at the corners and beyond them, and 1 at its peak."""
    peak, along = inner / (inner + outer), along.clip(0, 1)
    return (along / peak) ** inner * ((1 - along) / (1 - peak)) ** outer
