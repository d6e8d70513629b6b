"""An evaluation's leading table as LaTeX, which needs no package."""

from ..results import Evaluation
from .columns import Column
from .conclusion import conclusion
from .tables import Cell, Table, setting_lines

_ESCAPES = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
_RULE = r"\hline\noalign{\smallskip}"


def as_latex(evaluation: Evaluation) -> str:
    table = Table.leading(evaluation)
    blocks = table.blocks
    width = 1 + max((len(block.columns) for block in blocks), default=0)

    def row(cells: list[str]) -> str:
        return " & ".join(cells + [""] * (width - len(cells))) + r" \\"

    notes = [*conclusion(table), *evaluation.cautions, *setting_lines(evaluation)]
    lines = [f"% {note.translate(_ESCAPES)}" for note in notes]
    lines += [
        r"\begin{table*}",
        r"\centering\small\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_caption(table).translate(_ESCAPES)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{@{{}}l{'c' * (width - 1)}@{{}}}}",
    ]
    for block in blocks:
        lines += [_RULE, rf"\multicolumn{{{width}}}{{@{{}}l}}{{\emph{{{block.title}}}}} \\"]
        lines += [row(["Method", *map(_heading, block.columns)]), _RULE]
        for name, cells in block.rows:
            lines.append(row([name.translate(_ESCAPES), *map(_number, cells)]))
            if any(spans := [cell.span("--") for cell in cells]):
                lines[-1] += "[-3pt]"
                lines.append(row(["", *(rf"{{\scriptsize {span}}}" for span in spans)]))
    return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table*}", ""])


def _caption(table: Table) -> str:
    backbone = {"alex": "AlexNet", "vgg": "VGG-16"}.get(
        str(table.evaluation.setting["lpips_backbone"])
    )
    sentences = [
        f"{table.title}.",
        "A partner is another real image of the same person.",
        "Angles are degrees, small figures are 95% intervals over subjects, and the best is bold.",
        *([f"LPIPS uses {backbone}."] if backbone else []),
        *table.judge_notes,
    ]
    return " ".join(sentences)


def _heading(column: Column) -> str:
    first, _, rest = column.heading.partition(" ")
    first += r"\,$\uparrow$" if column.higher_is_better else r"\,$\downarrow$"
    return rf"\shortstack{{{first}\\{rest}\strut}}" if rest else first


def _number(cell: Cell) -> str:
    number = "--" if cell.mean is None else cell.number.replace("-", "$-$")
    return rf"\textbf{{{number}}}" if cell.is_best else number
