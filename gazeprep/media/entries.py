"""Files and folders of a dataset as it was downloaded: on disk, or inside nested archives."""

import hashlib
import os
import posixpath
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import IO

import charset_normalizer

from ..errors import GazeError, UnusableFrame
from . import archives

MAX_FILE_BYTES = 256 * 2**20
"""For what is read whole: one image or one annotation file."""
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Those of Excel and Notepad. A table has too few words to judge by, so the first fit is taken."""
MAX_SEARCH_DEPTH = 7
_STRAYS = {"__macosx", "thumbs.db", "desktop.ini", ".ds_store"}


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts p2 before p10."""
    runs = re.split(r"([0-9]+)", name.casefold())
    return [int(run) if odd % 2 else run for odd, run in enumerate(runs)], name


@dataclass(frozen=True)
class Entry:
    """A file or folder to read, on a disk or in an archive. Its letter case is forgiven."""

    path: str
    archive: Entry | None = None

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Entry:
        if not Path(path).exists():
            raise GazeError(f"{path} does not exist. Name the dataset's folder or archive.")
        return cls(Path(path).resolve().as_posix())

    def __str__(self) -> str:
        return f"{self.archive}/{self.path}".rstrip("/") if self.archive else self.path

    def __truediv__(self, relative: str) -> Entry:
        """A path below this one. Annotations supply these, so they may not lead elsewhere."""
        relative = relative.replace("\\", "/")
        has_drive = ":" in relative and PureWindowsPath(relative).drive
        if relative.startswith("/") or has_drive or "\0" in relative or ".." in relative.split("/"):
            raise UnusableFrame("path outside the dataset", relative)
        return Entry(posixpath.normpath(posixpath.join(self.path, relative)), self.archive)

    @property
    def name(self) -> str:
        if self.archive and not self.path:
            return re.sub(r"(?i)\.(zip|tar|tar\.gz|tgz)$", "", self.archive.name)
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Entry:
        return Entry(posixpath.dirname(self.path), self.archive)

    @property
    def is_archive(self) -> bool:
        return self.path.lower().endswith(archives.SUFFIXES) and not self.is_folder

    @property
    def is_folder(self) -> bool:
        if self.archive:
            return self.path in _index(self.archive).folders
        return Path(self.path).is_dir()

    def entered(self) -> Entry:
        """An archive as the folder that it holds. Anything else as it is."""
        return Entry("", self) if self.is_archive else self

    def listing(self, hidden: bool = False) -> dict[str, bool]:
        """This folder's children in natural order, and whether each is a folder."""
        found = self._children()
        wanted = (name for name in found if (hidden or name[0] != ".") and not _is_stray(name))
        return {name: found[name] for name in sorted(wanted, key=natural_order)}

    def _children(self) -> dict[str, bool]:
        if self.archive:
            return _index(self.archive).folders.get(self.path, {})
        if not self.is_folder:
            return {}
        return {  # A link that leads in a circle makes `is_dir` raise.
            child.name: Path(child).is_dir() if child.is_symlink() else child.is_dir()
            for child in os.scandir(self.path)
        }

    def children(self, pattern: str = ".*") -> list[Entry]:
        matches = re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch
        return [self.child(name) for name in self.listing() if matches(name)]

    def child(self, name: str) -> Entry:
        return Entry(posixpath.join(self.path, name), self.archive)

    def find(self, wanted: Callable[[Entry], bool], depth: int = 0) -> Iterator[Entry]:
        """The outermost folders and archives that are `wanted`, however they are nested."""
        if wanted(self):
            yield self
        elif self.is_archive:
            yield from self.entered().find(wanted, depth)
        elif depth < MAX_SEARCH_DEPTH:
            for name, is_folder in self.listing().items():
                if is_folder or name.lower().endswith(archives.SUFFIXES):
                    yield from self.child(name).find(wanted, depth + 1)

    def resolved(self) -> Entry | None:
        """This entry as it is really spelt, or None if it is not there."""
        if self.archive:
            index = _index(self.archive)
            if self.path in index.members or self.path in index.folders:
                return self
        elif Path(self.path).exists():
            return self
        parent = self.parent.resolved()
        name = parent and _spellings(parent, parent._disk_stamp).get(self.name.casefold())
        found = parent.child(name) if parent and name else None
        return found if found and (self.archive or Path(found.path).exists()) else None

    def exists(self) -> bool:
        return self.resolved() is not None

    @property
    def stamp(self) -> str:
        """Changes when this file does, or a file below this folder, but not when it is moved."""
        found = self.resolved()
        if found and found.is_folder:
            return digest(found._stamps_below())
        if found and self.archive:
            return _index(self.archive).members[found.path].stamp
        return _file_stamp(found.path) if found else "missing"

    def _stamps_below(self, depth: int = 0) -> Iterator[str]:
        members = _index(self.archive).members if self.archive else None
        for name, is_folder in sorted(self._children().items()):
            if name[0] == "." or _is_stray(name):
                continue
            yield name
            if not is_folder:  # A dataset has millions, so each takes one look-up.
                path = posixpath.join(self.path, name)
                yield members[path].stamp if members else _file_stamp(path)
            elif depth < MAX_SEARCH_DEPTH:
                yield from self.child(name)._stamps_below(depth + 1)

    @property
    def _disk_stamp(self) -> str:
        return self.archive._disk_stamp if self.archive else _file_stamp(self._existing().path)

    @property
    def size(self) -> int:
        path = self._existing().path
        return (
            _index(self.archive).members[path].size if self.archive else Path(path).stat().st_size
        )

    def _existing(self) -> Entry:
        if found := self.resolved():
            return found
        raise UnusableFrame("missing file", str(self))

    def open(self) -> IO[bytes]:
        if not self.archive:
            with suppress(OSError):
                return open(self.path, "rb")  # noqa: PTH123 - pathlib would double the time
        found = self._existing()
        if found.is_folder:
            raise UnusableFrame("missing file", f"{self} is a folder")
        try:
            if self.archive:
                return _index(self.archive).members[found.path].open()
            return Path(found.path).open("rb")
        except (*archives.READ_ERRORS, PermissionError) as error:
            raise UnusableFrame("unreadable file", f"{self}: {error}") from None

    def read(self) -> bytes:
        try:
            with self.open() as stream:
                size = self.size if self.archive else os.fstat(stream.fileno()).st_size
                if size > MAX_FILE_BYTES:
                    limit = f"{self}: the limit is {MAX_FILE_BYTES // 2**20} MB"
                    raise UnusableFrame("file too large", limit)
                return stream.read(size)
        except archives.READ_ERRORS as error:
            raise UnusableFrame("unreadable file", f"{self}: {error}") from None


def digest(texts: Iterable[str]) -> str:
    """A short stamp that changes when any of the texts does."""
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:16]


def _file_stamp(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib would double the time
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}"


def _is_stray(name: str) -> bool:
    """Whether a file manager made it for its own use."""
    return name.startswith("._") or name.casefold() in _STRAYS


@lru_cache(maxsize=16)
def _spellings(folder: Entry, stamp: str) -> dict[str, str]:
    return {name.casefold(): name for name in folder.listing()}


def _index(archive: Entry) -> archives.Archive:
    return _open_archive(archive, archive._disk_stamp, (os.getpid(), threading.get_ident()))


@lru_cache(maxsize=3)
def _open_archive(archive: Entry, stamp: str, reader: tuple[int, int]) -> archives.Archive:
    """A file position cannot be shared, so each process and thread is its own `reader`."""
    try:
        return archives.Archive(archive.open(), archive.name)
    except archives.READ_ERRORS as error:
        raise UnusableFrame("damaged archive", f"{archive}: {error}. Copy it again.") from None


def read_text(file: Entry) -> str:
    fitting = charset_normalizer.from_bytes(file.read(), cp_isolation=_ENCODINGS, threshold=9)
    if not fitting:
        raise UnusableFrame("bad annotation", f"{file} is not text. Save it as UTF-8.")
    return str(min(fitting, key=lambda match: _ENCODINGS.index(match.encoding)))
