"""The whole of `gaze inspect`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..files import AnyPath, refuse_existing
from ..pipeline.summary import count_flags, frames_in_all, tally
from ..store.strip_file import StripFile
from ..store.strip_format import skipped_path
from .check import Check
from .checks import run_checks
from .sample import Sample

LABELS = ("gaze pitch", "gaze yaw", "head pitch", "head yaw")


@dataclass(frozen=True)
class Range:
    """Degrees."""

    least: float
    mean: float
    most: float
    deviation: float


@dataclass(frozen=True)
class Report:
    file: Path
    strips: int
    subjects: dict[str, int]
    provenance: dict[str, str]
    ranges: dict[str, Range]
    without_gaze: int
    flagged: dict[str, int]
    skipped: dict[str, int]
    checks: list[Check]
    frames: int | None
    """Those kept and those skipped. None if the list of skipped frames is not beside the file."""

    @property
    def headline(self) -> str:
        if self.frames is None:
            return f"{self.strips:,} kept, of an unknown number"
        return f"{self.strips:,} of {self.frames:,} kept"

    @property
    def failures(self) -> list[str]:
        return [check.name for check in self.checks if check.verdict == "FAILED"]


def inspect(file: AnyPath, html: AnyPath | None = None, overwrite: bool = False) -> Report:
    """Report what a strip file holds, and check it. `html` also gets the report as a page."""
    strips = StripFile(file)
    if html is not None:
        refuse_existing(Path(html), overwrite, "--html", ".html")
    sample, degrees = Sample.spread_over(strips), np.degrees(strips.labels(), dtype=float)
    known = {
        name: angles[np.isfinite(angles)] for name, angles in zip(LABELS, degrees.T, strict=True)
    }
    listing = skipped_path(strips.path)
    skipped, _ = tally(listing)
    report = Report(
        strips.path,
        len(strips),
        strips.counts,
        {name: str(value) for name, value in strips.attributes.items() if name != "job"},
        {name: Range(a.min(), a.mean(), a.max(), a.std()) for name, a in known.items() if len(a)},
        len(strips) - len(known["gaze yaw"]),
        count_flags(strips.flags()),
        skipped,
        run_checks(strips, sample),
        frames_in_all(len(strips), skipped) if listing.exists() else None,
    )
    if html is not None:
        from .page import write_page

        write_page(Path(html), report, strips, sample)
    return report
