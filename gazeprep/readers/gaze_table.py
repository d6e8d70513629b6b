"""A user's own table of gaze targets or angles, as a spreadsheet saves it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..entries import Entry
from ..errors import GazeError
from ..frames import GazeAngles
from .common import read_text

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_FILE_COLUMNS = ("file", "filename", "image", "path")
_LAYOUTS = {
    ("pitchdeg", "yawdeg"): math.pi / 180,
    ("pitchrad", "yawrad"): 1,
    ("xmm", "ymm", "zmm"): 1,
}
_UNKNOWN = ("", "nan", "na", "n/a")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class GazeRow:
    place: str
    file: str
    frame: int | None
    target: np.ndarray | GazeAngles | None


def read_gaze_table(table: Entry) -> Iterator[GazeRow]:
    """Anything that could be misread is an error, since a wrong label would go unnoticed."""
    header, body = _cells(table)
    if "cameragazex" in header:
        raise GazeError(f"{table} holds estimates from `gaze estimate`, not labels. Move it away.")
    file_column = next(name for name in _FILE_COLUMNS if name in header)
    layouts = [layout for layout in _LAYOUTS if set(layout) <= set(header)]
    if len(layouts) != 1:
        raise GazeError(
            f"{table} needs exactly one of these sets of columns, with the unit in each name: "
            "pitch_deg and yaw_deg; pitch_rad and yaw_rad; or x_mm, y_mm and z_mm."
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
    texts = [record[name] for _, record in records for name in layout]
    with_comma = [text for text in texts if "," in text]
    unclear = len(layout) == 3 and all(map(_MAYBE_THOUSANDS.fullmatch, with_comma))
    if with_comma and (unclear or any("." in text for text in texts)):
        raise GazeError(
            f"{table}: the comma in {with_comma[0]} could mark decimals or thousands. "
            "Use decimal points and no thousands separator."
        )
    for place, record in records:
        frame = record.get("frame", "")
        if not record[file_column] or not re.fullmatch(r"(\d{1,9}([.,]0+)?)?", frame):
            raise GazeError(f"{place} needs a file, and for a video a whole frame number from 0.")
        index = int(re.split("[.,]", frame)[0]) if frame else None
        target = _target(place, [record[name] for name in layout], _LAYOUTS[layout])
        yield GazeRow(place, record[file_column], index, target)


def _column_name(text: str) -> str:
    """`Gaze Pitch (degrees)` and `pitch_deg` are the same."""
    name = re.sub(r"[\W_]", "", text.casefold().replace("°", "deg"))
    return re.sub(r"^(gaze)?(target)?|(?<=deg)rees?$|(?<=rad)ians?$", "", name)


def _cells(table: Entry) -> tuple[list[str], list[tuple[int, list[str]]]]:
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
                    return header, [row for row in filled if not _is_comment(row[1])]
        except csv.Error as error:
            raise GazeError(f"{table} line {reader.line_num}: {error}.") from None
    raise GazeError(
        f"{table} has no header like file,pitch_deg,yaw_deg, separated by commas, semicolons or "
        "tabs. If it is not a table of gaze, move it elsewhere."
    )


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not re.search(r"\.\w{3,4}$", cells[0])


def _target(place: str, texts: list[str], unit: float) -> np.ndarray | GazeAngles | None:
    if all(text.lower() in _UNKNOWN for text in texts):
        return None
    texts = [text.replace("\N{MINUS SIGN}", "-") for text in texts]
    for text in texts:
        if not (_NUMBER.fullmatch(text) and math.isfinite(float(text.replace(",", ".")))):
            raise GazeError(f"{place}: {text!r} is not a number.")
    values = [float(text.replace(",", ".")) * unit for text in texts]
    if len(values) == 3:
        return np.array(values)
    if max(map(abs, values)) > math.pi / 2:
        raise GazeError(f"{place}: an angle is beyond 90 degrees. Check the unit in the header.")
    return GazeAngles(*values)
