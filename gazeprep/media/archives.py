"""Random access to the members of zip and tar files. Nothing is ever extracted by name."""

import gzip
import io
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, cast

from ..errors import GazeError, UnusableFrame

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
READ_ERRORS = (
    EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile,
    NotImplementedError, RuntimeError,  # zipfile's words for an unknown or encrypted member
)  # fmt: skip
MAX_UNPACKED_BYTES = 4 * 2**30
"""For a .tar.gz, which has no index and is inflated into a temporary file."""
MAX_INFLATION = 50
"""Frames are already compressed, so real archives grow by a few percent."""
_BLOCK = 2**20


@dataclass(frozen=True)
class Member:
    size: int
    open: Callable[[], IO[bytes]]
    version: object = None
    """Its checksum or its time, whichever the archive has."""

    @property
    def stamp(self) -> str:
        return f"{self.size}:{self.version}"


class Archive:
    """An index of an archive's files. Links and paths that lead outside refuse to be opened."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.members: dict[str, Member] = {}
        self.folders: dict[str, dict[str, bool]] = {"": {}}
        """For each folder, its children and whether each is a folder."""
        self._stream = stream
        if name.lower().endswith(".zip"):
            zipped = zipfile.ZipFile(stream)
            for info in zipped.infolist():
                if not info.is_dir():
                    member = Member(info.file_size, partial(zipped.open, info), info.CRC)
                    self._add(info.filename, member)
            return
        if name.lower().endswith("gz"):
            with stream:
                self._stream = _inflate(stream, name)
        tar = tarfile.TarFile(fileobj=self._stream)
        with suppress(tarfile.ReadError):  # A partial copy: keep the members before the cut.
            for entry in tar:
                if entry.isreg() and not entry.issparse():
                    opener = cast(Any, partial(tar.extractfile, entry))
                    self._add(entry.name, Member(entry.size, opener, entry.mtime))
                elif not entry.isdir():
                    self._add(entry.name, _refused("link or special file", entry.name))

    def __del__(self) -> None:
        self._stream.close()

    def _add(self, name: str, member: Member) -> None:
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts:
            parts = ["(up)" if part == ".." else part for part in parts]
            member = _refused("path outside the dataset", name)
        self.members["/".join(parts)] = member
        for depth, part in enumerate(parts):
            self.folders.setdefault("/".join(parts[:depth]), {})[part] = depth + 1 < len(parts)


def _refused(reason: str, name: str) -> Member:
    def refuse() -> IO[bytes]:
        raise UnusableFrame(reason, name)

    return Member(1, refuse)


def _inflate(stream: IO[bytes], name: str) -> IO[bytes]:
    limit = min(MAX_UNPACKED_BYTES, MAX_INFLATION * stream.seek(0, io.SEEK_END) + 16 * _BLOCK)
    stream.seek(0)
    inflated = tempfile.TemporaryFile()  # noqa: SIM115 - the Archive closes it
    with gzip.GzipFile(fileobj=stream) as source:
        while block := source.read(_BLOCK):
            inflated.write(block)
            if inflated.tell() > limit:
                raise GazeError(
                    f"{name} unpacks to over {MAX_UNPACKED_BYTES // 2**30} GB or "
                    f"{MAX_INFLATION} times its size. Unpack it yourself if it is genuine."
                )
    inflated.seek(0)
    return inflated
