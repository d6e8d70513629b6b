"""Carrying a model's change of gaze over to a photo, at the photo's own resolution.

A model with a flow gives that directly. Any other draws a strip before and after. Those are
equalized, and softer than the photo, and adding their difference would leave the old iris as a
ghost. So the photo's own pixels move as the drawing's did, each iris in one piece, and only the
shading that movement cannot explain is added.
"""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from gazeprep.angles import to_direction
from gazeprep.geometry.camera import STRIP, VirtualCamera
from gazeprep.geometry.normalization import eye_corners

from ...models.card import Card
from ..flow import moved, pixel_grid
from ..model import Model
from .highlights import Highlight

# Lengths are mm on the face, and pairs are (across, down).
_MASK_HEIGHT, _MASK_LEAST_WIDTH = 11.5, 14.0
_MASK_WIDTH_IN_EYES, _MASK_EDGE = 0.76, 0.28
_EYEBALL_RADIUS, _EYEBALL_DEPTH = 12.0, 7.4
_IRIS_BLUR, _IRIS_SEARCH = 2.3, np.array([6.5, 3.2])
_RIGID, _SOFT, _FLATNESS = 4.0, 7.4, np.array([1, 1.6])
_FLOW_BLUR, _SHADING_BLUR = 1.0, 0.7
_IRIS_SHADING = 0.4
"""The share that an iris gets. Networks draw it black, so its colour would not survive all."""

_QUANTILES = np.linspace(0, 1, 33)


@dataclass(frozen=True, eq=False)
class WarpField:
    """For each pixel of a strip. Both are zero outside the mask."""

    flow: np.ndarray
    """The way to the pixel whose colour it takes."""
    shading: np.ndarray
    """Levels to add to red, green and blue."""
    irises: np.ndarray | None = None
    """(2, 2, 2): each one's centre and a point 1 mm beside that, if its highlights are to stay."""

    def toward(self, other: WarpField, share: float) -> WarpField:
        pairs = (self.flow, other.flow), (self.shading, other.shading)
        flow, shading = (cv2.addWeighted(old, 1 - share, new, share, 0) for old, new in pairs)
        return WarpField(flow, shading, other.irises)

    def paste(self, image: np.ndarray, to_image: np.ndarray | None = None) -> None:
        """In place. `to_image` is the homography from the strip, unless `image` is that strip."""
        flow, shading, irises, left, top = self.flow, self.shading, self.irises, 0, 0
        if to_image is not None:
            grid = pixel_grid(*flow.shape[:2])
            before, after = (cv2.perspectiveTransform(p, to_image) for p in (grid, grid + flow))
            corners = before[[0, 0, -1, -1], [0, -1, 0, -1]]
            left, top = np.maximum(corners.min(0), 0).astype(int)
            size = np.minimum(corners.max(0) + 1, image.shape[1::-1]).astype(int) - (left, top)
            if size.min() < 1:
                return
            to_part = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ to_image
            flow = cv2.warpPerspective(after - before, to_part, size.tolist())
            shading = cv2.warpPerspective(shading, to_part, size.tolist())
            irises = None if irises is None else cv2.perspectiveTransform(irises, to_part)
        part = image[top:, left:][: shading.shape[0], : shading.shape[1]]
        pairs = () if irises is None else irises
        lifted = [Highlight.lifted(part, at, math.dist(at, beside)) for at, beside in pairs]
        part[:] = moved(part, flow, shading, sharp=True)
        for highlight in filter(None, lifted):
            highlight.restore(part, flow)


def changes(
    model: Model,
    strips: np.ndarray,
    own: np.ndarray,
    gaze: np.ndarray,
    heads: np.ndarray,
    equalized: bool = False,
) -> list[WarpField]:
    """From the model's `own` (N, 4) readings to `gaze`. `heads` come from the landmarks."""
    if "flow" in model.card.abilities:
        crop, fields = model.card.virtual_camera, model.flow(strips, gaze, equalized, own)
        irises = (_found_irises(*each, crop) for each in zip(strips, own, heads, strict=True))
        return [_around_the_eyes(*each, crop) for each in zip(*fields, heads, irises, strict=True)]
    asked = np.stack([own, np.c_[gaze, own[:, 2:]]], 1)
    drawn = model.variants(strips, asked, equalized, own)
    return [
        _between(*each, model.card)
        for each in zip(strips, drawn, asked[..., :2], heads, strict=True)
    ]


def eye_mask(head: np.ndarray, crop: VirtualCamera = STRIP) -> np.ndarray:
    """An ellipse around each eye: 1 within, and down to 0 with no step or kink."""
    grid, mm, apart = pixel_grid(crop.height, crop.width), crop.focal / crop.distance, []
    for first, second in eye_corners(head, crop).reshape(2, 2, 2):
        width = max(_MASK_WIDTH_IN_EYES * (second - first)[0], _MASK_LEAST_WIDTH * mm)
        radii = np.array([width, _MASK_HEIGHT * mm])
        apart.append(_distances(grid, (first + second) / 2 - [0, mm], radii))
    return smooth_step((1 - np.minimum(*apart)) / _MASK_EDGE) * _border(crop.height, crop.width)


@cache
def _border(rows: int, columns: int) -> np.ndarray:
    grid = pixel_grid(rows, columns)
    return smooth_step(np.minimum(grid, grid[::-1, ::-1]).min(2) / 2)


def _around_the_eyes(
    flow: np.ndarray,
    residual: np.ndarray,
    head: np.ndarray,
    irises: np.ndarray,
    crop: VirtualCamera,
) -> WarpField:
    """Landmarks follow the lids, so a model learns to shift the whole strip a little with the gaze.

    A face in a photo stays where it is, so that shift is taken out.
    """
    mask = eye_mask(head, crop)
    shift = np.tensordot(1 - mask, flow, 2) / max(1, (1 - mask).sum())
    back, size = np.c_[np.eye(2), shift], (crop.width, crop.height)
    # NumPy broadcasts slowly over so few channels.
    fields = (cv2.transform(flow, np.c_[np.eye(2), -shift]), residual)
    still = (cv2.warpAffine(f, back, size, borderMode=cv2.BORDER_REPLICATE) for f in fields)
    flow, residual = (field * cv2.merge([mask] * field.shape[2]) for field in still)
    return WarpField(flow, residual, irises if flow.any() else None)


def _expected_irises(gaze: np.ndarray, head: np.ndarray, crop: VirtualCamera) -> np.ndarray:
    mm, eyes = crop.focal / crop.distance, eye_corners(head, crop).reshape(2, 2, 2).mean(1)
    look = _EYEBALL_RADIUS * to_direction(gaze) - _EYEBALL_DEPTH * to_direction(head)
    return eyes + mm * (look[:2] - [0, 0.5])


def _found_irises(
    strip: np.ndarray, own: np.ndarray, head: np.ndarray, crop: VirtualCamera
) -> np.ndarray:
    """As `WarpField` has them: the darkest patch near where each is expected, to a millimetre."""
    mm, grey, found = crop.focal / crop.distance, cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY), []
    reach, side = np.round(_IRIS_SEARCH * mm).astype(int), 2 * round(_IRIS_BLUR * 1.5 * mm) + 1
    blurred = cv2.blur(grey, (side, side))
    for centre in _expected_irises(own[:2], head, crop):
        near = cv2.getRectSubPix(blurred, (2 * reach + 1).tolist(), centre.tolist())
        found.append(centre - reach + cv2.minMaxLoc(near)[2])
    return np.array(found)[:, None] + [[0, 0], [mm, 0]]


def _between(
    strip: np.ndarray, drawn: np.ndarray, gazes: np.ndarray, head: np.ndarray, card: Card
) -> WarpField:
    crop, grid = card.virtual_camera, pixel_grid(*strip.shape[:2])
    if np.array_equal(*gazes):
        return WarpField(np.zeros_like(grid), np.zeros(strip.shape, np.float32))
    mm, soft_mask = crop.focal / crop.distance, eye_mask(head, crop)
    real, old, new = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (strip, *drawn))
    near_old, near_new = (_nearness(grid, _expected_irises(g, head, crop), mm) for g in gazes)
    shift = (_irises(new, near_new, mm) - _irises(old, near_old, mm)).mean(0, dtype=np.float32)

    radii, irises = _SOFT * mm / _FLATNESS, _irises(real, near_old, mm) + shift
    apart = np.minimum(*(_distances(grid, iris, radii) for iris in irises))
    rigid = smooth_step(1 + _RIGID / _SOFT - apart)
    flow = cv2.GaussianBlur(_optical_flow(new, old), (0, 0), _FLOW_BLUR * mm)
    flow = (flow - rigid[..., None] * (flow + shift)) * soft_mask[..., None]

    tones = _unequalizing(real) if card.equalized else np.arange(256, dtype=np.float32)
    explained = cv2.remap(
        cv2.LUT(old, tones), grid + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    shading = cv2.GaussianBlur(cv2.LUT(new, tones) - explained, (0, 0), _SHADING_BLUR * mm)
    shading = shading * (1 - (1 - _IRIS_SHADING) * rigid) * soft_mask
    return WarpField(flow, cv2.merge([shading] * 3))


def _optical_flow(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchStride(5)
    search.setGradientDescentIterations(12)
    search.setVariationalRefinementIterations(0)
    return search.calc(start, end, None)  # type: ignore[call-overload]


def _nearness(grid: np.ndarray, centres: np.ndarray, mm: float) -> list[np.ndarray]:
    # The cap keeps the result out of the denormal range, where arithmetic is slow.
    squares = (_distances(grid, centre, _IRIS_SEARCH * mm) ** 2 for centre in centres)
    return [np.exp(-np.minimum(square, 60) / 2) for square in squares]


def _irises(grey: np.ndarray, nearness: list[np.ndarray], mm: float) -> np.ndarray:
    """The darkest patch near where each is expected. A soft maximum, so that it never jumps."""
    blurred, centres = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _IRIS_BLUR * mm), []
    for near in nearness:
        darkness = (1 + 1.3 * np.vdot(blurred, near) / near.sum() - blurred) * np.sqrt(near)
        weights = cv2.pow(np.maximum(darkness / darkness.max(), 0.1), 16)
        centres.append(weights.ravel() @ pixel_grid(*grey.shape).reshape(-1, 2) / weights.sum())
    return np.array(centres)


def _unequalizing(grey: np.ndarray) -> np.ndarray:
    """A table from equalized levels to this picture's own."""
    shares = np.cumsum(np.bincount(grey.ravel(), minlength=256)) / grey.size
    levels = np.interp(_QUANTILES.clip(0.002, 0.998), shares, np.arange(256))
    return np.interp(np.linspace(0, 1, 256), _QUANTILES, levels).astype(np.float32)


def _distances(grid: np.ndarray, centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    across, down = (
        ((line - centre[axis]) / radii[axis]).astype(np.float32)
        for axis, line in enumerate((grid[:1, :, 0], grid[:, :1, 1]))
    )
    return np.sqrt(across * across + down * down)


def smooth_step(values: np.ndarray | float) -> np.ndarray:
    shares = np.clip(values, 0, 1)
    return shares * shares * (3 - 2 * shares)
