"""A report as one self-contained HTML page."""

import heapq
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .. import pages
from ..geometry.arrows import with_arrows
from ..pipeline.summary import read_skipped
from ..sampling import spread
from ..store.strip_file import StripFile
from ..store.strip_format import skipped_path
from .sample import Sample

_STRIPS, _WORST, _SKIPPED = 48, 12, 500


def write_page(path: Path, report: object, strips: StripFile, sample: Sample) -> None:
    lost: Counter[str] = Counter()
    for entry in read_skipped(skipped_path(strips.path)):
        lost[entry["subject"]] += entry["frames"]
    shown = Sample(strips, [sample.rows[at] for at in spread(len(sample.rows), _STRIPS)])
    worst = _worst_fits(strips)
    pages.write_page(
        path,
        __package__,
        report=report,
        density=_density(np.degrees(strips.labels())),
        strips=_cards(shown),
        worst=_cards(Sample(strips, worst)),
        fit_errors=worst,
        yields={name: (strips.counts.get(name, 0), lost[name]) for name in strips.counts | lost},
        skipped=list(islice(read_skipped(skipped_path(strips.path)), _SKIPPED)),
    )


def _cards(sample: Sample) -> list[dict]:
    return [
        {"place": place, "degrees": np.degrees(row).tolist(), "image": with_arrows(pixels, row)}
        for place, pixels, row in zip(sample.rows, sample.pixels, sample.labels, strict=True)
    ]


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
