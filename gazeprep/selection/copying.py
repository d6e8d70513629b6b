"""Copying some rows of an HDF5 group, a block at a time."""

import errno
import io
import math
import os
import sys
from collections.abc import Callable, Iterator

import h5py
import numpy as np

from ..errors import GazeError
from .choice import Choice

_BLOCK_BYTES = 2**20
"""A block that stays in the processor's cache between being read and being written."""
_SENT_BYTES = 32 * 2**20
_LARGE_ROW_BYTES = 4096
"""From this size, reading rows one by one is faster than reading those between them too."""


def copy_rows(
    choice: Choice, source: h5py.Group, group: h5py.Group, advance: Callable[[int], object]
) -> None:
    """Copy the chosen rows of every column. `advance` is told how many more strips are written."""
    count = choice.file.counts[choice.subject]
    for name, column in source.items():
        if not isinstance(column, h5py.Dataset) or column.shape[:1] != (count,):
            raise GazeError(
                f"{choice.file.path}: {choice.subject}/{name} should have {count} rows, one for "
                "each strip. Mend it or preprocess it again."
            )
        copy = group.create_dataset(name, (len(choice.rows), *column.shape[1:]), column.dtype)
        copy.attrs.update(column.attrs)
        if name == "pixels" and _sent(column, choice.rows, copy, advance):
            continue
        done = 0
        for block in _blocks(column, choice.rows):
            copy[done : done + len(block)] = block
            done += len(block)
            if name == "pixels":
                advance(len(block))


def _sent(
    column: h5py.Dataset, rows: np.ndarray, copy: h5py.Dataset, advance: Callable[[int], object]
) -> bool:
    """Let the kernel copy a contiguous dataset, which is plain bytes. Return whether it could."""
    if sys.platform != "linux" or (start := column.id.get_offset()) is None:
        return False
    copy[-1] = column[rows[-1]]  # HDF5 gives a dataset its place in the file at the first write.
    size = column.nbytes // len(column)
    step = max(1, _SENT_BYTES // size)
    with io.FileIO(column.file.filename) as old, io.FileIO(copy.file.filename, "r+") as new:
        new.seek(copy.id.get_offset())
        for block in np.split(rows, range(step, len(rows), step)):
            first = new.tell()
            for run in np.split(block, np.flatnonzero(np.diff(block) > 1) + 1):
                at, end = start + int(run[0]) * size, start + (int(run[-1]) + 1) * size
                while at < end:
                    try:
                        at += (sent := os.sendfile(new.fileno(), old.fileno(), at, end - at))
                    except OSError as error:
                        if error.errno in (errno.EINVAL, errno.ENOSYS):  # Not on this filesystem.
                            return False
                        raise
                    if not sent:
                        raise GazeError(f"{old.name} was cut short while it was being read.")
            # This starts the disk's work now, which would otherwise all wait for the final sync.
            os.posix_fadvise(new.fileno(), first, new.tell() - first, os.POSIX_FADV_DONTNEED)
            advance(len(block))
    return True


def _blocks(column: h5py.Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    row_bytes = max(1, column.dtype.itemsize * math.prod(column.shape[1:]))
    # A compressed chunk is unpacked whole, however little of it is read.
    step = max(1, _BLOCK_BYTES // row_bytes, *(column.chunks or ())[:1])
    is_large = row_bytes >= _LARGE_ROW_BYTES
    cuts = range(step, len(rows), step) if is_large else np.flatnonzero(np.diff(rows // step)) + 1
    for some in np.split(rows, list(cuts)):
        span = slice(some[0], some[-1] + 1)
        try:
            if span.stop - span.start == len(some):
                yield column[span]
            else:
                yield column[some] if is_large else column[span][some - span.start]
        except OSError:
            raise GazeError(
                f"{column.file.filename} is damaged in {column.name[1:]}. Copy it again."
            ) from None
