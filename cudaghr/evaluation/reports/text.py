"""An evaluation as plain text for a terminal, and its leading table as Markdown."""

import re
import textwrap

from ..results import Evaluation
from .conclusion import conclusion
from .tables import PARTNERS, Cell, Table, setting_lines

_WIDTH = 100


def aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table]


def as_text(evaluation: Evaluation, details: bool = False) -> list[str]:
    """The leading table and its conclusion. `details` adds the other subsets and judges."""
    table = Table.leading(evaluation)
    verdict, *evidence = conclusion(table)
    lines = [*_table(table), "", *_wrapped(verdict), *_wrapped(" ".join(evidence)), ""]
    for caution in evaluation.cautions:
        lines += [*_wrapped(f"Caution: {caution}"), ""]
    lines += _wrapped(
        f"* marks the best. Below a mean is its 95% interval over subjects. {PARTNERS}"
    )
    for heading, meaning in table.legend:
        lines += _wrapped(f"  {heading:17}{meaning}", indent=19)
    if details:
        for other in table.others():
            lines += ["", *_table(other)]
        return [*lines, "", *setting_lines(evaluation)]
    return [
        *lines,
        "",
        "Every subset and judge is in --html, --json and `gaze evaluate --details`.",
    ]


def _wrapped(text: str, indent: int = 0) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def _table(table: Table) -> list[str]:
    lines = [table.title, *_wrapped(" ".join(table.judge_notes))]
    for block in table.blocks:
        rows = [["", *(column.heading for column in block.columns)]]
        for name, cells in block.rows:
            rows.append([name, *(cell.number + "*" * cell.is_best for cell in cells)])
            if any(spans := [cell.span() for cell in cells]):
                rows.append(["", *spans])
        lines += ["", block.title, *aligned(rows)]
    return lines


def as_markdown(evaluation: Evaluation, subset: str | None = None, intervals: bool = True) -> str:
    """Return the leading table, or that of another subset, with the best values in bold."""

    def written(cell: Cell) -> str:
        number = f"**{cell.number}**" if cell.is_best else cell.number
        return f"{number} ({cell.span()})" if intervals and cell.interval else number

    rows: list[list[str]] = []
    for block in Table.leading(evaluation, subset).blocks:
        headings = [block.title, *(column.heading for column in block.columns)]
        rows.append([f"**{heading}**" for heading in headings] if rows else headings)
        rows += [[_escaped(name), *map(written, cells)] for name, cells in block.rows]
    if not rows:
        return ""
    width = max(map(len, rows))
    lines = ["| " + " | ".join(row + [""] * (width - len(row))) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * width + "|", *lines[1:], ""])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))
