"""Numbers as spreadsheets write them, with either decimal mark and with grouped thousands."""

import math
import re
from collections.abc import Collection

_NUMBER = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def decimal_marks(texts: Collection[str]) -> list[str]:
    """The marks, of point and comma, that suit every number among the texts."""
    numbers = [text for text in set(texts) if any(n.fullmatch(text) for n in _NUMBER.values())]
    return [mark for mark, number in _NUMBER.items() if all(map(number.fullmatch, numbers))]


def to_number(text: str, mark: str) -> float | None:
    """None if the text is not a finite number with that decimal mark."""
    if not _NUMBER[mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
    return value if math.isfinite(value) else None
