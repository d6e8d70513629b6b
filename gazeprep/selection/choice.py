"""Which rows of which subjects a selection takes, and under what names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import GazeError, printable
from ..store.dataset import is_kept
from ..store.strip_file import StripFile
from ..store.strip_format import NO_FLAGS


@dataclass(frozen=True, eq=False)
class Choice:
    """Some rows of one subject of an input."""

    file: StripFile
    subject: str
    rows: np.ndarray
    name: str
    """The subject's name in the output."""


def choose(
    files: Sequence[StripFile],
    subjects: Sequence[str] | None,
    every: int,
    unflagged: bool,
    prefix: bool,
) -> list[Choice]:
    """Return a choice for each subject that was asked for, even if no row of it is left."""
    if every < 1:
        raise GazeError("--every must be at least 1.")
    everyone = {subject for file in files for subject in file.subjects}
    wanted = {subjects} if isinstance(subjects, str) else everyone if subjects is None else subjects
    if not (wanted := set(filter(None, wanted))):
        raise GazeError("--subjects names nobody.")
    if absent := sorted(wanted - everyone):
        ranges = "; ".join(f"{f.path} has {f.subjects[0]} to {f.subjects[-1]}" for f in files[:3])
        raise GazeError(f"No input has a subject {', '.join(absent[:5])}: {ranges}.")
    choices: dict[str, Choice] = {}
    for file in files:
        for subject in filter(wanted.__contains__, file.subjects):
            name = f"{printable(file.path.stem)}-{subject}" if prefix else subject
            if name in choices:
                remedy = "Rename one file" if prefix else "Pass --prefix"
                raise GazeError(
                    f"{choices[name].file.path} and {file.path} both have a subject {subject}. "
                    f"{remedy}, so that each one's name starts with that of its own file."
                )
            kept = is_kept(file, [subject], ~NO_FLAGS if unflagged else NO_FLAGS)
            choices[name] = Choice(file, subject, np.flatnonzero(kept)[::every].copy(), name)
    return list(choices.values())
