"""Every metric for every strip: the paper's (section 4.3), and those against a real partner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from gazeprep.angles import error_degrees, label_errors
from gazeprep.progress import progress_bar
from gazeprep.runtime.workers import thread_workers
from gazeprep.store.dataset import StripDataset
from gazeprep.store.strip_file import StripFile

from ..data.images import equalize_all
from ..data.pairs import NO_PARTNER, Density, Pairs
from ..inference.model import Model
from .pictures import PICTURE_SCORES, PictureScorer, RealStrips
from .protocols import GAZE, HEAD, Outside

ERRORS = ("gaze_error", "head_error", "gaze_to_head", "head_to_gaze")
PARTNER_ERRORS = ("partner_gaze_error", "partner_head_error")
PARTNER_SCORES = (*PICTURE_SCORES, *PARTNER_ERRORS)
SAME_HEAD = "same_head_"
SCORES = (*PARTNER_SCORES, *(SAME_HEAD + name for name in PARTNER_SCORES), *ERRORS)
Scored = Model | Outside


@dataclass(frozen=True, eq=False)
class Measures:
    """One row for each strip, with NaN for what was not measured.

    Among models, the last is doing nothing. Among partners, any comes before the same head pose.
    """

    subjects: np.ndarray
    labels: np.ndarray
    wanted: np.ndarray
    partners: np.ndarray
    """(N, 2) rows of these arrays, or NO_PARTNER."""
    judge_errors: dict[str, np.ndarray]
    """By judge, (N, 2): its gaze and head error on the real strip."""
    errors: dict[str, np.ndarray]
    """By judge, (N, models, 4), as in ERRORS."""
    partner_errors: dict[str, np.ndarray]
    """By judge, (N, models, 2 partners, 2), as in PARTNER_ERRORS."""
    pictures: np.ndarray
    """(N, models, 2 partners, 4), as in PICTURE_SCORES."""

    @property
    def lpips(self) -> np.ndarray:
        """(N, models), with any partner."""
        return self.pictures[:, :, 0, 0]

    def scores(self, judge: str, place: int, rows: np.ndarray) -> np.ndarray:
        """Return one model's SCORES for some rows."""
        parts = [self.pictures[rows, place], self.partner_errors[judge][rows, place]]
        with_partners = np.concatenate(parts, -1).reshape(-1, 2 * len(PARTNER_SCORES))
        return np.c_[with_partners, self.errors[judge][rows, place]]


def one_at_a_time(wanted: np.ndarray) -> np.ndarray:
    """Return (N, 3, 4) requests: keep both factors, move gaze alone, and move the head alone."""
    asked = np.full((len(wanted), 3, 4), np.nan, np.float32)
    asked[:, 1, GAZE], asked[:, 2, HEAD] = wanted[:, GAZE], wanted[:, HEAD]
    return asked


def all_requests(target_angles: np.ndarray, labels: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Return `one_at_a_time`, then a request for each column of `partners` (rows of `labels`).

    The second partner has the input's head pose already, so only its gaze is asked for.
    """
    towards = np.where(partners[..., None] == NO_PARTNER, np.nan, labels[partners])
    towards[:, 1:, HEAD] = np.nan
    return np.concatenate([one_at_a_time(target_angles), towards], 1)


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


def angles_for(model: Scored, judge: Scored, readings: np.ndarray) -> np.ndarray | None:
    """The input angles to give a model, from a judge's readings. None lets it read its own.

    A model with a task network goes by that, so that it scores the same alone as in company.
    """
    return readings if model is judge or "estimate" not in model.card.abilities else None


def measure(
    file: StripFile,
    pairs: Sequence[Pairs],
    models: Sequence[Scored],
    judges: Mapping[str, Scored],
    scorer: PictureScorer | None = None,
    *,
    seed: int = 0,
    true_labels: bool = False,
    batch_size: int = 64,
    readers: int = 1,
    progress: bool = False,
) -> Measures:
    """Without a `scorer`, partners are left out, and only ERRORS are measured."""
    dataset = StripDataset(file, [each.subject for each in pairs])
    counts = [len(each.labels) for each in pairs]
    labels, target_angles = (
        np.vstack([getattr(each, name) for each in pairs]) for name in ("labels", "wanted")
    )
    partners = _partners(pairs, seed) if scorer else np.full((len(labels), 2), NO_PARTNER)
    kinds = (partners != NO_PARTNER).any(0).sum()  # Whoever has the second kind has the first.
    firsts = dict(zip(file.counts, accumulate(file.counts.values(), initial=0), strict=False))
    in_file = np.concatenate([firsts[each.subject] + np.arange(len(each.labels)) for each in pairs])
    shape, first_judge = (len(labels), len(models) + 1), next(iter(judges))
    real = {name: np.empty_like(labels) for name in judges}
    errors = {name: np.empty((*shape, len(ERRORS))) for name in judges}
    readings = {name: np.full((*shape, 2, 4), np.nan, np.float32) for name in judges}
    pictures = np.full((*shape, 2, len(PICTURE_SCORES)), np.nan, np.float32)

    def strips(rows: np.ndarray) -> np.ndarray:
        pixels = np.zeros((*rows.shape, *file.shape), np.uint8)
        for index in zip(*np.nonzero(rows != NO_PARTNER), strict=True):
            pixels[index] = dataset[rows[index]]["pixels"]
        return pixels

    def real_strips(rows: np.ndarray, pixels: np.ndarray) -> RealStrips:
        file_rows = np.where(rows == NO_PARTNER, NO_PARTNER, in_file[rows])
        return RealStrips(_equalized(pixels, file.equalized), file_rows)

    def load(start: int) -> tuple[np.ndarray, np.ndarray, RealStrips]:
        rows = np.arange(start, min(start + batch_size, len(labels)))
        others = partners[rows, :kinds]
        return rows, strips(rows), real_strips(others, strips(others))

    with (
        thread_workers(readers) as loader,
        progress_bar("evaluating", len(labels), "strip", progress) as bar,
    ):
        for rows, pixels, others in loader.map(load, range(0, len(labels), batch_size)):
            requests = all_requests(target_angles[rows], labels, partners[rows, :kinds])
            for name, judge in judges.items():
                real[name][rows] = found = read(judge, pixels, file.equalized)
                errors[name][rows, -1] = errors_of(found[:, None].repeat(3, 1), target_angles[rows])
                readings[name][rows, -1] = found[:, None]
            for_partners = []
            for place, model in enumerate(models):
                estimated = angles_for(model, judges[first_judge], real[first_judge][rows])
                input_angles = labels[rows] if true_labels else estimated
                generated, equalized = drawn_by(
                    model, pixels, requests, file.equalized, input_angles
                )
                for name, judge in judges.items():
                    found = read(judge, generated, equalized)
                    errors[name][rows, place] = errors_of(found[:, :3], target_angles[rows])
                    readings[name][rows, place, : found.shape[1] - 3] = found[:, 3:]
                for_partners.append(_equalized(generated[:, 3:], equalized))
            if scorer and kinds:
                pictures[rows, :, :kinds] = scorer(real_strips(rows, pixels), others, for_partners)
            bar.update(len(rows))

    # A strip that is its own partner counts for the paper's LPIPS, and for nothing else.
    is_other = (partners != NO_PARTNER) & (partners != np.arange(len(labels))[:, None])
    pictures[~is_other[:, 0], :, 0, 1:] = np.nan
    partner_errors = {
        name: _against(readings[name], np.where(is_other[..., None], real[name][partners], np.nan))
        for name in judges
    }
    fixed_heads = [at for at, model in enumerate(models) if "head" not in model.card.abilities]
    for name in judges:
        errors[name][:, fixed_heads, 1::2] = partner_errors[name][:, fixed_heads, 0, 1] = np.nan
    return Measures(
        np.repeat(dataset.subjects, counts), labels, target_angles, partners,
        {name: label_errors(found, labels) for name, found in real.items()},
        errors, partner_errors, pictures,
    )  # fmt: skip


def _partners(pairs: Sequence[Pairs], seed: int) -> np.ndarray:
    """Every subject's partners, as rows counted from the first subject's first."""
    starts = accumulate((len(each.labels) for each in pairs), initial=0)
    local = (each.partner_rows(seed) for each in pairs)
    return np.vstack(
        [np.where(r == NO_PARTNER, r, start + r) for r, start in zip(local, starts, strict=False)]
    )


def _equalized(pixels: np.ndarray, already: bool) -> np.ndarray:
    """For strips in any number of leading axes."""
    if already or not pixels.size:
        return pixels
    return equalize_all(pixels.reshape(-1, *pixels.shape[-3:])).reshape(pixels.shape)


def _against(readings: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Gaze and head errors of (N, models, 2, 4) readings, against the partners' (N, 2, 4)."""
    errors = [label_errors(each, partners).reshape(-1, 2, 2) for each in readings.swapaxes(0, 1)]
    return np.stack(errors, 1, dtype=np.float32)


def mean_errors(
    model: Model, judge: Scored, source: StripFile, target: StripFile, subjects: Sequence[str]
) -> np.ndarray:
    """Gaze and head error of the model, of doing nothing, and of the judge on real strips."""
    density = Density.of(source)
    pairs = [Pairs.draw(target, subject, density, seed=0) for subject in subjects]
    measures = measure(target, pairs, [model], {"": judge})
    return np.vstack([measures.errors[""].mean(0)[:, :2], np.nanmean(measures.judge_errors[""], 0)])
