"""The checks that look at the strips themselves, and so work on anyone's file."""

from collections.abc import Iterator

import numpy as np

from ..geometry.resampling import affine_crop
from ..store.strip_format import Flag
from .check import Check
from .sample import Sample

_MOST_WITHOUT_EYES, _MOST_UPSIDE_DOWN = 0.03, 0.2
_CONFIDENT = 2
"""Log-odds."""
_FEWEST_ROWS = 12
_SURE = 4
"""Standard errors."""
_LEAST_SLOPE, _MOST_SLOPE = 0.15, 8
"""Of the eyes' turn against the label's. It is a little under 1 for right labels."""


def readable(sample: Sample) -> Iterator[Check]:
    blank = int((np.ptp(sample.pixels, axis=(1, 2, 3)) == 0).sum())
    detail = f"of {len(sample.rows):,} strips, {sample.unreadable} unreadable and {blank} blank"
    yield Check.that("pixels", not sample.unreadable and blank <= len(sample.rows) // 20, detail)


def eyes(sample: Sample) -> Iterator[Check]:
    """Rows whose flags already say that something is wrong do not count."""
    unflagged = [at for at, flags in enumerate(sample.flags) if not flags & ~Flag.BLINK]
    if not (sample.eyes and unflagged):
        return
    absent = [at for at in unflagged if max(sample.eyes[at].presence) < -_CONFIDENT]
    present = [at for at in unflagged if max(sample.eyes[at].presence) > 0]
    turned = [at for at in present if sample.eyes[at].upright < -_CONFIDENT]
    for name, wrong, most, fault in (
        ("eyes", absent, _MOST_WITHOUT_EYES, "show no eyes"),
        ("upright", turned, _MOST_UPSIDE_DOWN, "are upside down"),
    ):
        detail = f"{len(wrong):,} of {len(unflagged):,} strips {fault}"
        if wrong:
            detail += ", such as row {1} of {0}".format(*sample.rows[wrong[0]])
        yield Check.that(name, len(wrong) <= most * len(unflagged), detail)


def colours(sample: Sample) -> Iterator[Check]:
    """Skin is redder than it is blue. Under a screen's light it is still redder than the eyes."""
    rednesses = [
        _redness(pixels, corners)
        for pixels, corners, seen in zip(sample.pixels, sample.corners, sample.eyes, strict=False)
        if min(seen.presence) > 0
    ]
    skin, eye = np.reshape(rednesses, (-1, 2)).T
    if np.any(np.abs(skin) > 0.02):  # Grey strips have no order of colours.
        blue = np.mean((skin < 0) & (skin < eye))
        detail = f"the skin is blue in {blue:.0%} of the strips, and would be in BGR pixels"
        yield Check.that("colours", blue <= 0.5, detail)


def _redness(pixels: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """log(red / blue) of the skin under the eyes and between them, and of the eyes."""
    left, right = corners.reshape(2, 2, 2).mean(1)
    band, _ = affine_crop(pixels, (left + right) / 2, (right - left)[0] / 64, 0, (84, 26))
    parts = (band[20:], band[11:15, np.r_[:20, 64:84]])
    red, _, blue = np.array([part.mean((0, 1)) for part in parts]).T + 1
    return np.log(red / blue)


def signs(sample: Sample) -> Iterator[Check]:
    """Within each subject, the gaze that the eye network reads should rise with the label."""
    usable = [
        at
        for at, seen in enumerate(sample.eyes)
        if not any(seen.states) and np.isfinite(sample.labels[at]).all()
    ]
    if not (sample.eyes and np.isfinite(sample.labels).all(1).any()):
        return
    people = np.array([sample.rows[at][0] for at in usable])
    values = np.reshape([[*sample.eyes[at].gaze, *sample.labels[at]] for at in usable], (-1, 6))
    groups = set(people) if len(people) >= 3 * len(set(people)) else set()
    for person in groups:
        values[people == person] -= values[people == person].mean(0)
    freedom = len(values) - len(groups) - 5
    slopes, scores = np.zeros((2, 2, 2))
    if freedom >= _FEWEST_ROWS:
        slopes, scores = _regression(values[:, 2:], values[:, :2], freedom)
    is_clear = (np.abs(scores) > _SURE) & (np.abs(slopes) > _LEAST_SLOPE)
    # Entry [i, j] is how the eyes' angle j follows label i.
    is_swapped = is_clear[[0, 1], [1, 0]] & (
        np.abs(slopes[[0, 1], [1, 0]]) > 2 * abs(slopes.diagonal())
    )
    if is_swapped.any():
        detail = "the eyes turn sideways with the pitch label, or up and down with the yaw label"
        yield Check("pitch and yaw", "FAILED", f"they are swapped: {detail}")
        return
    for axis, (name, way) in enumerate([("pitch", "up"), ("yaw", "toward image left")]):
        slope, name = slopes[axis, axis], f"gaze {name} sign"
        if is_clear[axis, axis]:
            detail = f"the eyes turn {way} by {slope:+.2f} degrees for each degree of the label"
            yield Check.that(name, 0 < slope < _MOST_SLOPE, detail)
        else:
            yield Check(name, "undecided", "too few strips, or too little movement")


def _regression(labels: np.ndarray, readings: np.ndarray, freedom: int) -> tuple[np.ndarray, ...]:
    """The slopes on the two gaze labels with the head held still, and their t-values."""
    labels, readings = labels - labels.mean(0), readings - readings.mean(0)
    inverse = np.linalg.pinv(labels.T @ labels)
    slopes = inverse @ labels.T @ readings
    variances = np.outer(inverse.diagonal(), ((readings - labels @ slopes) ** 2).sum(0) / freedom)
    return slopes[:2], (slopes / np.sqrt(variances + 1e-12))[:2]
