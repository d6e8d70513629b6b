"""A strip file under construction, in `<name>.partial/`. It grows by whole subjects."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import h5py
import numpy as np

from ..errors import GazeError
from ..files import atomic, claimed, write_json
from ..geometry.camera import VirtualCamera
from ..media.entries import natural_order
from ..store.strip_format import skipped_path
from .identity import difference
from .rollback import LoggedFile, roll_back, uninterrupted
from .tasks import Part, part_dtype

_COPY_BYTES = 8 * 2**20


@dataclass
class Progress:
    """What has been committed. Replacing its file is the commit."""

    job: dict[str, str]
    subjects: dict[str, str] = field(default_factory=dict)
    """Each finished one, with the digest of what it was made from."""
    kept: int = 0
    strips_bytes: int = 0
    skipped_bytes: int = 0
    intrinsics: list[str] = field(default_factory=list)


def partial_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.partial")


@contextmanager
def building_place(output: Path) -> Iterator[None]:
    """Claim `output`, clear what a kill left of a finished job, and explain a full disk."""
    folder = partial_folder(output)
    with claimed(output):
        if output.is_file() and not (folder / "strips").exists():
            shutil.rmtree(folder, ignore_errors=True)
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise GazeError(
                f"There is no room left for {output}. Make some, then run the same line again."
            ) from None


def is_built(output: Path) -> bool:
    """Whether a stage of a longer command is done. It clears what a kill left of one that is."""
    with building_place(output):
        return output.exists()


class PartialFile:
    """Opens where the last run of the same job stopped. The caller holds the output's lock.

    `subjects` has a digest of each one's input. Those not yet finished may come, go and change.
    """

    def __init__(
        self, output: Path, job: dict[str, str], subjects: Mapping[str, str], overwrite: bool
    ) -> None:
        self.output, self._subjects = output, subjects
        self._folder = partial_folder(output)
        self._strips, self.skipped = self._folder / "strips", self._folder / "skipped"
        self._record = self._folder / "progress.json"
        self.progress = self._stored(job, overwrite) or Progress(job)
        if not self.progress.subjects:
            self.discard()
        shutil.rmtree(self._folder / "parts", ignore_errors=True)
        self.parts = self._folder / "parts" / uuid.uuid4().hex
        """Where this run's workers write. A killed run's stragglers cannot."""
        self.parts.mkdir(parents=True)
        roll_back(self._strips, self._undo_log(), self.progress.strips_bytes)
        with self.skipped.open("ab") as skipped:
            skipped.truncate(self.progress.skipped_bytes)
        write_json(self._record, asdict(self.progress))

    def _stored(self, job: dict[str, str], overwrite: bool) -> Progress | None:
        if not (self._record.exists() and self._strips.exists()):
            return None
        try:
            stored = Progress(**json.loads(self._record.read_bytes()))
        except ValueError, TypeError:
            problem = "is damaged"
        else:
            if not (problem := difference(stored.job, job)):
                changed = [n for n, was in stored.subjects.items() if self._subjects.get(n) != was]
                if not changed:
                    return stored
                problem = f"holds {changed[0]}, whose raw data has since changed or gone"
        if not overwrite:
            raise GazeError(
                f"{self._folder} is an unfinished run that {problem}. "
                "Choose another output with -o, or pass --overwrite to start again."
            )
        return None

    @contextmanager
    def adding(self, subject: str) -> Iterator[h5py.File]:
        """Whatever the block writes is committed as that subject, whole or not at all."""
        progress, undo_log = self.progress, self._undo_log()
        with self._hdf5() as file:
            yield file
        progress.subjects[subject] = self._subjects[subject]
        progress.strips_bytes = self._strips.stat().st_size
        progress.skipped_bytes = self.skipped.stat().st_size
        write_json(self._record, asdict(progress))
        undo_log.unlink(missing_ok=True)

    def add_subject(self, subject: str, parts: Sequence[Part], crop: VirtualCamera) -> None:
        kept = sum(len(part.names) for part in parts)
        intrinsics = {source for part in parts for source in part.intrinsics}
        with self.adding(subject) as file, self.skipped.open("a") as lines:
            if kept:
                group = file.create_group(subject)
                group.attrs["intrinsics"] = ", ".join(sorted(intrinsics))
                _write_rows(group, parts, part_dtype(crop))
            for skip in (skip for part in parts for skip in part.skipped):
                entry = {"subject": subject, "file_name": skip.name, "reason": skip.reason}
                print(
                    json.dumps(entry | {"detail": skip.detail, "frames": skip.frames}), file=lines
                )
            lines.flush()
            os.fsync(lines.fileno())
            self.progress.kept += kept
            self.progress.intrinsics = sorted(intrinsics.union(self.progress.intrinsics))

    def list_skipped(self) -> None:
        """In the subjects' order, which is not that of the work if one joined late."""
        lines = self.skipped.read_bytes().splitlines(keepends=True)
        lines.sort(key=lambda line: natural_order(json.loads(line)["subject"]))
        with atomic(skipped_path(self.output)) as temporary:
            temporary.write_bytes(b"".join(lines))

    def finish(self, attributes: Mapping[str, object]) -> None:
        with self._hdf5() as file:
            file.attrs.update(attributes)
        self._strips.replace(self.output)
        self.discard()

    def discard(self) -> None:
        self._record.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _undo_log(self) -> Path:
        # Numbered, so that a log whose changes were committed is never replayed.
        return self._folder / f"undo-{len(self.progress.subjects)}"

    @contextmanager
    def _hdf5(self) -> Iterator[h5py.File]:
        with uninterrupted(), LoggedFile(self._strips, self._undo_log()) as stream:
            try:
                with h5py.File(stream, "r+" if self.progress.strips_bytes else "w") as file:
                    yield file
            finally:
                stream.sync()


def _write_rows(group: h5py.Group, parts: Sequence[Part], dtype: np.dtype) -> None:
    names = [name.encode(errors="backslashreplace") for part in parts for name in part.names]
    group["file_name"] = np.array(names, h5py.string_dtype("utf-8", max(map(len, names))))
    columns = {
        name: group.create_dataset(name, (len(names), *dtype[name].shape), dtype[name].base)
        for name in dtype.names or ()
    }
    start, rows_at_once = 0, 1 + _COPY_BYTES // dtype.itemsize
    for part in parts:
        group.attrs.update(part.attributes)
        with part.path.open("rb") as stream:
            while len(rows := np.fromfile(stream, dtype, rows_at_once)):
                for name, column in columns.items():
                    column[start : start + len(rows)] = rows[name]
                start += len(rows)
        part.path.unlink()
    if start != len(names):
        raise GazeError(
            f"Rows of {group.name[1:]} were lost on their way. Run the same line again."
        )
