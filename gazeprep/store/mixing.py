"""Which strip files may be used together, in one selection or as the sources of one run."""

import os
import sys
from collections.abc import Iterable, Sequence

from ..errors import GazeError
from ..files import AnyPath
from .strip_file import UNKNOWN, StripFile

AnyPaths = AnyPath | Sequence[AnyPath]


def as_paths(paths: AnyPaths) -> list[AnyPath]:
    if not (listed := [paths] if isinstance(paths, str | os.PathLike) else list(paths)):
        raise GazeError("The list of strip files is empty. Give at least one.")
    return listed


def joined_sources(sources: Iterable[str]) -> str:
    """Name several sources of poses or intrinsics as one attribute does: `fan, mesh`."""
    known = {name for source in sources for name in source.split(", ")} - {UNKNOWN}
    return ", ".join(sorted(known)) or UNKNOWN


def require_alike(files: Sequence[StripFile], mixed_poses: bool) -> None:
    """Refuse files whose pictures or labels do not mean the same, and one that comes twice."""
    first, contents = files[0], dict[str, StripFile]()
    for file in files if len(files) > 1 else ():
        if file.crop != first.crop:
            raise GazeError(
                f"{file.path} was cropped with {file.crop}, and {first.path} with {first.crop}. "
                "Preprocess them with the same --crop."
            )
        if (twin := contents.setdefault(file.fingerprint(), file)) is not file:
            raise GazeError(f"{twin.path} and {file.path} hold the same strips. Give only one.")
    if mixed_poses:
        return
    by_source = {file.pose_source: file for file in files}
    unknown = by_source.pop(UNKNOWN, None)
    if len(by_source) > 1:
        one, other, *_ = by_source.values()
        raise GazeError(
            f"The head poses of {one.path} come from {one.pose_source}, and those of {other.path} "
            f"from {other.pose_source}. They differ by degrees. Preprocess both in the same way, "
            "or pass --mixed-poses."
        )
    if unknown and by_source:
        print(
            f"Caution: {unknown.path} does not say where its head poses come from, so they may "
            f"differ by degrees from those of {joined_sources(by_source)}.",
            file=sys.stderr,
        )
