"""An evaluation as rows of text, for a terminal, a page or LaTeX."""

from collections.abc import Iterator

from .measures import ERRORS
from .results import Evaluation, JudgeScores, Score

HEADINGS = ("", "LPIPS", "Gaze", "Head", "Gaze to head", "Head to gaze")
Table = list[list[str]]
_LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {symbol: rf"\symbol{{{ord(symbol)}}}" for symbol in "\\~^"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | dict.fromkeys("\r\n", " ")
)


def cell(name: str, mean: float | None, interval: list[float] | None = None) -> str:
    if mean is None:
        return "-"
    digits = 3 if name == "lpips" else 2
    text = f"{mean:.{digits}f}"
    return text + f" ({interval[0]:.{digits}f}-{interval[1]:.{digits}f})" if interval else text


def _row(label: str, score: Score, intervals: bool) -> list[str]:
    shown = score.intervals if intervals else {}
    return [label, *(cell(n, score.means.get(n), shown.get(n)) for n in ("lpips", *ERRORS))]


def _table(verdict: JudgeScores, labels: list[str], intervals: bool) -> Table:
    scores = [(labels[place], score) for place, score in verdict.models.items()]
    scores.append(("doing nothing", verdict.doing_nothing))
    scores.append(("judge on real strips", verdict.own_error))
    return [list(HEADINGS), *(_row(label, score, intervals) for label, score in scores)]


def tables(evaluation: Evaluation, intervals: bool = True) -> Iterator[tuple[str, Table]]:
    for subset, judges in evaluation.verdicts.items():
        for judge, verdict in judges.items():
            title = f"{subset}, {len(evaluation.subsets[subset])} subject(s); judge: {judge}"
            yield title, _table(verdict, evaluation.models, intervals)


def setting_lines(evaluation: Evaluation) -> list[str]:
    facts = {name.replace("_", " "): value for name, value in evaluation.setting.items()}
    facts |= {name: " ".join(some) for name, some in evaluation.subsets.items() if name != "all"}
    return [f"{name}: {value}" for name, value in facts.items() if value is not None]


def aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def as_text(evaluation: Evaluation) -> list[str]:
    lines = [*setting_lines(evaluation), "Angles are degrees, with 95% intervals over subjects."]
    for title, table in tables(evaluation):
        lines += ["", title, *aligned(table)]
    return lines + [f"\nCaution: {caution}" for caution in evaluation.cautions]


def as_latex(evaluation: Evaluation) -> str:
    notes = [*setting_lines(evaluation), *evaluation.cautions]
    lines = [f"% {note.translate(_LATEX)}" for note in notes]
    lines += [r"\begin{tabular}{lrrrrr}", " & ".join(HEADINGS) + r" \\"]
    for title, (_, *rows) in tables(evaluation, intervals=False):
        lines += [r"\hline", rf"\multicolumn{{6}}{{l}}{{\emph{{{title}}}}} \\"]
        lines += [" & ".join(text.translate(_LATEX) for text in row) + r" \\" for row in rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])
