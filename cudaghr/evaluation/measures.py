"""The paper's metrics for every strip (section 4.3)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gazeprep.angles import error_degrees, label_errors
from gazeprep.progress import progress_bar
from gazeprep.runtime.workers import thread_workers
from gazeprep.store.dataset import StripDataset
from gazeprep.store.strip_file import StripFile

from ..data.images import equalize_all
from ..data.pairs import Density, Pairs
from ..inference.model import Model
from .protocols import GAZE, HEAD, Outside

ERRORS = ("gaze_error", "head_error", "gaze_to_head", "head_to_gaze")
Similarity = Callable[[np.ndarray, np.ndarray], np.ndarray]
Scored = Model | Outside


@dataclass(frozen=True, eq=False)
class Measures:
    """One row for each strip. Among models, the last is doing nothing."""

    subjects: np.ndarray
    wanted: np.ndarray
    judge_errors: dict[str, np.ndarray]
    """By judge, (N, 2): its gaze and head error on the real strip, or NaN."""
    errors: dict[str, np.ndarray]
    """By judge, (N, models, 4), as in ERRORS."""
    lpips: np.ndarray
    """(N, models), or NaN."""


def one_at_a_time(wanted: np.ndarray) -> np.ndarray:
    """Return (N, 3, 4) requests: keep both factors, move gaze alone, and move the head alone."""
    asked = np.full((len(wanted), 3, 4), np.nan, np.float32)
    asked[:, 1, GAZE], asked[:, 2, HEAD] = wanted[:, GAZE], wanted[:, HEAD]
    return asked


def with_partner(asked: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.concatenate([asked, labels[:, None]], 1)


def drawn_by(
    model: Scored,
    pixels: np.ndarray,
    asked: np.ndarray,
    equalized: bool,
    own: np.ndarray | None = None,
) -> tuple[np.ndarray, bool]:
    """Return what a model draws, as far as it is able, and whether that is equalized."""
    if "head" not in model.card.abilities:
        asked = np.where([False, False, True, True], np.nan, asked)
    if own is not None and not np.isfinite(own).all():  # A judge of gaze alone gave them.
        own = None
    return model.variants(pixels, asked, equalized, own), equalized or model.card.equalized


def errors_of(readings: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(N, 4) ERRORS, from a judge's (N, 3, 4) readings of `one_at_a_time`."""
    rebuilt, new_gaze, new_head = readings.swapaxes(0, 1)
    pairs = [(new_gaze, wanted, GAZE), (new_head, wanted, HEAD)]
    pairs += [(new_gaze, rebuilt, HEAD), (new_head, rebuilt, GAZE)]
    return np.stack([error_degrees(a[:, factor], b[:, factor]) for a, b, factor in pairs], 1)


def read(judge: Scored, pixels: np.ndarray, equalized: bool) -> np.ndarray:
    """Return (..., 4) readings of strips in any number of leading axes."""
    labels = np.hstack(judge.estimate(pixels.reshape(-1, *pixels.shape[-3:]), equalized))
    return labels.reshape(*pixels.shape[:-3], 4)


def measure(
    file: StripFile,
    pairs: Sequence[Pairs],
    models: Sequence[Scored],
    judges: Mapping[str, Scored],
    similarity: Similarity | None = None,
    *,
    true_labels: bool = False,
    batch_size: int = 64,
    readers: int = 1,
    progress: bool = False,
) -> Measures:
    """A model that needs an input's own angles gets the first judge's, or the true labels."""
    dataset = StripDataset(file, [own.subject for own in pairs])
    counts = [len(own.labels) for own in pairs]
    starts = np.cumsum([0, *counts[:-1]])
    partners = np.concatenate(
        [start + own.partners for start, own in zip(starts, pairs, strict=True)]
    )
    labels, wanted = (
        np.vstack([getattr(own, name) for own in pairs]) for name in ("labels", "wanted")
    )
    real = {name: np.empty_like(labels) for name in judges}
    errors = {name: np.empty((len(labels), len(models) + 1, len(ERRORS))) for name in judges}
    lpips = np.full((len(labels), len(models) + 1), np.nan)

    def strips(rows: np.ndarray) -> np.ndarray:
        return np.array([dataset[row]["pixels"] for row in rows.tolist()])

    def load(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.arange(start, min(start + batch_size, len(labels)))
        return rows, strips(rows), strips(partners[rows if similarity else rows[:0]])

    with (
        thread_workers(readers) as loader,
        progress_bar("evaluating", len(labels), "strip", progress) as bar,
    ):
        for rows, pixels, others in loader.map(load, range(0, len(labels), batch_size)):
            asked = one_at_a_time(wanted[rows])
            if similarity:
                asked = with_partner(asked, labels[partners[rows]])
                others = equalize_all(others, not file.equalized)
                lpips[rows, -1] = similarity(equalize_all(pixels, not file.equalized), others)
            for name, judge in judges.items():
                real[name][rows] = readings = read(judge, pixels, file.equalized)
                errors[name][rows, -1] = errors_of(readings[:, None].repeat(3, 1), wanted[rows])
            own = (labels if true_labels else next(iter(real.values())))[rows]
            for place, model in enumerate(models):
                drawn, equalized = drawn_by(model, pixels, asked, file.equalized, own)
                for name, judge in judges.items():
                    found = errors_of(read(judge, drawn[:, :3], equalized), wanted[rows])
                    if "head" not in model.card.abilities:
                        found[:, 1::2] = np.nan
                    errors[name][rows, place] = found
                if similarity:
                    lpips[rows, place] = similarity(
                        equalize_all(drawn[:, 3], not equalized), others
                    )
            bar.update(len(rows))
    lpips[np.isnan(labels[partners, 0])] = np.nan
    own_errors = {name: label_errors(readings, labels) for name, readings in real.items()}
    return Measures(np.repeat(dataset.subjects, counts), wanted, own_errors, errors, lpips)


def mean_errors(
    model: Model, judge: Scored, source: StripFile, target: StripFile, subjects: Sequence[str]
) -> np.ndarray:
    """Gaze and head error of the model, of doing nothing, and of the judge on real strips."""
    density = Density.of(source)
    pairs = [Pairs.draw(target, subject, density, seed=0) for subject in subjects]
    measures = measure(target, pairs, [model], {"own": model, "": judge})
    return np.vstack([measures.errors[""].mean(0)[:, :2], np.nanmean(measures.judge_errors[""], 0)])
