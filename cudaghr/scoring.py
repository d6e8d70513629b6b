"""Whether redirection worked, by a judge that training never saw."""

from dataclasses import dataclass

import numpy as np

from gazeprep.angles import error_degrees

from .images import tiled
from .model import Model

SWEEP_DEGREES = (-25, -12.5, 0, 12.5, 25)


@dataclass(frozen=True)
class Errors:
    """Mean angles in degrees."""

    gaze: float
    head: float


def errors(gaze: np.ndarray, head: np.ndarray, wanted: np.ndarray) -> Errors:
    gaze_errors, head_errors = (
        error_degrees(gaze, wanted[:, :2]),
        error_degrees(head, wanted[:, 2:]),
    )
    return Errors(float(gaze_errors.mean()), float(head_errors.mean()))


def redirection_errors(
    model: Model, judge: Model, pixels: np.ndarray, wanted: np.ndarray
) -> Errors:
    """Moves one factor at a time to the (N, 4) `wanted`, as the paper does (section 4.3)."""
    gaze, _ = judge.estimate(model.redirect(pixels, gaze=wanted[:, :2]), equalized=True)
    _, head = judge.estimate(model.redirect(pixels, head=wanted[:, 2:]), equalized=True)
    return errors(gaze, head, wanted)


def sweeps(model: Model, strip: np.ndarray) -> np.ndarray:
    """Rows: gaze from left to right, gaze from up to down, and the same two for the head."""
    count = len(SWEEP_DEGREES)
    falling, still = -np.radians(SWEEP_DEGREES), np.zeros(count)
    copies, rows = np.repeat(strip[None], count, 0), []
    for factor in ("gaze", "head"):
        for moving in (np.c_[still, falling], np.c_[falling, still]):
            angles = {"gaze": np.zeros(2), "head": np.zeros(2), factor: moving}
            rows.append(model.redirect(copies, angles["gaze"], angles["head"]))
    return tiled(np.array(rows))
