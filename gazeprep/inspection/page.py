"""A report as one self-contained HTML page."""

import heapq
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from .. import pages
from ..geometry.arrows import with_arrows
from ..geometry.camera import VirtualCamera
from ..pipeline.summary import frames_in_all, read_skipped, tally
from ..sampling import spread
from ..store.strip_file import StripFile
from ..store.strip_format import Flag, skipped_path
from .reasons import REASONS
from .sample import Sample

_STRIPS, _WORST, _SKIPPED, _FOR_EACH_FLAG = 48, 12, 500, 4
_CARD_WIDTH = 256


def write_page(path: Path, report: object, strips: StripFile, sample: Sample) -> None:
    listing = skipped_path(strips.path)
    lost: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in read_skipped(listing):
        lost[entry["subject"]][entry["reason"]] += entry["frames"]
    shown = [sample.rows[at] for at in spread(len(sample.rows), _STRIPS)]
    worst = _worst_fits(strips)
    pages.write_page(
        path,
        __package__,
        report=report,
        reasons=REASONS,
        examples=tally(listing)[1],
        listing=listing.name,
        density=_density(np.degrees(strips.labels())),
        strips=_cards(Sample(strips, shown), strips.crop),
        flagged=_cards(Sample(strips, _flagged_rows(strips)), strips.crop),
        worst=_cards(Sample(strips, worst), strips.crop),
        fit_errors=worst,
        yields={
            name: (strips.counts.get(name, 0), frames_in_all(0, lost[name]))
            for name in strips.counts | lost
        },
        skipped=list(islice(read_skipped(listing), _SKIPPED)),
    )


def _cards(sample: Sample, crop: VirtualCamera) -> list[dict]:
    # The arrows are drawn at the card's size, so that they are as fine on an eye as on a face.
    scale = _CARD_WIDTH / max(crop.width, crop.height)
    size = [max(1, round(side * scale)) for side in (crop.width, crop.height)]
    method = cv2.INTER_AREA if scale <= 1 else cv2.INTER_CUBIC
    return [
        {
            "place": place,
            "degrees": np.degrees(labels).tolist(),
            "has_gaze": np.isfinite(labels[:2]).all(),
            "flags": Flag(flags).words,
            "image": with_arrows(cv2.resize(pixels, size, interpolation=method), labels, crop),
        }
        for place, pixels, labels, flags in zip(
            sample.rows, sample.pixels, sample.labels, sample.flags, strict=True
        )
    ]


def _flagged_rows(strips: StripFile) -> list[tuple[str, int]]:
    """A few for each flag, since a rare one would seldom be in an even sample."""
    flags, chosen = strips.flags()[: len(strips)], set()
    for flag in Flag:
        rows = np.flatnonzero(flags & flag.value)
        chosen.update(rows[spread(len(rows), _FOR_EACH_FLAG)].tolist())
    starts = np.cumsum([0, *strips.counts.values()])
    owners = {row: np.searchsorted(starts, row, "right") - 1 for row in sorted(chosen)}
    return [(strips.subjects[at], row - int(starts[at])) for row, at in owners.items()]


def _worst_fits(strips: StripFile) -> dict[tuple[str, int], float]:
    candidates = []
    for subject in strips.subjects if strips.has_column("fit_error") else ():
        errors = np.nan_to_num(strips.column("fit_error", subject)[: strips.counts[subject]])
        candidates += [(errors[row], subject, int(row)) for row in np.argsort(errors)[-_WORST:]]
    return {(s, row): float(error) for error, s, row in heapq.nlargest(_WORST, candidates) if error}


def _density(degrees: np.ndarray) -> Figure:
    figure = Figure((9, 4.2), layout="constrained")
    reach = np.abs(degrees[np.isfinite(degrees)]).max(initial=30)
    for axes, name, pairs in zip(
        figure.subplots(1, 2), ("Gaze", "Head"), np.hsplit(degrees, 2), strict=True
    ):
        pitch, yaw = pairs[np.isfinite(pairs).all(1)].T
        bins = int(np.clip(len(yaw) ** 0.5, 15, 80))
        axes.hist2d(yaw, pitch, bins, range=[(-reach, reach)] * 2, cmin=1)
        axes.set(title=name, xlabel="yaw (+ is image left)", ylabel="pitch (+ is up)", aspect=1)
        axes.invert_xaxis()
    return figure
