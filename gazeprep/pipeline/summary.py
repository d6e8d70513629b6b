"""What a run kept and left out."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import GazeError
from ..media.listing import NOT_MEDIA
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
    outputs: list[Path]
    """`output`, then the files of any further crops, which have the same rows."""
    xgaze_layout: dict[str, int] | None = None
    """The faces in each part of ETH-XGaze's layout, if that was asked for."""

    @classmethod
    def of(cls, outputs: list[Path], was_finished: bool = False) -> Summary:
        strips = StripFile(output := outputs[0])
        return cls(
            output,
            len(strips.subjects),
            len(strips),
            count_flags(strips.flags()),
            *tally(skipped_path(output)),
            strips.attributes["intrinsics"],
            was_finished,
            int(np.isnan(strips.labels()[:, :2]).any(1).sum()),
            outputs,
        )


def frames_in_all(kept: int, skipped: Mapping[str, int]) -> int:
    """Files that are no pictures are listed as skipped, but were never frames."""
    return kept + sum(count for reason, count in skipped.items() if reason != NOT_MEDIA)


def count_flags(flags: np.ndarray) -> dict[str, int]:
    counts = {flag.words: int(np.count_nonzero(flags & flag.value)) for flag in Flag}
    return {words: count for words, count in counts.items() if count}


def read_skipped(path: Path) -> Iterator[dict]:
    if path.exists():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _entry(line, f"{path} line {number}")


def _entry(line: bytes, place: str) -> dict:
    try:
        entry = json.loads(line)
        texts = {key: str(entry[key]) for key in ("subject", "file_name", "reason", "detail")}
        return texts | {"frames": int(entry["frames"])}
    except ValueError, KeyError, TypeError:
        raise GazeError(f"{place} is damaged. Copy the file again, or delete it.") from None


def tally(path: Path) -> tuple[dict[str, int], dict[str, str]]:
    """How many frames were skipped for each reason, and an example of each."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for entry in read_skipped(path):
        counts[entry["reason"]] += entry["frames"]
        example = entry["file_name"] + (f": {entry['detail']}" if entry["detail"] else "")
        examples.setdefault(entry["reason"], example)
    return dict(counts.most_common()), examples
