"""Which of a person's strips to calibrate on, and which to hold out."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from gazeprep.sampling import spread

SAME_DOT = math.radians(2)
"""Strips whose gaze is this close may be neighbouring frames, so none can test a fit to another."""
_REACH = np.radians([10, 15, 20, 20])
"""For each label, the change over which an estimator's error stays much the same."""
_NOISE, _JUDGED_AT, _MOST_FOLDS = 1 / 3, 128, 9


def _far_apart(points: np.ndarray, most: int) -> np.ndarray:
    """The middle point, then always the one farthest from those taken, while it is another dot."""
    taken = [cdist(points, points.mean(0, keepdims=True)).argmin()]
    distances = cdist(points, points[taken])[:, 0]
    while len(taken) < most and distances.max() > SAME_DOT:
        taken.append(distances.argmax())
        distances = np.minimum(distances, cdist(points, points[taken[-1:]])[:, 0])
    return points[taken]


def spread_out(labels: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` rows, of (N, 4) labels, that would tell most about all the others.

    If the error varies smoothly with gaze and head pose, these leave the least of it unknown
    (an A-optimal design). Unlike the most extreme rows, they are seldom faulty ones.
    """
    if count >= len(labels):
        return np.arange(len(labels))
    points = np.nan_to_num(labels) / _REACH
    gaze = points[:, :2] - points[:, :2].mean(0)
    # An offset, a gain and local bends, in units of a bend's variance.
    prior = 4 + 0.4 * gaze @ gaze.T + np.exp(-cdist(points, points, "sqeuclidean") / 2)
    judged, taken = spread(len(points), _JUDGED_AT), list[int]()
    for _ in range(3 * count):  # The later rounds choose each row again, given the others.
        taken = taken[len(taken) == count :]
        known = prior[taken]
        weights = np.linalg.solve(known[:, taken] + _NOISE * np.eye(len(taken)), known)
        left = prior[judged] - known[:, judged].T @ weights
        gains = (left**2).sum(0) / (prior.diagonal() - (known * weights).sum(0) + _NOISE)
        gains[taken] = -1
        taken.append(int(gains.argmax()))
    return np.sort(taken)


def count_dots(gaze: np.ndarray) -> int:
    """How many clearly different directions there are among (N, 2) angles."""
    return len(_far_apart(gaze, len(gaze)))


def folds(gaze: np.ndarray, samples: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield rows to fit to, and rows to test on. Every row is tested once, never by its own dot."""
    is_close = cdist(gaze, gaze[samples]) <= SAME_DOT
    regions = cdist(gaze, _far_apart(gaze[samples], _MOST_FOLDS)).argmin(1)
    regions[~is_close.any(1)] = -1
    for region in np.unique(regions):
        tested = np.flatnonzero(regions == region)
        yield samples[~is_close[tested].any(0)], tested
