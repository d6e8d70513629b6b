"""A file whose changes can be undone after a crash.

HDF5 rewrites its metadata in place, so a kill during a write can ruin the whole file. Here the
bytes about to be overwritten go to a log first, as in SQLite's rollback journal.
"""

import io
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..runtime.machine import on_stop_signals

_RECORD = struct.Struct("<QQ")  # Offset and length. The old bytes follow.


class LoggedFile(io.FileIO):
    """For h5py to write through. HDF5 cannot survive a failed write, so `sync` raises it later."""

    def __init__(self, path: Path, log: Path) -> None:
        path.touch()
        super().__init__(path, "r+")
        self._committed = path.stat().st_size
        self._log = log
        self._failure: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        start = self.tell()
        try:
            if not self._failure:
                self._save(start, start + len(view))
                while (done := self.tell() - start) < len(view):
                    super().write(view[done:])
        except OSError as error:
            self._failure = error
        self.seek(start + len(view))
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        size = max(self._committed, self.tell() if size is None else size)
        try:
            super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
        return size

    def sync(self) -> None:
        if self._failure:
            raise self._failure
        os.fsync(self.fileno())

    def _save(self, start: int, stop: int) -> None:
        if start < self._committed:
            old = self.read(min(stop, self._committed) - start)
            self.seek(start)
            with self._log.open("ab") as log:
                log.write(_RECORD.pack(start, len(old)) + old)
                log.flush()
                os.fsync(log.fileno())


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM wait. Raised inside HDF5's call to `write`, they can be swallowed."""
    received: list[int] = []
    try:
        with on_stop_signals(lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def roll_back(path: Path, log: Path, size: int) -> None:
    """Return `path` to what it was when it had `size` bytes and `log` was begun."""
    records, changes = io.BytesIO(log.read_bytes() if log.exists() else b""), []
    while len(header := records.read(_RECORD.size)) == _RECORD.size:
        offset, length = _RECORD.unpack(header)
        changes.append((offset, records.read(length)))
    path.touch()
    with path.open("r+b") as file:
        file.truncate(size)
        for offset, old in reversed(changes):
            file.seek(offset)
            file.write(old)
        file.flush()
        os.fsync(file.fileno())
    log.unlink(missing_ok=True)
