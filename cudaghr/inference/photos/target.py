"""Where the eyes are asked to look, and how far a model can be trusted to take them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gazeprep.angles import error_degrees
from gazeprep.errors import GazeError
from gazeprep.store.strip_format import Flag

from ...models.card import Card
from ..model import checked_angles
from .warp_field import smooth_step

FADE = np.radians(10)
"""Beyond the range that a model was trained on, its effect is gone after this much more."""
BEYOND_RANGE = "beyond the model's range"
_CONTACT_DEGREES = 4, 9
"""Nearer to the camera than the first, a gaze is left as it is. From the second, it is all turned.

A reading is itself off by about 5 degrees, and to a viewer such a gaze is eye contact already.
"""


@dataclass(frozen=True, eq=False)
class RedirectTarget:
    gaze: np.ndarray
    by: np.ndarray
    head: np.ndarray
    """Each is (pitch, yaw) in radians, or NaN if it was not asked for."""
    limits: np.ndarray
    """(2, 4): the least and the greatest labels of the model's training."""
    force: bool

    @classmethod
    def of(
        cls,
        card: Card,
        gaze: ArrayLike | None,
        by: ArrayLike | None,
        head: ArrayLike | None = None,
        force: bool = False,
    ) -> RedirectTarget:
        card.require("gaze", "estimate")
        if head is not None:
            card.require("head")
        if gaze is not None and by is not None:
            raise GazeError("Give only one of --gaze, --by and --look-at-camera.")
        if gaze is None and by is None and head is None:
            raise GazeError("Say where to look, with --gaze, --by or --look-at-camera.")
        asked = {"gaze": gaze, "by": by, "head": head}
        to, shift, turn = (checked_angles(value, name, 1)[0] for name, value in asked.items())
        target = cls(to, shift, turn, np.array(card.trained_range), force)
        for name, at, angles in (("gaze", 0, to), ("head", 2, turn)):
            limits = target.limits[:, at : at + 2]
            if _excess(angles, limits) >= FADE and not force:
                (low, left), (high, right) = np.degrees(limits)
                raise GazeError(
                    f"--{name} is {BEYOND_RANGE}: pitch {low:.0f} to {high:.0f} degrees, and yaw "
                    f"{left:.0f} to {right:.0f}. --force tries anyway."
                )
        return target

    @property
    def turns_head(self) -> bool:
        return bool(np.isfinite(self.head).all())

    @property
    def is_contact(self) -> bool:
        """Whether the aim is eye contact, for which a gaze need not be exactly zero."""
        return not (self.gaze.any() or self.force)

    @property
    def trusts_reading(self) -> bool:
        """Whether the result would be as wrong as the model's reading of the gaze is."""
        return bool(np.isfinite(self.gaze).all()) and not self.force

    def turn(self, own: np.ndarray) -> np.ndarray:
        """The change of gaze for a photo with these labels."""
        share = contact_share(error_degrees(own[:2], np.zeros(2))) if self.is_contact else 1
        return np.float32(share) * (self.wanted(own) - own)[:2]

    def wanted(self, own: np.ndarray) -> np.ndarray:
        """Labels, for (..., 4) `own` ones."""
        asked = np.r_[self.gaze, self.head]
        return np.where(np.isnan(asked), own + np.r_[np.nan_to_num(self.by), 0, 0], asked).astype(
            "f4"
        )

    def strength(self, own: np.ndarray) -> float:
        """1 within the model's range, and smoothly down to 0."""
        labels = [own, self.wanted(own)] if np.isfinite(self.by).all() else [own]
        excess = _excess(np.array(labels), self.limits)
        return 1 if self.force else float(smooth_step(1 - excess / FADE))

    def flaw(self, flags: Flag) -> str | None:
        """Why a picture cannot be redirected at any angle. Nothing forces a shut eye open."""
        if Flag.BLINK in flags:
            return Flag.BLINK.words
        return next(iter(flags)).words if flags and not self.force else None

    def obstacle(self, own: np.ndarray, flags: Flag) -> str | None:
        """Why a face is better left alone."""
        return self.flaw(flags) or (None if self.strength(own) else BEYOND_RANGE)


def contact_share(degrees: np.ndarray | float) -> float:
    """How much of the way to the camera to turn a gaze that is so far from it."""
    least, full = _CONTACT_DEGREES
    return float(smooth_step((degrees - least) / (full - least)))


def _excess(angles: np.ndarray, limits: np.ndarray) -> float:
    return float(np.nanmax(np.maximum(limits[0] - angles, angles - limits[1]), initial=0))
