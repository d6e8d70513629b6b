"""Ways in which a strip file can be wrong. Each check yields nothing where it does not apply."""

import os
import posixpath
import sys
from collections.abc import Iterator

import h5py
import numpy as np

from ..angles import error_degrees, label_errors
from ..errors import GazeError
from ..files import AnyPath
from ..geometry.head_pose import Pose
from ..geometry.normalization import View
from ..readers.columbia import angles_in
from ..store.strip_file import StripFile
from ..store.strip_format import Flag, open_hdf5
from . import picture_checks
from .check import Check
from .mirroring import mirrored
from .sample import Sample

IGNORE_VARIABLE = "GAZE_IGNORE_CHECKS"
# GazeCapture's orientation: the label that it decides, and that label's usual sign.
_USUAL_SIGNS = {1: (0, -1), 2: (0, 1), 3: (1, 1), 4: (1, -1)}
_passed: set[tuple] = set()


def run_checks(strips: StripFile, sample: Sample, labels: bool = True) -> list[Check]:
    """Every check that applies to the file, or without `labels` only those of its pictures."""
    layout = _layout(strips)
    checks = [layout, *picture_checks.readable(sample)]
    if layout.verdict == "ok":
        checks += [_flags(strips), *picture_checks.eyes(sample), *picture_checks.colours(sample)]
    if labels:
        checks.append(units := _radians(strips))
        if layout.verdict == "ok":
            checks += [*_geometry(strips, sample), *_orientations(strips), *_columbia_names(strips)]
        if units.verdict == "ok":
            checks += [*mirrored(strips, sample), *picture_checks.signs(sample)]
    return checks


def open_checked(path: AnyPath, labels: bool = True) -> StripFile:
    """Open a strip file for a command, and refuse it if it fails a check of `gaze inspect`.

    Pass `labels=False` for a file whose labels will not be used.
    """
    strips, ignored = StripFile(path), os.environ.get(IGNORE_VARIABLE, "")
    if (key := (strips.path.resolve(), strips.identity, labels, ignored)) in _passed:
        return strips
    for check in run_checks(strips, Sample.spread_over(strips), labels):
        if check.verdict != "FAILED" or check.name in map(str.strip, ignored.split(",")):
            continue
        problem = f"{strips.path} fails the check `{check.name}`: {check.detail}."
        if not _is_decisive(check, strips):
            print(f"Caution: {problem}", file=sys.stderr)
            continue
        raise GazeError(
            f"{problem} Mend it or preprocess it again. If `gaze inspect --html` shows that it is "
            f"right after all, set {IGNORE_VARIABLE}='{check.name}'."
        )
    _passed.add(key)
    return strips


def _is_decisive(check: Check, strips: StripFile) -> bool:
    if check.name == "flags":  # Blinks spoil no label, and files of 0.1 have many false ones.
        return bool(np.mean(strips.flags() & ~np.uint8(Flag.BLINK) > 0) > 0.5)
    # Other programs may put the eyes elsewhere in a crop, and a young model draws them badly.
    if check.name in ("eyes", "upright"):
        return "landmarker" in strips.attributes
    return True


def _flags(strips: StripFile) -> Check:
    flagged = np.count_nonzero(strips.flags())
    detail = f"{flagged:,} of {len(strips):,} rows are flagged"
    return Check.that("flags", 2 * flagged <= len(strips), detail)


def _layout(strips: StripFile) -> Check:
    with open_hdf5(strips.path) as file:
        for subject, count in strips.counts.items():
            for name, member in file[subject].items():
                if not isinstance(member, h5py.Dataset) or member.shape[:1] != (count,):
                    return Check("layout", "FAILED", f"{subject}/{name} should have {count} rows")
                if member.is_virtual or member.file != file:
                    return Check("layout", "FAILED", f"{subject}/{name} lives in another file")
    return Check("layout", "ok", "every column has one row for each strip")


def _radians(strips: StripFile) -> Check:
    labels = strips.labels()
    bad = int(((np.abs(labels) > np.pi).any(1) | np.isnan(labels[:, 2:]).any(1)).sum())
    return Check.that(
        "units", not bad, f"{bad:,} rows have no head pose or an angle beyond pi, as degrees would"
    )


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
