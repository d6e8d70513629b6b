"""A user's own table of gaze targets, angles or dots, as a spreadsheet saves it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...errors import GazeError
from ...media.entries import Entry, read_text
from ..frames import GazeAngles
from .spreadsheet_numbers import decimal_marks, to_number

Rows = list[tuple[int, list[str]]]
_SEPARATORS = ",;\t| "
_TITLE_ROWS = 50
_FILE_COLUMNS = ("file", "filename", "image", "path")
_LAYOUTS = {
    ("pitchdeg", "yawdeg"): math.pi / 180,
    ("pitchrad", "yawrad"): 1,
    ("xmm", "ymm", "zmm"): 1,
}
_PIXELS = ("xpx", "ypx")
_GAZE_COLUMN = re.compile(r"(pitch|yaw)(deg|rad)?|[xyz]mm|[xy]px")
_UNKNOWN = ("nan", "na", "n/a", "#n/a")
_UNITS = {
    "deg": r"\s*(°|deg(rees?)?)$",
    "rad": r"\s*rad(ians?)?$",
    "mm": r"\s*mm$",
    "px": r"\s*(px|pixels?)$",
}


@dataclass(frozen=True)
class Dot:
    """Pixels from a screen's top left corner."""

    x: float
    y: float


Target = np.ndarray | GazeAngles | Dot | None


@dataclass(frozen=True)
class GazeRow:
    place: str
    file: str
    frame: int | None
    target: Target


def is_gaze_table(file: Entry) -> bool:
    """Every .csv and .tsv is meant as one. Other text files are if their header names gaze."""
    if re.fullmatch(r"(?is)(?!readme).*\.(txt|tab|dat)", file.name):
        with suppress(GazeError):
            return any(map(_GAZE_COLUMN.fullmatch, _cells(file)[0]))
    return file.name.lower().endswith((".csv", ".tsv"))


def read_gaze_table(table: Entry) -> Iterator[GazeRow]:
    """Anything that could be misread is an error, since a wrong label would go unnoticed."""
    header, body = _cells(table)
    if "cameragazex" in header:
        raise GazeError(f"{table} holds estimates from `gaze estimate`, not labels. Move it away.")
    file_column = next(name for name in _FILE_COLUMNS if name in header)
    layouts = [layout for layout in _LAYOUTS if set(layout) <= set(header)]
    if not layouts and set(_PIXELS) <= set(header):  # Beside other labels, pixels are only a note.
        layouts = [_PIXELS]
    if len(layouts) != 1:
        raise GazeError(
            f"{table} needs exactly one of these sets of columns, with the unit in each name: "
            "pitch_deg and yaw_deg; pitch_rad and yaw_rad; x_mm, y_mm and z_mm; or x_px and y_px."
        )
    (layout,) = layouts
    if repeated := [name for name in (file_column, "frame", *layout) if header.count(name) > 1]:
        raise GazeError(f"{table} has the column {repeated[0]} twice. Remove one.")
    records = []
    for line, cells in body:
        place = f"{table} line {line}"
        if any(cells[len(header) :]):
            raise GazeError(f"{place} has more cells than the header. Use decimal points.")
        if list(map(_column_name, cells[: len(header)])) != header:
            records.append(
                (place, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
            )
    for _, record in records:
        record.update({name: _plain(record.get(name, ""), layout) for name in ("frame", *layout)})
    mark = _decimal_mark(table, [record for _, record in records], layout)
    if layout == _PIXELS:
        _require_pixels(table, [record[name] for _, record in records for name in layout], mark)
    for place, record in records:
        frame = to_number(record["frame"] or "0", mark)
        if not record[file_column] or frame is None or frame < 0 or frame % 1:
            raise GazeError(f"{place} needs a file, and for a video a whole frame number from 0.")
        target = _target(place, [record[name] for name in layout], mark, layout)
        yield GazeRow(place, record[file_column], int(frame) if record["frame"] else None, target)


def _plain(text: str, layout: tuple[str, ...]) -> str:
    """Without typography, and without the unit if it is the header's."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").lower()
    return re.sub(next(_UNITS[unit] for unit in _UNITS if layout[0].endswith(unit)), "", text)


def _decimal_mark(table: Entry, records: list[dict[str, str]], layout: tuple[str, ...]) -> str:
    marks = decimal_marks([record[name] for record in records for name in ("frame", *layout)])
    commas = {name: r[name] for r in records for name in ("frame", *layout) if "," in r[name]}
    if len(marks) == 1 or not commas:
        return (marks or ["."])[0]
    if marks and "pitch" in layout[0] and "frame" not in commas:  # No angle has thousands.
        return ","
    raise GazeError(
        f"{table}: the comma in {next(iter(commas.values()))} could mark decimals or thousands. "
        "Use decimal points and no thousands separator."
    )


def _require_pixels(table: Entry, texts: list[str], mark: str) -> None:
    marked = [text for text in texts if mark in text]
    if marked and all(re.fullmatch(r"[1-9][.,]\d{3}", text) for text in marked):
        raise GazeError(
            f"{table}: {marked[0]} could have decimals or thousands. Use no thousands separator."
        )
    if 0 < max((to_number(text, mark) or 0 for text in texts), default=0) <= 1:
        raise GazeError(f"{table} has no x_px or y_px above 1. Give pixels, and not shares.")


def _column_name(text: str) -> str:
    """`Gaze Pitch (degrees)` and `pitch_deg` are the same."""
    name = re.sub(r"[\W_]", "", text.casefold().replace("°", "deg"))
    name = re.sub(r"pixels?$", "px", name)
    return re.sub(r"^(gaze)?(target)?|(?<=deg)rees?$|(?<=rad)ians?$", "", name)


def _cells(table: Entry) -> tuple[list[str], Rows]:
    """The header's names, and the line number and cells of each row below it."""
    text = read_text(table)
    for separator in _SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        filled = (row for row in rows if any(row[1]))
        try:
            for _, (_, cells) in zip(range(_TITLE_ROWS), filled, strict=False):
                header = list(map(_column_name, cells))
                if sum(map(bool, header)) > 1 and set(header) & set(_FILE_COLUMNS):
                    while not header[-1]:
                        header.pop()
                    return _with_units(header, [row for row in filled if not _is_comment(row[1])])
        except csv.Error as error:
            raise GazeError(f"{table} line {reader.line_num}: {error}.") from None
    raise GazeError(
        f"{table} has no header like file,pitch_deg,yaw_deg, separated by commas, semicolons or "
        "tabs. If it is not a table of gaze, move it elsewhere."
    )


def _with_units(header: list[str], body: Rows) -> tuple[list[str], Rows]:
    """A row of units below the header belongs to it."""
    cells = body[0][1] if body else []
    units = [unit if (unit := _column_name(cell)) in _UNITS else "" for cell in cells]
    if any(_column_name(cell) not in ("", *_UNITS, "frame", "frames") for cell in cells):
        return header, body
    pairs = zip(header, units + [""] * len(header), strict=False)
    return [name.removesuffix(unit) + unit for name, unit in pairs], body[1:]


def _is_comment(cells: list[str]) -> bool:
    """Also a row of totals. A file's name has a suffix, whatever it starts with."""
    is_remark = re.match(r"(?i)#|```|(total|sum|mean|average)\b", cells[0])
    return bool(is_remark) and not re.search(r"\.\w{2,4}$", cells[0])


def _target(place: str, texts: list[str], mark: str, layout: tuple[str, ...]) -> Target:
    if not any(texts) or any(text in _UNKNOWN for text in texts):
        return None
    values = []
    for text in texts:
        if (value := to_number(text, mark)) is None:
            raise GazeError(f"{place}: {text!r} is not a number. Write NaN if the gaze is unknown.")
        values.append(value * _LAYOUTS.get(layout, 1))
    if layout == _PIXELS:
        return Dot(*values)
    if len(values) == 3:
        return np.array(values)
    if max(map(abs, values)) > math.pi / 2:
        raise GazeError(f"{place}: an angle is beyond 90 degrees. Check the unit in the header.")
    return GazeAngles(*values)
