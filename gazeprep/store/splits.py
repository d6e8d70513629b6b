"""Which subjects a model may see."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from .. import manifests
from ..errors import GazeError
from ..files import claimed, write_json
from .strip_file import StripFile

VALIDATION_SHARE = 0.1
_PARTS = ("train", "val", "test")


@dataclass(frozen=True)
class Split:
    """A target file's subjects. Training sees the pictures of `seen` and nothing of `unseen`."""

    seen: list[str]
    unseen: list[str]
    folds: list[list[str]] = field(default_factory=list)
    """The test subjects of each fold, when the split is one fold of a cross-validation."""


@dataclass(frozen=True)
class SourceSplit:
    """A labelled file's subjects."""

    train: list[str]
    val: list[str]
    test: list[str]


def split_path(strips: Path) -> Path:
    return strips.with_suffix(".split.json")


def make_folds(subjects: Sequence[str], count: int) -> list[list[str]]:
    if not 2 <= count <= len(subjects):
        raise GazeError(f"{len(subjects)} subjects cannot make {count} folds of one or more each.")
    return [fold.tolist() for fold in np.array_split(np.array(subjects), count)]


def split(
    file: str | os.PathLike[str],
    *,
    seen: int | None = None,
    subjects: Sequence[str] | None = None,
    folds: int | None = None,
    leave_one_out: bool = False,
    fold: int = 0,
    overwrite: bool = False,
) -> Split:
    """Choose which subjects of a file training may see, and write `<name>.split.json`.

    They are the first `seen` subjects, those named in `subjects`, or all but one `fold`.
    """
    if [seen is not None, subjects is not None, folds is not None, leave_one_out].count(True) != 1:
        raise GazeError("Give exactly one of --seen, --subjects, --folds and --leave-one-out.")
    strips = StripFile(file)
    everyone, tests = strips.subjects, []
    if seen is not None:
        if not 1 <= seen <= len(everyone):
            raise GazeError(
                f"--seen {seen} does not fit {strips.path}, which has {len(everyone)} subject(s). "
                f"Give a number from 1 to {len(everyone)}."
            )
        chosen = set(everyone[:seen])
    elif subjects is not None:
        chosen = set(strips.select(subjects))
        if not chosen:
            raise GazeError("--subjects names nobody.")
    else:
        tests = make_folds(everyone, len(everyone) if folds is None else folds)
        if not 0 <= fold < len(tests):
            raise GazeError(f"--fold {fold} is not from 0 to {len(tests) - 1}.")
        chosen = set(everyone) - set(tests[fold])
    result = Split(
        [name for name in everyone if name in chosen],
        [name for name in everyone if name not in chosen],
        tests,
    )
    path = split_path(strips.path)
    with claimed(path):
        if path.exists() and not overwrite and _read(path) != result:
            raise GazeError(f"{path} holds another split. Pass --overwrite to replace it.")
        write_json(path, asdict(result))
    return result


def load_split(strips: StripFile) -> Split:
    """Read which of a file's subjects are seen and which unseen, as `split` stored it."""
    path = split_path(strips.path)
    if not path.exists():
        raise GazeError(
            f"{strips.path} has no split. Run `gaze split {strips.path} --seen N` to choose "
            "the subjects that training may see."
        )
    stored = _read(path)
    if not stored.seen or set(stored.seen) & set(stored.unseen):
        raise GazeError(f"{path} needs a seen subject, and none that is both seen and unseen.")
    if absent := sorted({*stored.seen, *stored.unseen} - set(strips.subjects)):
        raise GazeError(
            f"{path} names {', '.join(absent[:5])}, not in {strips.path}. "
            "Run `gaze split` again with --overwrite."
        )
    return stored


def _read(path: Path) -> Split:
    try:
        stored = json.loads(path.read_bytes())
        seen, unseen = ([str(name) for name in stored[key]] for key in ("seen", "unseen"))
        return Split(seen, unseen, stored.get("folds", []))
    except ValueError, KeyError, TypeError:
        raise GazeError(f"{path} is not a split. Run `gaze split` with --overwrite.") from None


def source_split(strips: StripFile, among: Sequence[str] | None = None) -> SourceSplit:
    """Divide a labelled file's subjects into those for training, validation and testing.

    This is the dataset's official split. If that has nobody to validate on, the last tenth do.
    In a merged file, each dataset is divided by itself.
    """
    labelled = [
        name for name in strips.select(among) if np.isfinite(strips.labels(name)).all(1).any()
    ]
    if not labelled:
        raise GazeError(f"{strips.path} has no gaze labels, and a source needs them.")
    official, whole = official_parts(strips), SourceSplit([], [], [])
    for people in strips.by_dataset(labelled):
        train, val, test = ([n for n in people if official.get(n, "train") == p] for p in _PARTS)
        if not val and len(train) > 1:
            held_out = max(1, round(VALIDATION_SHARE * len(train)))
            train, val = train[:-held_out], train[-held_out:]
        whole = SourceSplit(whole.train + train, whole.val + val, whole.test + test)
    if not whole.train:
        raise GazeError(
            f"{strips.path} has only validation and test subjects, so none to train on."
        )
    return reconciled({strips: whole})[strips]


def reconciled(splits: Mapping[StripFile, SourceSplit]) -> dict[StripFile, SourceSplit]:
    """Let nobody validate in one place and train in another, such as in a generated copy.

    Such a person validates in both, unless that would leave a file with nobody to train on.
    """
    held = {file.origins[name] for file, own in splits.items() for name in own.val}
    for file, own in splits.items():
        if (training := {file.origins[name] for name in own.train}) <= held:
            held -= training
    return {
        file: SourceSplit(
            [name for name in own.train + own.val if file.origins[name] not in held],
            [name for name in own.train + own.val if file.origins[name] in held],
            own.test,
        )
        for file, own in splits.items()
    }


def official_parts(strips: StripFile) -> dict[str, str]:
    """Return `train`, `val` or `test` for each subject that its dataset's makers assigned."""
    listed = manifests.load("gazecapture_split") if _is_gazecapture(strips) else {}
    known = {name: part for part in ("test", "val") for name in listed.get(part, ())}
    for subject in strips.subjects:
        if (part := strips.subject_attributes(subject).get("part")) in _PARTS:
            known[subject] = part
    return known


def _is_gazecapture(strips: StripFile) -> bool:
    if "dataset" in strips.attributes:
        return strips.attributes["dataset"] == "gazecapture"
    return all(re.fullmatch(r"0\d{4}", subject) for subject in strips.subjects)
