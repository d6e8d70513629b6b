"""Labelled patches. No data that we may train on has shut eyes, so open ones are shut here."""

import cv2
import numpy as np
from numpy.random import Generator

from gazeprep.faces.eye_state import PATCH_HEIGHT, PATCH_WIDTH

from .sources import HEIGHT, MIDDLE, WIDTH, Eye

Scenery = list[tuple[np.ndarray, np.ndarray]]
SHUT_BELOW, OPEN_ABOVE = 0.045, 0.125
"""The gap between the lids, over the eye's width. What lies between has no label."""
_EYE_WIDTH = 54
_ROWS, _COLUMNS = np.indices((HEIGHT, WIDTH), np.float32)


def example(eye: Eye, scenery: Scenery, rng: Generator) -> tuple[np.ndarray, list[float]]:
    """A patch with the network's five outputs for it, in which NaN is unknown."""
    closing = rng.choice([0, rng.uniform(0.1, 0.95), 1], p=[0.42, 0.26, 0.32])
    image, upper, lower = _lids_moved(eye, closing, rng)
    gap = (lower - upper).max() / _EYE_WIDTH
    closure = 1 if gap < SHUT_BELOW else 0 if gap > OPEN_ABOVE or not closing else np.nan
    labels = [1, 1, closure, *(eye.gaze if closing == 0 else [np.nan] * 2)]
    if rng.random() < (0.85 if closing == 1 else 0.45):
        image = _with_lashes(image, eye, upper, lower, closing, rng)
    shift, roll = rng.normal(0, [3, 2.5]).clip(-7, 7), rng.normal(0, 0.07)

    kind = rng.random()
    if kind < 0.30:
        labels = [0, *[np.nan] * 4]
    if kind < 0.09:
        image = _elsewhere(scenery, rng)
    elif kind < 0.17:
        image, labels = image[::-1], [np.nan, 0, *[np.nan] * 3]
    elif kind < 0.185:
        roll += rng.choice([-1, 1]) * rng.uniform(1.1, 2)
    elif kind < 0.25:
        way = rng.uniform(0, 2 * np.pi)
        shift = np.array([np.cos(way), np.sin(way)]) * [34, 22] * rng.uniform(1, 1.35)
    elif kind < 0.30:
        image = _hidden(image, scenery, rng)
    if rng.random() < 0.3:
        image = _with_glasses(image, rng)
    return _photographed(image, shift, roll, rng), labels


def _ramp(distance: np.ndarray, softness: float) -> np.ndarray:
    return np.clip(distance / softness + 0.5, 0, 1)


def _smooth_noise(rows: int, columns: int, rng: Generator) -> np.ndarray:
    noise = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _recoloured(eye: Eye, rng: Generator) -> np.ndarray:
    """Most of Columbia's people have dark irises, and its light leaves the sclera dull."""
    image = eye.grey.astype(np.float32)
    if eye.iris is None:
        return image
    inside = _ramp(np.minimum(_ROWS - eye.upper - 1, eye.lower - _ROWS), 2.5).astype(np.float32)
    radius = _blob(eye.iris, np.ones(2))
    if rng.random() < 0.45:
        ring = _ramp(radius - rng.uniform(2.5, 5.5), 2) * _ramp(rng.uniform(9.5, 13) - radius, 2.5)
        image += inside * ring * (image.mean() * rng.uniform(0.3, 1.2) - image).clip(0)
    if rng.random() < 0.5:
        image *= 1 + inside * _ramp(radius - 12, 3) * rng.uniform(-0.3, 0.9)
    if rng.random() < 0.4:  # A window or a lamp, mirrored in the cornea.
        glint = _blob(eye.iris + rng.normal(0, 3.5, 2), rng.uniform(1, 4.5, 2))
        image += inside * _ramp(1 - glint, 0.6) * rng.uniform(40, 200)
    return image


def _lids_moved(eye: Eye, closing: float, rng: Generator) -> tuple[np.ndarray, ...]:
    """The upper lid comes down, or in a squeeze both meet half way. The eyeball stays."""
    image = _recoloured(eye, rng)
    old_upper, old_lower = eye.upper.astype(np.float32), eye.lower.astype(np.float32)
    if not closing:
        return image, old_upper, old_lower
    gap = old_lower - old_upper
    rise = rng.choice(
        [rng.uniform(-0.2 * (closing == 1), 0.15), rng.uniform(0.15, 0.75)], p=[0.65, 0.35]
    )
    upper, lower = old_upper + closing * (1 - rise) * gap, old_lower - closing * rise * gap
    lashes, skin, cheek = rng.uniform(1.5, 5), rng.uniform(6, 20), rng.uniform(8, 20)
    # An outline can miss a sliver of the eyeball, which a shut eye must not show.
    margin = rng.uniform(0.5, 2) * (closing == 1) * _ramp(gap - 2, 4)
    stretch = skin + upper - old_upper
    above = (upper - old_upper + margin) * np.clip(1 + (_ROWS - upper + lashes) / stretch, 0, 1)
    below = (lower - old_lower - margin) * np.clip(1 - (_ROWS - lower) / cheek, 0, 1)
    top, bottom = (
        cv2.remap(image, _COLUMNS, (_ROWS - moved).astype(np.float32), cv2.INTER_LINEAR, None, 1)
        for moved in (above, below)
    )
    if rng.random() < 0.75:  # A lowered lid is smooth, and lit like the cheek.
        level = np.median(image[HEIGHT // 2 + 14 : HEIGHT // 2 + 26, 40:90]) * rng.uniform(
            0.6, 1.15
        )
        across = ((_COLUMNS - MIDDLE[0] - rng.normal(0, 6)) / 34) ** 2
        lid = level * (1 - rng.uniform(0, 0.45) * np.minimum(across, 1.3))
        lid *= 1 + rng.uniform(0, 0.07) * _smooth_noise(rng.integers(6, 30), 6, rng)
        cover = _ramp(upper - _ROWS - rng.uniform(0, 4), rng.uniform(2, 9)) * _ramp(gap - 4, 10)
        cover *= _ramp(_ROWS - old_upper + rng.uniform(2, 12), rng.uniform(5, 16))
        top += cover * (lid - top) * min(1, closing * rng.uniform(0.7, 1.5))
    image += _ramp(_ROWS - lower, 1.5) * (bottom - image)
    image += _ramp(upper - _ROWS + 0.75 * (closing == 1), 1.5) * (top - image)
    return image, upper, lower


def _with_lashes(
    image: np.ndarray,
    eye: Eye,
    upper: np.ndarray,
    lower: np.ndarray,
    closing: float,
    rng: Generator,
) -> np.ndarray:
    """From faint lashes to heavy make-up. They point up on an open eye and down on a shut one."""
    columns = np.flatnonzero(eye.lower - eye.upper > 0.3)
    if len(columns) < 8:
        return image
    along = np.clip((np.arange(WIDTH) - columns[0]) / (columns[-1] - columns[0]), -0.3, 1.3)
    wing = rng.uniform(0.05, 0.3)
    taper = _ramp(along + wing / 2, wing + 0.15) * _ramp(0.95 - along, rng.uniform(0.1, 0.8))
    thickness = rng.uniform(1, 3.5) * rng.choice([1, 1, 2.2]) * taper
    centre = upper + thickness / 2 * (rng.uniform(-0.5, 1) if closing == 1 else -1)
    ink = _ramp(thickness / 2 - np.abs(_ROWS - centre), 1.5) * _ramp(taper - 0.2, 0.4)
    if rng.random() < 0.25:  # Eyeliner, with a wing at the outer corner.
        liner = np.zeros((HEIGHT, WIDTH), np.uint8)
        start, bend = columns[rng.integers(len(columns) // 2, len(columns))], columns[3]
        line = [(x, upper[x] - 1) for x in np.linspace(start, bend, 6).astype(int)]
        line.append((bend - rng.uniform(6, 26), upper[bend] - rng.uniform(-2, 15)))
        cv2.polylines(
            liner, [np.array(line, np.int32)], False, 255, rng.integers(2, 6), cv2.LINE_AA
        )
        ink = np.maximum(ink, liner / 255)
    strands, length = np.zeros((HEIGHT, WIDTH), np.uint8), rng.uniform(2, 13)
    droop = 1 if closing == 1 else -1 if closing < 0.5 else rng.uniform(-0.5, 0.4)
    rims = [(upper, droop * length)] + [(lower, length / 2)] * (rng.random() < 0.25)
    for edge, reach in rims:
        x = rng.choice(columns, rng.integers(8, 60))
        ends = np.c_[(along[x] - 0.65) * abs(reach) * 1.6, np.full(len(x), reach)]
        ends *= rng.uniform(0.4, 1, (len(x), 1)) * taper[x, None]
        lines = np.c_[x, edge[x]][:, None] + ends[:, None] * [[0], [1]]
        cv2.polylines(strands, (lines * 4).astype(np.int32), False, 255, 1, cv2.LINE_AA, 2)
    ink = np.maximum(ink, strands * np.float32(rng.uniform(0.3, 1) / 255)).astype(np.float32)
    if rng.random() < 0.35:  # Eye shadow, or the shadow of the lashes or of the brow.
        height = rng.uniform(-16, 7)
        shadow = np.exp(-(((_ROWS - upper - height) / rng.uniform(3, 12)) ** 2).clip(0, 20)) * taper
        image = image * (1 - rng.uniform(0.1, 0.6) * shadow)
    return image * (
        1 - rng.uniform(0.2, 0.92) * cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.4, 1.6))
    )


def _elsewhere(scenery: Scenery, rng: Generator) -> np.ndarray:
    picture, eyes = scenery[rng.integers(len(scenery))]
    while True:
        centre = rng.uniform(0.15, 0.85, 2) * picture.shape[::-1]
        if len(eyes) and rng.random() < 0.5:  # A brow, or a corner of the mouth.
            centre = eyes[rng.integers(2)] + [0, rng.choice([-40, 138])] + rng.normal(0, [14, 5])
        if not (np.linalg.norm((eyes - centre) / [40, 28], axis=1) < 1).any():
            break
    turn = rng.choice([0, 180, rng.uniform(0, 360)]) + rng.normal(0, 5)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), turn, rng.uniform(0.8, 1.8))
    matrix[:, 2] += MIDDLE - centre
    cut = cv2.warpAffine(picture, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
    return cut.astype(np.float32)


def _blob(centre: np.ndarray, radii: np.ndarray, power: float = 2) -> np.ndarray:
    """Under 1 inside an ellipse, which a higher `power` makes squarer."""
    across, down = (
        np.abs((line - centre[axis]) / radii[axis]).astype(np.float32) ** power
        for axis, line in enumerate((_COLUMNS[:1], _ROWS[:, :1]))
    )
    return (across + down) ** (1 / power)


def _hidden(image: np.ndarray, scenery: Scenery, rng: Generator) -> np.ndarray:
    """By sunglasses, a hand, hair, or the edge of the frame."""
    cover = _ramp(1 - _blob(MIDDLE + rng.normal(0, 4, 2), rng.uniform([40, 22], [80, 60]), 3), 0.06)
    plain = rng.choice([rng.uniform(0, 40), image.mean() * rng.uniform(0.7, 1.4)])
    folds = _smooth_noise(*rng.permutation([2, rng.integers(2, 30)]), rng)
    thing = (
        plain * (1 + rng.uniform(0, 0.2) * folds)
        if rng.random() < 0.6
        else _elsewhere(scenery, rng)
    )
    return image + cover * (thing - image)


def _with_glasses(image: np.ndarray, rng: Generator) -> np.ndarray:
    radii = rng.uniform([42, 22], [62, 48])
    lens = _blob(MIDDLE + rng.normal([0, 8], [5, 9]), radii, rng.uniform(2, 4))
    veil = rng.uniform(0, 0.6) * _ramp(1 - lens, 0.05)
    image = image + veil * (
        image.mean() * (rng.uniform(0.5, 1.5) + 0.3 * _smooth_noise(3, 4, rng)) - image
    )
    for _ in range(rng.integers(4)):
        size = rng.uniform(2, 16, 2)
        glare = _blob(MIDDLE + rng.normal(0, [22, 12]), size, rng.uniform(2, 5))
        image += rng.uniform(15, 170 if size.prod() < 60 else 70) * _ramp(
            1 - glare, rng.uniform(0.2, 1)
        )
    rim = _ramp(rng.uniform(0.015, 0.1) - np.abs(lens - 1), 0.04)
    return image + rim * (rng.choice([rng.uniform(0, 50), rng.uniform(50, 255)]) - image)


def _photographed(image: np.ndarray, shift: np.ndarray, roll: float, rng: Generator) -> np.ndarray:
    """Through some camera: framing, light, tone curve, resolution, noise and compression."""
    scale = np.exp(rng.normal(-0.02, 0.11) + rng.normal([0, -0.03], [0.06, 0.13]))
    turn = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]) * scale
    matrix = np.c_[turn, MIDDLE + shift - turn @ MIDDLE]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = np.ascontiguousarray(image, np.float32)
    image = cv2.warpAffine(image, matrix, (WIDTH, HEIGHT), None, flags, cv2.BORDER_REPLICATE)
    image *= np.exp(rng.uniform(0, 0.35) * _smooth_noise(3, 3, rng))
    if rng.random() < 0.2:  # The movement of a blink.
        image = cv2.blur(image, (rng.integers(1, 5), rng.integers(1, 7)))
    top, left = HEIGHT // 2 - PATCH_HEIGHT, WIDTH // 2 - PATCH_WIDTH
    resolution = rng.choice([1, rng.uniform(0.5, 1.6), rng.uniform(0.27, 0.6)], p=[0.5, 0.3, 0.2])
    size = round(PATCH_WIDTH * resolution), round(PATCH_HEIGHT * resolution)
    image = cv2.resize(image[top:-top, left:-left], size, interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(
        image, (0, 0), rng.choice([0.3, rng.uniform(0.3, 1.6 * resolution**2 + 0.3)])
    )
    image = (image.clip(0) / (np.quantile(image, 0.9) + 1)) ** np.exp(rng.normal(0, 0.35))
    contrast = np.exp(rng.uniform(np.log(22), np.log(250)))
    image = contrast * image + rng.uniform(0, 255 - contrast) * rng.random()
    noise = 0.05 * rng.random() ** 2 * contrast * min(1, resolution)
    image += noise * rng.standard_normal(image.shape, np.float32)
    patch = image.round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.35 and contrast * resolution > 50:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        patch = cv2.imdecode(cv2.imencode(".jpg", patch, quality)[1], cv2.IMREAD_GRAYSCALE)
    return cv2.resize(patch, (PATCH_WIDTH, PATCH_HEIGHT))
