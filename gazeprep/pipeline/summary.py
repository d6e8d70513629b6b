"""What a run kept and left out."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..store.strip_file import StripFile
from ..store.strip_format import Flag, skipped_path


@dataclass(frozen=True)
class Summary:
    output: Path
    subjects: int
    kept: int
    flagged: dict[str, int]
    skipped: dict[str, int]
    """Frames by reason."""
    examples: dict[str, str]
    """The first case of each reason."""
    intrinsics: str
    was_finished: bool
    """An earlier run had done it all."""
    without_gaze: int
    """Kept frames with no gaze label."""

    @classmethod
    def of(cls, output: Path, was_finished: bool = False) -> "Summary":
        strips = StripFile(output)
        return cls(
            output,
            len(strips.subjects),
            len(strips),
            count_flags(strips.flags()),
            *tally(skipped_path(output)),
            strips.attributes["intrinsics"],
            was_finished,
            int(np.isnan(strips.labels()[:, :2]).any(1).sum()),
        )


def count_flags(flags: np.ndarray) -> dict[str, int]:
    counts = {flag.words: int(np.count_nonzero(flags & flag.value)) for flag in Flag}
    return {words: count for words, count in counts.items() if count}


def read_skipped(path: Path) -> Iterator[dict]:
    if path.exists():
        with path.open("rb") as lines:
            yield from map(json.loads, lines)


def tally(path: Path) -> tuple[dict[str, int], dict[str, str]]:
    """How many frames were skipped for each reason, and an example of each."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for entry in read_skipped(path):
        counts[entry["reason"]] += entry["frames"]
        example = entry["file_name"] + (f": {entry['detail']}" if entry["detail"] else "")
        examples.setdefault(entry["reason"], example)
    return dict(counts.most_common()), examples
