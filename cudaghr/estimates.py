"""The whole of `gaze estimate`."""

import csv
import io
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gazeprep.files import AnyPath
from gazeprep.strip_file import StripFile

from .evaluation.measures import read
from .model import Model
from .training.strips import Strips

ANGLES = ("gaze_pitch_deg", "gaze_yaw_deg", "head_pitch_deg", "head_yaw_deg")


def estimate_file(
    model: Model, file: AnyPath, subjects: Sequence[str] | None = None
) -> Iterator[dict]:
    strips = StripFile(file)
    model.card.require_camera_of(strips)
    for subject in strips.select(subjects):
        labels = np.vstack([read(model, pixels) for pixels in Strips(strips, [subject]).batches()])
        for row, degrees in enumerate(np.degrees(labels).tolist()):
            known = (round(angle, 3) if math.isfinite(angle) else None for angle in degrees)
            yield {"subject": subject, "row": row, **dict(zip(ANGLES, known, strict=True))}


def as_csv(rows: Sequence[dict]) -> str:
    """A name that a spreadsheet would take for a formula gets an apostrophe."""
    text = io.StringIO()
    table = csv.DictWriter(text, ("subject", "row", *ANGLES), lineterminator="\n")
    table.writeheader()
    for row in rows:
        is_formula = row["subject"].lstrip().startswith(tuple("=+-@"))
        table.writerow(row | {"subject": "'" * is_formula + row["subject"]})
    return text.getvalue().rstrip("\n")
