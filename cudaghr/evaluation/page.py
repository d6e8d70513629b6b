"""An evaluation as one HTML page, with the paper's Figure 3."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gazeprep import pages
from gazeprep.angles import error_degrees
from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from ..data.datasets import LabelledStrips, Strips
from ..data.images import tiled
from .measures import ERRORS, Scored, angles_for, drawn_by, one_at_a_time, read
from .protocols import GAZE, HEAD
from .requests import DrawnFile
from .results import Evaluation
from .tables import HEADINGS, cell, setting_lines, tables

_EXAMPLES, _BIN_DEGREES, _FEWEST_IN_A_BIN = 8, 5, 5


def write_page(
    path: Path,
    evaluation: Evaluation,
    models: Sequence[Scored],
    judge: Scored,
    source: StripFile,
    target: StripFile,
) -> None:
    subset, subjects = next(iter(evaluation.subsets.items()))
    pages.write_page(
        path,
        __package__,
        evaluation=evaluation,
        setting=setting_lines(evaluation),
        tables=list(tables(evaluation)),
        subset=subset,
        examples=_examples(
            models, judge, source, Strips(target, subjects, all(m.card.equalized for m in models))
        ),
        curves=_against_angle(evaluation, subjects),
        per_subject=_per_subject(evaluation),
    )


def _examples(
    models: Sequence[Scored], judge: Scored, source: StripFile, target: Strips
) -> dict[str, np.ndarray]:
    """A file of drawn strips cannot draw others, so its column stays white."""
    guides = LabelledStrips(source, source_split(source).train, target.equalized)
    rows, pixels = guides.spread(_EXAMPLES), target.pixels(target.spread(_EXAMPLES))
    asked, own = one_at_a_time(guides.labels[rows]), read(judge, pixels, target.equalized)
    drawn = [
        np.full_like(pixels[:, None].repeat(3, 1), 255)
        if isinstance(model, DrawnFile)
        else drawn_by(model, pixels, asked, target.equalized, angles_for(model, judge, own))[0]
        for model in models
    ]
    return {
        name: tiled(np.stack([guides.pixels(rows), pixels, *(each[:, at] for each in drawn)], 1))
        for at, name in enumerate(("Gaze", "Head"), 1)
    }


def _against_angle(evaluation: Evaluation, subjects: list[str]) -> Figure:
    measures, figure = evaluation.measures, Figure((10, 4), layout="constrained")
    rows = np.isin(measures.subjects, subjects)
    for at, (axes, factor) in enumerate(zip(figure.subplots(1, 2), (GAZE, HEAD), strict=True)):
        bins = error_degrees(measures.wanted[rows, factor], [0, 0]) // _BIN_DEGREES
        filled = [b for b in np.unique(bins) if (bins == b).sum() >= _FEWEST_IN_A_BIN]
        for style, (judge, errors) in zip(
            cycle(("--", "-", ":", "-.")), measures.errors.items(), strict=False
        ):
            for place in range(len(evaluation.models)):
                means = [errors[rows, place, at][bins == b].mean() for b in filled]
                middles = (np.array(filled) + 0.5) * _BIN_DEGREES
                axes.plot(middles, means, f"C{place}o{style}", label=f"model {place + 1}, {judge}")
        axes.set(title=HEADINGS[2 + at], xlabel="angle asked for (degrees from frontal)")
        axes.set(ylabel="error (degrees)", ylim=0)
    axes.legend()
    return figure


def _per_subject(evaluation: Evaluation) -> list[list[str]]:
    rows = {
        (subject, evaluation.models[place], judge): [cell(n, means[n]) for n in ("lpips", *ERRORS)]
        for judges in evaluation.verdicts.values()
        for judge, verdict in judges.items()
        for place, score in verdict.models.items()
        for subject, means in score.per_subject.items()
    }
    return [
        ["Subject", "Model", "Judge", *HEADINGS[1:]],
        *([*key, *rows[key]] for key in sorted(rows)),
    ]
