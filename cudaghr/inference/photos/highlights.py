"""Keeping an eye's highlights in place while its iris moves. They are images of the lamps."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..flow import pixel_grid

# Lengths are mm on the face.
_REACH, _LARGEST, _HALO = 4.6, 3.4, 0.55
_LID_ABOVE_PUPIL = 2.9
_LEAST_LEVELS, _SURE_LEVELS = 55, 85
"""By how much a spot outshines its surroundings. The fibres of a light iris stay below both."""


@dataclass(frozen=True, eq=False)
class Highlight:
    """The bright spots on one iris, taken out of a picture."""

    box: tuple[slice, slice]
    light: np.ndarray
    original: np.ndarray
    lid_row: float
    """In the box, and before the move."""
    mm: float

    @classmethod
    def lifted(cls, image: np.ndarray, iris: np.ndarray, mm: float) -> Highlight | None:
        """Paint over those near the pixel `iris`, in place. `mm` is the pixels in a millimetre."""
        left, top = (iris - 1.6 * _REACH * mm).clip(0).astype(int)
        side = round(3.2 * _REACH * mm)
        part = image[box := np.s_[top : top + side, left : left + side]]
        if min(part.shape[:2]) < 8:
            return None
        grey = cv2.cvtColor(part, cv2.COLOR_RGB2GRAY)
        spots = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, _disc(_LARGEST * mm / 2))
        # The sclera, and the wet rim of the lower lid, are bright too, but reach past the iris.
        inside = np.zeros_like(grey)
        cv2.circle(inside, (iris - (left, top)).round().astype(int), round(_REACH * mm), 1, -1)
        peak = int((spots * inside).max())
        if peak <= _LEAST_LEVELS:
            return None
        count, blobs = cv2.connectedComponents((spots > 0.45 * peak).view(np.uint8))
        is_inside = np.bincount(blobs[inside == 0], minlength=count) == 0
        mask = cv2.dilate(is_inside[blobs].view(np.uint8), _disc(_HALO * mm))
        share, original = (
            min(1, (peak - _LEAST_LEVELS) / (_SURE_LEVELS - _LEAST_LEVELS)),
            part.copy(),
        )
        light = cv2.subtract(original, cv2.inpaint(original, mask, 2, cv2.INPAINT_NS))
        part[:] = cv2.addWeighted(original, 1, light, -share, 0)
        return cls(
            box, share * light.astype("f4"), original, iris[1] - top - _LID_ABOVE_PUPIL * mm, mm
        )

    def restore(self, image: np.ndarray, flow: np.ndarray) -> None:
        """Put them back after the pixels have moved by `flow`, except where the lid has come."""
        part = image[self.box]
        sources = pixel_grid(*part.shape[:2])[..., 1:] + flow[self.box][..., 1:]
        # A spot that was above the usual lid shows that this lid is higher.
        lid = np.minimum(self.lid_row, pixel_grid(*part.shape[:2])[..., 1:])
        shown = (1 + (sources - lid) / self.mm).clip(0, 1)
        lit = np.minimum(part + shown * self.light, np.maximum(part, self.original))
        part[:] = lit.round()


def _disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(1, round(radius)) + 1,) * 2)
