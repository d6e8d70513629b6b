"""Columbia's grey strips: lined up, coloured, and seen from other heights."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from cudaghr.inference.photos.warp_field import eye_mask
from gazeprep import StripFile
from gazeprep.angles import to_angles, to_direction
from gazeprep.faces.landmarkers.litert import Network
from gazeprep.geometry.normalization import eye_corners
from gazeprep.synth.person import Person, ramp
from gazeprep.synth.scene import DAYLIGHT, Scene

from ..eye_state.sources import outlined, sides
from .eyes import Iris
from .looks import SIZE, Look, blotches
from .rendered import Strips, head_maps

HEAD_PITCH = np.radians(13)
"""The dataset gives none. Our landmarks read 11 and 15 degrees on two of its whole photos."""
_DEEPEST = 12
"""mm. Real temples are not where the model's are, so what lies deeper moves as a flat wall."""
_IRIS_DEPTH = -3.5
"""mm. The head's surface bulges over each eye as the lids do, and the iris lies behind that."""


@dataclass(frozen=True, eq=False)
class Outlined:
    grey: np.ndarray
    labels: np.ndarray
    lids: np.ndarray
    """(2, 16, 2): points round each eye's opening."""
    irises: np.ndarray
    """(2, 3): each one's column, row and radius."""


def sittings(file: StripFile, subject: str, outliner: Network) -> Iterator[list[Outlined]]:
    """A person's strips for each head pose, moved so that all but the eyes stands still."""
    pixels, labels = file.pixels(subject), file.labels(subject)
    labels[:, 2] = HEAD_PITCH
    for yaw in np.unique(labels[:, 3]):
        rows = np.flatnonzero(labels[:, 3] == yaw)
        head, first = labels[rows[0], 2:], rows[np.abs(labels[rows, :2]).sum(1).argmin()]
        still = (eye_mask(head) < 0.5).astype(np.uint8)
        strips = []
        for row in rows:
            with suppress(cv2.error):  # A few crops are too far off to line up.
                strip = _lined_up(pixels[row], pixels[first], still)
                strips.append(outline(strip, labels[row], outliner))
        yield strips


def _lined_up(strip: np.ndarray, like: np.ndarray, still: np.ndarray) -> np.ndarray:
    move, stop = np.eye(2, 3, dtype=np.float32), (cv2.TERM_CRITERIA_COUNT, 6, 0)
    greys = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (like, strip))
    cv2.findTransformECC(*greys, move, cv2.MOTION_AFFINE, stop, still, 5)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(strip, move, SIZE, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def outline(strip: np.ndarray, labels: np.ndarray, outliner: Network) -> Outlined:
    eyes = sides(eye_corners(labels[2:]), labels[:2])
    lids, irises = zip(*(outlined(strip, at, step, outliner) for at, step, _ in eyes), strict=True)
    discs = [[*iris[0], np.linalg.norm(iris[1:] - iris[0], axis=1).mean()] for iris in irises]
    return Outlined(strip[..., 0], labels, np.array(lids), np.array(discs, np.float32))


class Colouring:
    """Colours for skin and sclera, and a lighter iris with highlights, which Columbia lacks."""

    def __init__(self, rng: np.random.Generator) -> None:
        warmth = rng.uniform(0.5, 1.4) * np.array([0.26, -0.08, -0.26]) + rng.normal(0, 0.025, 3)
        flush = 0.025 * blotches(rng, 5, 18)[..., None] * [2, -1, 0]
        self._skin = (1 + warmth + flush).astype(np.float32)
        self._sclera = (rng.uniform(1, 1.5) * (1 + rng.uniform(0, 0.5) * warmth)).astype("f4")
        self._iris, self._paint, self._gamma = Iris(rng), rng.random(), rng.uniform(0.6, 1)
        self._look = Look(rng)

    def __call__(self, strip: Outlined, rng: np.random.Generator) -> np.ndarray:
        grey = ((strip.grey[..., None] / np.float32(255)) ** self._gamma).astype(np.float32)
        colours = grey * self._skin
        for lids, (x, y, radius) in zip(strip.lids, strip.irises, strict=True):
            opening = np.zeros(grey.shape[:2], np.uint8)
            cv2.fillPoly(opening, [np.round(16 * lids).astype(int)], 255, cv2.LINE_AA, 4)
            opening = cv2.GaussianBlur(opening, (0, 0), 1)
            rows, columns = at = opening.nonzero()
            across, down = ((columns - x) / radius).astype("f4"), ((rows - y) / radius).astype("f4")
            cover, out = (opening[at][:, None] / np.float32(255)) ** 2, np.hypot(across, down)
            level = 1.4 * np.median(grey[:, max(0, int(x) - 25) :][:, :50])
            painted = level * self._iris.colour * self._iris.texture(across, down)[:, None]
            iris = grey[at] * self._iris.colour / self._iris.colour.mean()
            iris += self._paint * ramp(0.88 - out, 0.3)[:, None] * cover * (painted - iris).clip(0)
            ball = iris + ramp(out - 1, 0.2)[:, None] * (grey[at] * self._sclera - iris)
            ball += self._iris.highlights(across, down)[:, None]
            colours[at] += cover * (ball - colours[at])
        return self._look(colours, rng)


def coloured(sitting: list[Outlined], rng: np.random.Generator) -> Strips:
    colouring = Colouring(rng)
    return np.array([colouring(s, rng) for s in sitting]), np.array([s.labels for s in sitting])


def turned(strip: np.ndarray, labels: np.ndarray, pitch_degrees: int) -> Strips:
    """The strip as a camera at another height sees it, which changes both of its pitches."""
    places, turn = _turn(round(np.degrees(labels[3])), pitch_degrees)
    moved = cv2.remap(strip, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    gaze = to_angles(turn @ to_direction(labels[:2]))
    return moved, np.r_[gaze, np.radians(pitch_degrees), labels[3]].astype(np.float32)


@cache
def _any_head() -> Person:
    return Person.random(np.random.default_rng(0))


@lru_cache(400)
def _turn(yaw_degrees: int, pitch_degrees: int) -> tuple[np.ndarray, np.ndarray]:
    """Each new pixel's place in the old strip, and the rotation from the old view to the new."""
    head = np.radians([pitch_degrees, yaw_degrees])
    new, _, points = head_maps(_any_head(), head, np.ones(3), 1)
    old = Scene.strip(np.r_[0, 0, HEAD_PITCH, head[1]], DAYLIGHT, 0)
    x, y, z = np.moveaxis(points, 2, 0)
    at_iris = np.exp(-np.minimum(((np.abs(x) - 32) / 14) ** 4 + ((y + 1) / 5) ** 2, 25))
    points[..., 2] += at_iris * (np.maximum(z, _IRIS_DEPTH) - z)
    points[..., 2] = np.minimum(z, _DEEPEST)
    before, after = (s.camera.project(s.pose.apply(points.reshape(-1, 3))) for s in (old, new))
    flow = (before - after).reshape(*z.shape, 2).astype(np.float32)
    is_face = (x < 99).astype(np.float32)[..., None]
    flow = cv2.GaussianBlur(flow * is_face, (0, 0), 1.5)
    places = flow + np.indices(z.shape, np.float32)[::-1].transpose(1, 2, 0)
    return np.ascontiguousarray(places), new.pose.rotation @ old.pose.rotation.T
