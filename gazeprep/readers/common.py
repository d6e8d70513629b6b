"""What several readers share: finding subjects, and rows of numbers in text files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..errors import GazeError, UnusableFrame
from ..media.entries import Entry, read_text

_SEPARATORS = re.compile(r"[\s,;|]+")


def one_each(found: Iterable[Entry], name: Callable[[Entry], str]) -> dict[str, Entry]:
    """Entries by name. An archive gives way to its unpacked copy. Other repeats are refused."""
    chosen: dict[str, Entry] = {}
    for entry in sorted(found, key=_packing):
        first = chosen.setdefault(name(entry), entry)
        if first != entry and _packing(first) == _packing(entry):
            raise GazeError(f"{name(entry)} is in both {first} and {entry}. Name just one copy.")
    return chosen


def _packing(entry: Entry) -> int:
    return (_packing(entry.archive) if entry.archive else 0) + entry.is_archive


def rows(file: Entry, starts_a_row: str) -> Iterator[tuple[str, list[str]]]:
    """The place and fields of each row, from the first that matches, without blanks."""
    started = False
    for number, line in enumerate(read_text(file).splitlines(), 1):
        fields = [field.strip("\"'") for field in _SEPARATORS.split(line)]
        fields = [field for field in fields if field]
        if not fields or fields[0].startswith("#"):
            continue
        started = started or bool(re.fullmatch(starts_a_row, fields[0], re.IGNORECASE))
        if started:
            yield f"{file} line {number}", fields
    if not started:
        raise UnusableFrame("bad annotation", f"{file} has no rows of the expected kind")


def numbers(place: str, fields: Sequence[str], count: int) -> np.ndarray:
    try:
        values = np.array(fields, float)
    except ValueError as error:
        raise UnusableFrame("bad annotation", f"{place}: {error}") from None
    if len(values) != count or not np.isfinite(values).all():
        problem = f"expected {count} finite numbers with decimal points, found {len(values)} values"
        raise UnusableFrame("bad annotation", f"{place}: {problem}")
    return values
