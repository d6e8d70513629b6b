"""Writing a copy of each photo or video, in such a way that an interrupted run carries on."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import UnusableFrame
from ..files import atomic, exclusive, refuse_existing, refuse_input
from . import pictures, video_copy
from .entries import Entry, digest
from .items import Item

Work = Callable[[Item], Iterable[Any]]
"""Writes an item's output, and gives results that JSON can hold."""


class Copies:
    """Until the job ends, each finished copy has a record in a hidden folder.

    Its first line has the stamps of the job, the input and the copy, and the rest are the results.
    It is saved before the copy takes its name, so no kill leaves a copy without a record.
    """

    def __init__(self, records: Path, job: str, overwrite: bool, option: str) -> None:
        self._records, self._job = records, job
        self._overwrite, self._option = overwrite, option
        self.carries_on = False
        """Whether an earlier run of this job finished some of the copies."""

    @classmethod
    @contextmanager
    def at(
        cls,
        output: Path,
        source: Path,
        items: Sequence[Item],
        job: str,
        overwrite: bool,
        option: str = "-o",
    ) -> Iterator[Copies]:
        """Lock `output`, and check every copy's name before any is written.

        `job` stands for the settings. The copies of a job that differs need `overwrite`.
        """
        # A folder's are inside it, since the user may have no right to write beside it.
        folder, name = (output, "gaze") if source.is_dir() else (output.parent, output.name)
        copies = cls(folder / f".{name}.partial", job, overwrite, option)
        was_there = folder.exists()
        try:
            with exclusive(folder / f".{name}.lock", output):
                shutil.rmtree(trash := folder / f".{name}.finished", ignore_errors=True)
                links = (item.path for item in items if item.path.is_symlink())
                linked = {os.path.realpath(link): link for link in links}
                for item in items:
                    copies._check(item, linked.get(os.path.realpath(item.output or ""), source))
                copies.carries_on = any(map(copies._recorded_input, items))
                copies._records.mkdir(exist_ok=True)
                try:
                    yield copies
                except BaseException:
                    with suppress(OSError):
                        copies._records.rmdir()
                    raise
                shutil.rmtree(copies._records.replace(trash))
        finally:
            with suppress(OSError):
                if not was_there:
                    folder.rmdir()  # Only if it is empty.

    def _check(self, item: Item, source: Path) -> None:
        if item.output:
            refuse_input(
                item.output, *filter(Path.exists, (source, item.path)), option=self._option
            )
            kinds = video_copy.SUFFIXES if item.is_video else pictures.SUFFIXES
            replaces = self._overwrite or self._recorded_input(item) is not None
            refuse_existing(item.output, replaces, self._option, kinds)

    def _record(self, item: Item) -> Path:
        return self._records / f"{digest([item.name])}.jsonl"

    def _recorded_input(self, item: Item) -> str | None:
        """The input's stamp, if this job wrote the copy that is there."""
        with suppress(FileNotFoundError), self._record(item).open() as lines:
            job, source, copy = json.loads(lines.readline())
            if (job, copy) == (self._job, Entry(str(item.output)).stamp):
                return source
        return None

    def results(self, work: Work, item: Item) -> Iterator[Any]:
        """What `work` gives for the item, now or in an earlier run of the same job."""
        if self._recorded_input(item) != item.entry.stamp:
            self._write(work, item)
        with self._record(item).open() as lines:
            lines.readline()
            yield from map(json.loads, lines)

    def _write(self, work: Work, item: Item) -> None:
        assert item.output
        stamp, record = item.entry.stamp, self._record(item)
        copy, rows = record.with_suffix(item.output.suffix), record.with_suffix(".rows")
        try:
            with rows.open("w+") as results:
                results.writelines(
                    json.dumps(row) + "\n" for row in work(replace(item, output=copy))
                )
                results.seek(0)
                self._check(item, item.path)
                with atomic(record) as temporary, temporary.open("w") as lines:
                    print(json.dumps([self._job, stamp, Entry(str(copy)).stamp]), file=lines)
                    shutil.copyfileobj(results, lines)
            item.output.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(copy, item.output)
        except UnusableFrame as problem:
            if item.output.exists():
                detail = f"{problem.detail}; its older copy stays".lstrip("; ")
                raise UnusableFrame(problem.reason, detail) from None
            raise
        finally:
            rows.unlink(missing_ok=True)
            copy.unlink(missing_ok=True)
