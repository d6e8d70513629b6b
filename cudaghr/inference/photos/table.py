"""Estimates as CSV or JSON, a row at a time. Column names carry their units."""

import csv
import filecmp
import io
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gazeprep.angles import to_angles
from gazeprep.errors import printable
from gazeprep.files import AnyPath, atomic, claimed, refuse_existing

from .estimate import Estimate

_ANGLES = ("gaze_pitch_deg", "gaze_yaw_deg", "head_pitch_deg", "head_yaw_deg")
_NUMBERS = (
    *_ANGLES,
    *(f"camera_{name}" for name in _ANGLES),
    *(f"camera_gaze_{axis}" for axis in "xyz"),
    *(f"camera_eyes_{axis}_mm" for axis in "xyz"),
)
_ON_SCREEN = ("screen_x_px", "screen_y_px", "screen_x_mm", "screen_y_mm")


def as_row(estimate: Estimate) -> dict[str, Any]:
    labels, view, numbers = estimate.labels, estimate.view, np.full(len(_NUMBERS), np.nan)
    if labels is not None:
        numbers[:4] = np.degrees(labels)
        if view is not None:
            directions = view.direction(labels.reshape(2, 2))
            numbers[4:] = *np.degrees(to_angles(directions)).ravel(), *directions[0], *view.origin
    names = _NUMBERS
    if estimate.screen_px is not None:
        names, numbers = names + _ON_SCREEN, np.r_[numbers, estimate.screen_px, estimate.screen_mm]
    known = (number if math.isfinite(number) else None for number in numbers.round(4).tolist())
    columns = dict(zip(names, known, strict=True))
    place = {key: printable(v) if key == "file" else v for key, v in estimate.place.items()}
    remark = printable(estimate.remark)
    return place | columns | {"intrinsics": estimate.intrinsics, "remark": remark}


def write_table(estimates: Iterable[Estimate], stream: TextIO, as_json: bool) -> int:
    """Returns the number of rows."""
    count = 0
    for count, row in enumerate(map(as_row, estimates), 1):
        if as_json:
            stream.write(("[\n" if count == 1 else ",\n") + json.dumps(row))
        else:
            stream.write(_line(row) * (count == 1) + _line(map(_as_text, row.values())))
    if as_json:
        stream.write("\n]\n" if count else "[]\n")
    return count


def save_table(
    estimates: Iterable[Estimate],
    output: AnyPath,
    overwrite: bool = False,
    carries_on: bool = False,
) -> int:
    """Write CSV or JSON, by the name. A run that `carries_on` may find its own table there."""
    path = Path(output)
    with claimed(path):
        refuse_existing(path, overwrite or carries_on, suffix=(".csv", ".json"))
        with atomic(path) as temporary:
            with temporary.open("w", encoding="utf-8", newline="") as stream:
                count = write_table(estimates, stream, path.suffix.lower() == ".json")
            if path.exists() and not filecmp.cmp(temporary, path, shallow=False):
                refuse_existing(path, overwrite)
    return count


def _line(cells: Iterable[object]) -> str:
    """`csv` quotes a carriage return only if its own lines end in one."""
    csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(cells)
    return line.getvalue()[:-2] + "\n"


def _as_text(value: object) -> object:
    """A name that a spreadsheet would take for a formula gets an apostrophe."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
    return f"'{value}" if is_formula else value
