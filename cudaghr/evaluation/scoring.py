"""The whole of `gaze score`: an estimator's error on labelled strips."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gazeprep.angles import error_degrees, label_errors
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, creating
from gazeprep.geometry.screen import Screen
from gazeprep.inspection.checks import open_checked
from gazeprep.inspection.report import LABELS
from gazeprep.progress import progress_bar
from gazeprep.store.strip_file import StripFile

from ..data.datasets import LabelledStrips, is_trusted
from ..inference.photos.estimate import screens_of, views_of
from ..models.card import UNKNOWN, Card
from .evaluate import Protocol, _opened
from .measures import Scored, read
from .reports.score_plot import plot_scores
from .results import Score

MEASURES = (
    "gaze_error", "constant_gaze_error", "pitch_bias", "yaw_bias", "head_error",
    "screen_error_mm", "screen_error_px",
)  # fmt: skip
_BLOCKS = 12
"""Neighbouring frames err alike, so a subject's interval resamples runs of strips."""
_BIN_DEGREES = 5


@dataclass(frozen=True)
class Errors:
    """Means over some strips, in degrees unless the name has a unit. None where unknown."""

    strips: int
    means: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    """95%."""

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray | None = None) -> Errors:
        if groups is None:
            groups = np.arange(len(values)) * _BLOCKS // len(values)
        found = Score.of(MEASURES, values, groups, seed=0)
        return cls(len(values), found.means, found.intervals)

    def as_json(self) -> dict[str, Any]:
        return {"strips": self.strips, **self.means, "intervals": self.intervals}


@dataclass(frozen=True)
class AngleBin:
    """The strips whose label is nearest to so many `degrees`."""

    degrees: float
    strips: int
    gaze_error: float
    constant_gaze_error: float


@dataclass(frozen=True)
class Scores:
    """The result of `score`. `as_json()` gives it as plain values."""

    model: str
    file: str
    overall: Errors
    subjects: dict[str, Errors]
    by_angle: dict[str, list[AngleBin]]
    """For each of the four labels."""
    seen: list[str]
    """The subjects that the model may have been trained or calibrated on."""
    cautions: list[str]

    def as_json(self) -> dict[str, Any]:
        plain = asdict(self) | {"subjects": {s: e.as_json() for s, e in self.subjects.items()}}
        del plain["overall"]
        return self.overall.as_json() | plain


def score(
    model: Any,
    file: AnyPath,
    *,
    subjects: Sequence[str] | None = None,
    screen: AnyPath | Screen | None = None,
    plot: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Scores:
    """Measure a model's error in gaze and head pose on a labelled strip file, subject by subject.

    `model` is a MODEL, an ONNX file, or any object that fits `Judge`. `screen` takes the place of
    the screens that the file records. `plot` gets a picture of the error by angle.
    """
    outputs = {Path(plot): ("--plot", (".png", ".pdf", ".svg"))} if plot else {}
    with creating(outputs, overwrite):
        strips = open_checked(file)
        loaded = _opened(model, strips.crop, Protocol())
        loaded.card.require_camera_of(strips)
        asked = list(dict.fromkeys(strips.select(subjects)))
        if not (names := [name for name in asked if is_trusted(strips, [name]).any()]):
            raise GazeError(f"{file} has no gaze labels to score by. `gaze estimate` needs none.")
        screens, labelled = screens_of(strips, names, screen), LabelledStrips(strips, names, False)
        labels, owners = labelled.labels, labelled.owners
        found = _readings(loaded, labelled, progress)
        places, pixel_mm = np.full((2, len(labels), 2), np.nan), np.full((len(labels), 2), np.nan)
        shares = places.copy()
        for at, name in enumerate(names):
            if own := screens[name]:
                rows = owners == at
                places[:, rows] = _on_screen(strips, name, own, labels[rows], found[rows])
                pixel_mm[rows], shares[:, rows] = own.pixel_mm, places[:, rows] / own.size_px
        values = _measures(labels, found, places[1] - places[0], pixel_mm)
        seen = [name for name in loaded.card.has_seen(strips) if name in screens]
        counts = {
            "have no label or a doubtful one, and are left out": (
                sum(strips.counts[name] for name in asked) - len(labels)
            ),
            "have a gaze that points away from the screen, and are left out of its error": int(
                (np.isfinite(pixel_mm[:, 0]) & np.isnan(values[:, -1])).sum()
            ),
        }
        scores = Scores(
            str(loaded),
            str(file),
            Errors.of(values, owners if len(names) > 1 else None),
            {name: Errors.of(values[owners == at]) for at, name in enumerate(names)},
            {name: _binned(angles, values) for name, angles in zip(LABELS, labels.T, strict=True)},
            seen,
            _cautions(loaded.card, strips, seen, counts),
        )
        if plot:
            plot_scores(Path(plot), scores.as_json(), shares)
    return scores


def _readings(model: Scored, strips: LabelledStrips, progress: bool) -> np.ndarray:
    found = []
    with progress_bar(strips.file.path.name, len(strips), "strip", progress) as bar:
        for pixels in strips.batches():
            found.append(read(model, pixels, strips.equalized))
            bar.update(len(pixels))
    return np.vstack(found)


def _on_screen(file: StripFile, subject: str, screen: Screen, *labels: np.ndarray) -> np.ndarray:
    """For each set of labels of a subject's trusted rows, the (N, 2) pixels that they point at."""
    views = views_of(file, subject, np.flatnonzero(is_trusted(file, [subject])))
    gaze = np.stack(labels, 1)[..., :2]
    directions = [view.direction(angles) for view, angles in zip(views, gaze, strict=True)]
    return screen.point_of_gaze([[view.origin] for view in views], directions).swapaxes(0, 1)


def _measures(
    labels: np.ndarray, found: np.ndarray, misses: np.ndarray, pixel_mm: np.ndarray
) -> np.ndarray:
    """(N, MEASURES). The constant is the mean of the labels."""
    (gaze, head), true = label_errors(found, labels).T, labels[:, :2]
    constant, bias = error_degrees(true.mean(0, float), true), np.degrees(found[:, :2] - true)
    return np.c_[gaze, constant, bias, head, np.hypot(*(misses * pixel_mm).T), np.hypot(*misses.T)]


def _binned(angles: np.ndarray, values: np.ndarray) -> list[AngleBin]:
    bins = np.round(np.degrees(angles) / _BIN_DEGREES).astype(int) * _BIN_DEGREES
    groups = ((float(middle), values[bins == middle, :2]) for middle in np.unique(bins))
    return [AngleBin(middle, len(errors), *errors.mean(0).tolist()) for middle, errors in groups]


def _cautions(card: Card, file: StripFile, seen: list[str], counts: dict[str, int]) -> list[str]:
    cautions = [f"{count:,} strip(s) {what}." for what, count in counts.items() if count]
    if seen:
        cautions.append(
            f"The model was trained or calibrated on {len(seen)} subject(s) of the same name. "
            "If these are the same recordings, it will do worse on new ones."
        )
    if len({card.pose_source, file.pose_source} - {UNKNOWN}) > 1:
        cautions.append(
            f"The file's head poses come from {file.pose_source} and the model's from "
            f"{card.pose_source}, which adds to the head error."
        )
    return cautions
