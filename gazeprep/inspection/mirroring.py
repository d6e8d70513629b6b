"""Telling from the labels that somebody's recordings show a mirror image, as webcams' often do."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from ..media.calibration import SCREEN_FILE
from ..sampling import spread
from ..store.strip_file import StripFile
from .check import Check
from .picture_checks import _LEAST_SLOPE, _regression
from .sample import Sample

ADVICE = (
    f"Put `mirrored = true` in their {SCREEN_FILE}, or take it out if it is there. In a table of "
    "angles or millimetres, negate yaw or x_mm instead"
)
_OWN_RECORDINGS = ("folder", "custom")
_FEWEST_ROWS, _ROWS_EACH = 6, 64
_FALSE_ALARMS = 1e-3
"""Their chance if the readings had nothing to do with the labels. Right labels give far fewer."""


def looks_mirrored(labels: np.ndarray, gaze: np.ndarray) -> bool:
    """Whether one person's (N, 2) gaze, as read, clearly runs against their (N, 4) labels' yaw."""
    from scipy.special import stdtr

    known = np.isfinite(labels).all(1)
    if (count := int(known.sum())) < _FEWEST_ROWS:
        return False
    slopes, scores = _regression(labels[known, 1::2].astype(float), gaze[known, 1:], count - 3)
    return bool(slopes[0, 0] < -_LEAST_SLOPE and stdtr(count - 3, scores[0, 0]) < _FALSE_ALARMS)


def _mirrored_subjects(sample: Sample) -> Iterator[str]:
    readable = (at for at, eyes in enumerate(sample.eyes) if not any(eyes.states))
    for subject, group in groupby(readable, lambda at: sample.rows[at][0]):
        rows = list(group)
        if looks_mirrored(sample.labels[rows], np.array([sample.eyes[at].gaze for at in rows])):
            yield subject


def mirrored(strips: StripFile, sample: Sample | None = None) -> Iterator[Check]:
    """Each subject is tested alone, since each may have had another webcam.

    It yields only a failure, because few strips prove nothing. Without a `sample`, it takes one of
    every subject.
    """
    if strips.attributes.get("dataset") not in _OWN_RECORDINGS:
        return
    samples = [sample] if sample else (_labelled(strips, name) for name in strips.subjects)
    if names := [name for each in samples for name in _mirrored_subjects(each)]:
        problem = f"the eyes of {', '.join(names)} turn left when the labels turn right"
        yield Check("mirrored", "FAILED", f"{problem}, so the recordings look mirrored. {ADVICE}")


def warn_if_mirrored(path: Path) -> None:
    for check in mirrored(StripFile(path)):
        print(f"Caution: {check.detail}. Then preprocess again with --overwrite.", file=sys.stderr)


def _labelled(strips: StripFile, subject: str) -> Sample:
    rows = np.flatnonzero(np.isfinite(strips.labels(subject)).all(1)).tolist()
    return Sample(strips, [(subject, rows[at]) for at in spread(len(rows), _ROWS_EACH)])
