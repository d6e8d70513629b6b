"""Whose strips a run learns from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked
from gazeprep.store.mixing import AnyPaths, as_paths, require_alike
from gazeprep.store.splits import SourceSplit, load_split, reconciled, source_split
from gazeprep.store.strip_file import StripFile

from .datasets import LabelledStrips, Strips

Splits = Mapping[StripFile, SourceSplit]
"""A run's sources, in order, each with the division of its subjects."""


def open_sources(paths: AnyPaths, mixed_poses: bool) -> list[StripFile]:
    files = [open_checked(path) for path in as_paths(paths)]
    require_alike(files, mixed_poses)
    return files


def numbered[Value](name: str, values: Iterable[Value]) -> dict[str, Value]:
    """Return `source`, `source_2` and so on, so that a run of one source is stored as it was."""
    return {f"{name}_{n}" if n > 1 else name: value for n, value in enumerate(values, 1)}


@dataclass(frozen=True)
class Domains:
    splits: Splits
    source: LabelledStrips
    target: Strips

    @classmethod
    def open(
        cls,
        source: AnyPaths,
        target: AnyPath | None,
        fewest_strips: int,
        equalized: bool,
        among: Sequence[str] | None = None,
        mixed_poses: bool = False,
    ) -> Domains:
        """With no `target`, the source's pictures take its place. `among` all train, if given."""
        files = open_sources(source, mixed_poses)
        unlabelled = open_checked(target, labels=False) if target else None
        seen = load_split(unlabelled).seen if unlabelled else []
        splits = reconciled(
            {
                file: SourceSplit(list(among), [], [])
                if among
                else source_split(file, _allowed(file, unlabelled, seen) if unlabelled else None)
                for file in files
            }
        )
        train = {}
        for file, split in splits.items():
            train[file] = [name for name in split.train if file.counts[name] >= fewest_strips]
            if not train[file]:
                raise GazeError(
                    f"No training subject of {file.path} has {fewest_strips} strips. "
                    "Lower fewest_strips with --config."
                )
        pictures = Strips.of({unlabelled: seen} if unlabelled else train, equalized)
        return cls(splits, LabelledStrips.of(train, equalized), pictures)

    @property
    def identity(self) -> dict[str, dict]:
        """The target's labels are no part of it."""
        source, target = (
            [{"content": p.file.fingerprint(labels), "subjects": p.subjects} for p in strips.parts]
            for strips, labels in ((self.source, True), (self.target, False))
        )
        return numbered("source", source) | numbered("target", target)


def _allowed(source: StripFile, target: StripFile, seen: list[str]) -> list[str]:
    """Leave out the target's unseen people, if the files are one or were selected from one."""
    own, its = source.fingerprint(False), target.fingerprint(False)
    if own == its:
        return seen
    unseen = {(o.content or its, o.name) for name, o in target.origins.items() if name not in seen}
    allowed = [n for n, o in source.origins.items() if (o.content or own, o.name) not in unseen]
    if not allowed:
        raise GazeError(
            f"Every subject of {source.path} is an unseen subject of {target.path}. "
            "Leave that source out, or split the target again."
        )
    return allowed
