"""The whole of `gaze select`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import h5py

from ..errors import GazeError
from ..files import AnyPath, atomic, claimed, refuse_existing, refuse_input, require_space
from ..progress import progress_bar
from ..store.mixing import AnyPaths, as_paths, require_alike
from ..store.strip_file import StripFile
from ..store.strip_format import open_hdf5, skipped_path
from .choice import Choice, choose
from .copying import copy_rows
from .provenance import FIRST_ROW, attributes, skipped_entries


@dataclass(frozen=True)
class Selection:
    output: Path
    strips: int
    available: int
    """The strips of all inputs."""
    subjects: dict[str, int]
    emptied: list[str]
    """Subjects that are left out because all their rows are flagged."""


def select(
    files: AnyPaths,
    output: AnyPath,
    *,
    subjects: Sequence[str] | None = None,
    every: int = 1,
    unflagged: bool = False,
    prefix: bool = False,
    mixed_poses: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Selection:
    """Merge strip files, or take some subjects or rows of them, into a new strip file.

    `unflagged` leaves out the rows with any flag, and `every` then keeps each subject's first row
    and every nth after it. Two subjects of one name are an error unless `prefix` puts each file's
    name before those of its subjects. The output records where each subject and row came from.

    >>> select(["data/lab.h5", "data/home.h5"], "data/both.h5", every=5, prefix=True)
    """
    paths, output = as_paths(files), Path(output)
    refuse_input(output, *paths)
    if skipped_path(output).resolve() in [skipped_path(Path(path)).resolve() for path in paths]:
        raise GazeError(f"-o {output} differs from an input only in its ending. Choose another.")
    with claimed(output):
        refuse_existing(output, overwrite, suffix=(".h5", ".hdf5"))
        opened = [StripFile(path) for path in paths]
        asked = choose(opened, subjects, every, unflagged, prefix)
        if not (choices := [choice for choice in asked if len(choice.rows)]):
            raise GazeError("Every row of those subjects is flagged. Leave out --unflagged.")
        used = list(dict.fromkeys(choice.file for choice in choices))
        if len(used) > 1:
            _require_mergeable(used, mixed_poses)
        counts = {choice.name: len(choice.rows) for choice in choices}
        require_space(output, sum(counts.values()) * math.prod(used[0].shape))
        with atomic(output) as temporary:
            _write(temporary, used, choices, {"every": every, "unflagged": unflagged}, progress)
            _list_skipped(skipped_path(output), used, asked)
    emptied = [choice.name for choice in asked if choice.name not in counts]
    return Selection(output, sum(counts.values()), sum(map(len, opened)), counts, emptied)


def _require_mergeable(files: Sequence[StripFile], mixed_poses: bool) -> None:
    from ..inspection.checks import open_checked  # It is slow to import, and one file needs none.

    require_alike(files, mixed_poses)
    if len(kinds := {file.equalized: file.path for file in files}) > 1:
        raise GazeError(
            f"The strips of {kinds[True]} are equalized, and those of {kinds[False]} are not. "
            "To train on both, give each with its own --source."
        )
    # Among the rows of a good file, a wrong sign or colour would pass every later check.
    for file in files:
        open_checked(file.path)


def _write(
    path: Path,
    files: Sequence[StripFile],
    choices: Sequence[Choice],
    options: Mapping[str, object],
    progress: bool,
) -> None:
    root, groups = attributes(files, choices, options)
    total = sum(len(choice.rows) for choice in choices)
    with (
        h5py.File(path, "w", locking=False) as written,
        progress_bar("select", total, "strip", progress) as bar,
    ):
        written.attrs.update(root)
        for file, own in groupby(zip(choices, groups, strict=True), lambda pair: pair[0].file):
            with open_hdf5(file.path) as source:
                for choice, facts in own:
                    group = written.create_group(choice.name)
                    group.attrs.update(facts)
                    copy_rows(choice, source[choice.subject], group, bar.update)
                    if FIRST_ROW not in group:
                        group[FIRST_ROW] = choice.rows


def _list_skipped(path: Path, files: Sequence[StripFile], choices: Sequence[Choice]) -> None:
    """A list that lacked one input's frames would overstate the share that was kept."""
    if not all(skipped_path(file.path).exists() for file in files):
        path.unlink(missing_ok=True)
        return
    with atomic(path) as temporary, temporary.open("w") as lines:
        for file in files:
            lines.writelines(f"{json.dumps(entry)}\n" for entry in skipped_entries(file, choices))
