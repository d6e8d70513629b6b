"""Whose strips a run learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked
from gazeprep.store.splits import SourceSplit, load_split, source_split

from .datasets import LabelledStrips, Strips


@dataclass(frozen=True)
class Domains:
    split: SourceSplit
    source: LabelledStrips
    target: Strips

    @classmethod
    def open(
        cls,
        source: AnyPath,
        target: AnyPath | None,
        fewest_strips: int,
        equalized: bool,
        among: Sequence[str] | None = None,
    ) -> "Domains":
        """With no `target`, the source's pictures take its place. `among` all train, if given."""
        labelled = open_checked(source)
        unlabelled = open_checked(target, labels=False) if target else labelled
        seen = load_split(unlabelled).seen if target else None
        is_one_file = labelled.fingerprint(False) == unlabelled.fingerprint(False)
        split = (
            SourceSplit(list(among), [], [])
            if among
            else source_split(labelled, seen if is_one_file else None)
        )
        if not (train := [name for name in split.train if labelled.counts[name] >= fewest_strips]):
            raise GazeError(
                f"No training subject of {source} has {fewest_strips} strips. "
                "Lower fewest_strips with --config."
            )
        pictures = Strips(unlabelled, seen or train, equalized)
        return cls(split, LabelledStrips(labelled, train, equalized), pictures)

    @property
    def identity(self) -> dict[str, dict]:
        """The target's labels are no part of it."""
        source, target = self.source, self.target
        return {
            "source": {"content": source.file.fingerprint(), "subjects": source.subjects},
            "target": {"content": target.file.fingerprint(False), "subjects": target.subjects},
        }
