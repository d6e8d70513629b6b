"""A strip file under construction, in `<name>.partial/`. It grows by whole subjects."""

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

from ..camera import VirtualCamera
from ..errors import GazeError
from ..files import atomic, write_json
from ..strip_format import skipped_path
from .rollback import LoggedFile, roll_back
from .tasks import Part, part_dtype

_COPY_BYTES = 8 * 2**20


@dataclass
class Progress:
    """What has been committed. Replacing its file is the commit."""

    job: dict[str, str]
    subjects: int = 0
    kept: int = 0
    strips_bytes: int = 0
    skipped_bytes: int = 0
    intrinsics: list[str] = field(default_factory=list)


def partial_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.partial")


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    return ", ".join(key for key in {**old, **new} if old.get(key) != new.get(key))


class PartialFile:
    """Opens where the last run of the same job stopped. The caller holds the output's lock."""

    def __init__(self, output: Path, job: dict[str, str], overwrite: bool) -> None:
        self.output = output
        self._folder = partial_folder(output)
        self._strips, self.skipped = self._folder / "strips", self._folder / "skipped"
        self._record = self._folder / "progress.json"
        self.progress = Progress(job)
        if self._record.exists() and self._strips.exists():
            stored = Progress(**json.loads(self._record.read_bytes()))
            if stored.job == job:
                self.progress = stored
            elif not overwrite:
                raise GazeError(
                    f"{self._folder} is an unfinished run that differs in "
                    f"{differences(stored.job, job)}. Repeat its line, or pass --overwrite."
                )
        if not self.progress.subjects:
            self._record.unlink(missing_ok=True)
            self.discard()
        shutil.rmtree(self._folder / "parts", ignore_errors=True)
        self.parts = self._folder / "parts" / uuid.uuid4().hex
        """Where this run's workers write. A killed run's stragglers cannot."""
        self.parts.mkdir(parents=True)
        roll_back(self._strips, self._undo_log(), self.progress.strips_bytes)
        with self.skipped.open("ab") as skipped:
            skipped.truncate(self.progress.skipped_bytes)
        write_json(self._record, asdict(self.progress))

    def add_subject(self, subject: str, parts: Sequence[Part], crop: VirtualCamera) -> None:
        progress, undo_log = self.progress, self._undo_log()
        kept = sum(len(part.names) for part in parts)
        intrinsics = {source for part in parts for source in part.intrinsics}
        if kept:
            with self._hdf5() as file:
                group = file.create_group(subject)
                group.attrs["intrinsics"] = ", ".join(sorted(intrinsics))
                _write_rows(group, parts, part_dtype(crop))
        with self.skipped.open("a") as lines:
            for skip in (skip for part in parts for skip in part.skipped):
                entry = {"subject": subject, "file_name": skip.name, "reason": skip.reason}
                print(
                    json.dumps(entry | {"detail": skip.detail, "frames": skip.frames}), file=lines
                )
            lines.flush()
            os.fsync(lines.fileno())
        progress.subjects += 1
        progress.kept += kept
        progress.strips_bytes = self._strips.stat().st_size
        progress.skipped_bytes = self.skipped.stat().st_size
        progress.intrinsics = sorted(intrinsics.union(progress.intrinsics))
        write_json(self._record, asdict(progress))
        undo_log.unlink(missing_ok=True)

    def finish(self, attributes: Mapping[str, object]) -> None:
        with self._hdf5() as file:
            file.attrs.update(attributes, intrinsics=", ".join(self.progress.intrinsics))
        with atomic(skipped_path(self.output)) as temporary:
            shutil.copyfile(self.skipped, temporary)
        self._strips.replace(self.output)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _undo_log(self) -> Path:
        # Numbered, so that a log whose changes were committed is never replayed.
        return self._folder / f"undo-{self.progress.subjects}"

    @contextmanager
    def _hdf5(self) -> Iterator[h5py.File]:
        with LoggedFile(self._strips, self._undo_log()) as stream:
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
