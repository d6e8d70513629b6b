"""Ways in which a strip file can be wrong. Each check yields nothing where it does not apply."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import h5py
import numpy as np

from ..angles import error_degrees, label_errors
from ..camera import STRIP
from ..head_pose import Pose
from ..normalization import View
from ..readers.columbia import angles_in
from ..strip_file import StripFile
from ..strip_format import open_hdf5
from .sample import Sample

_FEWEST_ROWS = 20
_SURE = 4
"""Standard errors."""
# GazeCapture's orientation: the label that it decides, and that label's usual sign.
_USUAL_SIGNS = {1: (0, -1), 2: (0, 1), 3: (1, 1), 4: (1, -1)}
_EYE_WINDOWS = (np.s_[18:46, 34:90], np.s_[18:46, 166:222])


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Literal["ok", "FAILED", "undecided"]
    detail: str

    @classmethod
    def that(cls, name: str, holds: bool | np.bool_, detail: str) -> "Check":
        return cls(name, "ok" if holds else "FAILED", detail)


def run_checks(strips: StripFile, sample: Sample) -> list[Check]:
    layout = _layout(strips)
    checks = [layout, *_pixels(sample), _radians(strips)]
    if layout.verdict == "ok":
        checks += [*_geometry(strips, sample), *_orientations(strips), *_columbia_names(strips)]
    return checks + list(_irises(strips, sample))


def _layout(strips: StripFile) -> Check:
    with open_hdf5(strips.path) as file:
        for subject, count in strips.counts.items():
            for name, member in file[subject].items():
                if not isinstance(member, h5py.Dataset) or member.shape[:1] != (count,):
                    return Check("layout", "FAILED", f"{subject}/{name} should have {count} rows")
                if member.is_virtual or member.file != file:
                    return Check("layout", "FAILED", f"{subject}/{name} lives in another file")
    return Check("layout", "ok", "every column has one row for each strip")


def _pixels(sample: Sample) -> Iterator[Check]:
    blank = int((np.ptp(sample.pixels, axis=(1, 2, 3)) == 0).sum())
    detail = f"of {len(sample.rows):,} strips, {sample.unreadable} unreadable and {blank} blank"
    yield Check.that("pixels", not sample.unreadable and blank <= len(sample.rows) // 20, detail)


def _radians(strips: StripFile) -> Check:
    labels = strips.labels()
    bad = int(((np.abs(labels) > np.pi).any(1) | np.isnan(labels[:, 2:]).any(1)).sum())
    return Check.that("units", not bad, f"{bad:,} rows have no head pose or an angle beyond pi")


def _geometry(strips: StripFile, sample: Sample) -> Iterator[Check]:
    if not (strips.has_column("head_pose") and strips.has_column("3d_gaze_target")):
        return
    pairs = zip(sample.column("head_pose"), sample.column("3d_gaze_target"), strict=True)
    again = [View.of(Pose.from_vector(pose), strips.crop).labels(target) for pose, target in pairs]
    errors = label_errors(again, sample.labels)
    worst = np.nanmax(errors, initial=0)
    detail = f"labels are within {worst:.3f} degrees of what the stored pose and target give"
    yield Check.that("geometry", worst < 0.01, detail)


def _orientations(strips: StripFile) -> Iterator[Check]:
    if not strips.has_column("orientation"):
        return
    orientations, labels = strips.column("orientation"), strips.labels()
    for orientation, (axis, sign) in _USUAL_SIGNS.items():
        if len(angles := labels[orientations == orientation, axis]):
            share = np.mean(angles * sign > 0)
            usual = f"{('pitch', 'yaw')[axis]} is {'positive' if sign > 0 else 'negative'}"
            detail = f"gaze {usual} in {share:.0%} of {len(angles):,} frames"
            yield Check.that(f"orientation {orientation}", share >= 0.75, detail)


def _columbia_names(strips: StripFile) -> Iterator[Check]:
    if strips.attributes.get("dataset") != "columbia" or not strips.has_column("file_name"):
        return
    names = strips.column("file_name")
    named = np.array([angles_in(posixpath.basename(name.decode())) for name in names])
    labels = strips.labels()
    # Head roll turns a label away from its name, by up to 3 degrees for a roll of 10.
    gaze = error_degrees(named[:, :2], labels[:, :2]).mean()
    yield Check.that("Columbia gaze", gaze < 3, f"on average {gaze:.1f} degrees from (V, -H)")
    head = np.degrees(np.abs(named[:, 2] - labels[:, 3])).mean()
    yield Check.that("Columbia head", head < 12, f"yaw is on average {head:.1f} degrees from -P")


def _irises(strips: StripFile, sample: Sample) -> Iterator[Check]:
    """The one check that rests on the pictures: the dark of the eyes should move with the label."""
    known = np.isfinite(sample.labels).all(1)
    if strips.crop != STRIP or not known.any():
        return
    people = np.array([subject for subject, _ in sample.rows])[known]
    values = np.c_[[_dark_centre(strip) for strip in sample.pixels[known]], sample.labels[known]]
    for person in np.unique(people):
        values[people == person] -= values[people == person].mean(0)
    offsets, labels = values[:, :2], values[:, 2:]
    freedom = len(values) - len(np.unique(people)) - labels.shape[1]
    for axis, (name, way) in enumerate([("pitch", "up"), ("yaw", "toward image left")]):
        score = _score(labels, -offsets[:, axis], axis, freedom) if freedom >= _FEWEST_ROWS else 0
        detail = f"irises move {way} as it grows, by {score:+.1f} standard errors"
        if abs(score) > _SURE:
            yield Check.that(f"gaze {name} sign", score > 0, detail)
        else:
            yield Check(f"gaze {name} sign", "undecided", "too few strips, or too little movement")


def _dark_centre(strip: np.ndarray) -> np.ndarray:
    """The (row, column) of the darkest iris-sized patch, as the mean of both eyes."""
    grey = cv2.GaussianBlur(cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 5)
    return np.mean([cv2.minMaxLoc(grey[window])[2][::-1] for window in _EYE_WINDOWS], 0)


def _score(inputs: np.ndarray, outcome: np.ndarray, which: int, freedom: int) -> float:
    """One coefficient of a linear regression, over its standard error."""
    inverse = np.linalg.pinv(inputs.T @ inputs)
    slopes = inverse @ inputs.T @ outcome
    variance = np.sum((outcome - inputs @ slopes) ** 2) / freedom * inverse[which, which]
    return float(slopes[which] / np.sqrt(variance + 1e-12))
