"""An evaluation as one HTML page."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gazeprep import pages
from gazeprep.angles import error_degrees
from gazeprep.store.strip_file import StripFile

from ..measures import ERRORS, SAME_HEAD, SCORES
from ..protocols import GAZE, HEAD
from ..results import Evaluation
from .columns import column
from .conclusion import conclusion
from .examples import Examples
from .tables import PARTNERS, Table, setting_lines

_BIN_DEGREES, _FEWEST_IN_A_BIN = 5, 5


def write_page(path: Path, evaluation: Evaluation, examples: Examples, source: StripFile) -> None:
    table = Table.leading(evaluation)
    subjects = evaluation.subsets[table.subset]
    pages.write_page(
        path,
        __package__,
        table=table,
        conclusion=conclusion(table),
        cautions=evaluation.cautions,
        partners=PARTNERS,
        with_partners=examples.with_partners(subjects),
        with_guides=examples.with_guides(subjects, source),
        curves=_against_angle(table),
        per_subject=_per_subject(table),
        setting=setting_lines(evaluation),
    )


def _against_angle(table: Table) -> dict[str, Figure]:
    evaluation, figures = table.evaluation, {}
    measures = evaluation.measures
    rows = np.isin(measures.subjects, evaluation.subsets[table.subset])
    for at, factor in enumerate((GAZE, HEAD)):
        bins = error_degrees(measures.wanted[rows, factor], [0, 0]) // _BIN_DEGREES
        filled = np.array([b for b in np.unique(bins) if (bins == b).sum() >= _FEWEST_IN_A_BIN])
        scored = [p for p, s in table.verdict.models.items() if s.means[ERRORS[at]] is not None]
        if not len(filled) or not scored:
            continue
        heading = column(ERRORS[at]).heading
        figures[heading] = Figure((4.6, 3.4), layout="constrained")
        axes, errors = figures[heading].subplots(), measures.errors[table.judge][rows, :, at]
        means = np.array([errors[bins == b].mean(0) for b in filled])
        middles = (filled + 0.5) * _BIN_DEGREES
        lines = [axes.plot(middles, means[:, place], f"C{place}o-")[0] for place in scored]
        for label in axes.legend(lines, [evaluation.names[p] for p in scored]).get_texts():
            label.set_parse_math(False)  # A name may have dollar signs.
        axes.set(title=heading, xlabel="angle asked for (degrees from frontal)")
        axes.set(ylabel="error (degrees)", ylim=0)
    return figures


def _per_subject(table: Table) -> list[list[str]]:
    shown = [score for score in SCORES if table.ranking(score) and not score.startswith(SAME_HEAD)]
    rows = [
        [subject, name, *(column(s).number(score.per_subject[subject][s]) for s in shown)]
        for subject in table.evaluation.subsets[table.subset]
        for name, score in table.scores.items()
    ]
    return [["Subject", "Model", *(column(score).heading for score in shown)], *rows]
