"""What the releases share that keep each subject's faces in one HDF5 file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import h5py
import numpy as np

from ...errors import GazeError, UnusableFrame
from ...media.entries import Entry
from ...store.strip_format import read_only
from ..frames import Recording

MAX_ZIPPED_BYTES = 64 * 2**20
"""HDF5 jumps about in a file, and each jump back inflates a zip's member from its start."""
_MOST_ROWS_AT_ONCE = 64


def recordings(
    files: Mapping[str, Entry], recording: Callable[[str, Entry], Recording]
) -> Iterator[Recording]:
    """A file that was cut short costs only its own subject."""
    for subject, file in files.items():
        try:
            yield recording(subject, file)
        except UnusableFrame as problem:
            yield Recording.left_out(subject, problem.reason, 1, problem.detail)


@contextmanager
def _readable(file: Entry) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnusableFrame("unreadable file", f"{file} is not whole HDF5: {error}") from None


def columns(file: Entry, *names: str) -> list[h5py.Dataset | None]:
    """Those datasets, or None for one that is not there. The file is open while they live."""
    if file.archive and file.archive.name.lower().endswith(".zip") and file.size > MAX_ZIPPED_BYTES:
        raise GazeError(f"{file.name} is too large to read inside {file.archive}. Unpack that.")
    with _readable(file):
        opened = h5py.File(file.open()) if file.archive else read_only(Path(file.path))
        found = map(opened.get, names)
        return [column if isinstance(column, h5py.Dataset) else None for column in found]


def values(file: Entry, column: h5py.Dataset) -> np.ndarray:
    with _readable(file):
        return column[:].astype(float)


def pictures(
    file: Entry, column: h5py.Dataset, to_rgb: Callable[[np.ndarray], np.ndarray]
) -> list[Callable[[], np.ndarray]]:
    """A function for each row that reads its picture."""
    # A compressed chunk may span rows, and would be inflated again for each of them.
    step = min(column.chunks[0] if column.chunks else 1, _MOST_ROWS_AT_ONCE)
    block = lru_cache(1)(lambda number: column[number * step : (number + 1) * step])

    def read(row: int) -> np.ndarray:
        with _readable(file):
            return to_rgb(block(row // step)[row % step])

    return [partial(read, row) for row in range(len(column))]
