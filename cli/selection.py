"""The command that merges strip files, and takes subjects or rows from them."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Json, MixedPoses, Overwrite, Subjects, names, output, report


def select(
    files: Annotated[list[Path], typer.Argument(help="Strip files. Several are merged.")],
    out: Annotated[Path, output("The new strip file.")],
    subjects: Subjects = None,
    every: Annotated[int, typer.Option(help="Keep one row in N of each subject.")] = 1,
    unflagged: Annotated[
        bool, typer.Option("--unflagged", help="First leave out the rows with any flag.")
    ] = False,
    prefix: Annotated[
        bool, typer.Option("--prefix", help="Put each file's name before those of its subjects.")
    ] = False,
    mixed_poses: MixedPoses = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Merge strip files, or take some of their subjects or rows."""
    from gazeprep import select

    done = select(
        files,
        out,
        subjects=names(subjects),
        every=every,
        unflagged=unflagged,
        prefix=prefix,
        mixed_poses=mixed_poses,
        overwrite=overwrite,
    )
    lines = [
        f"{done.output}: {done.strips:,} of {done.available:,} strips, "
        f"{len(done.subjects):,} subject(s)."
    ]
    if done.emptied:
        lines.append(f"Left out, because all their rows are flagged: {', '.join(done.emptied)}.")
    report(done, lines, as_json)
