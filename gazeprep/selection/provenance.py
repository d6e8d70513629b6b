"""What a selection records about where its subjects came from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import printable
from ..pipeline.summary import read_skipped
from ..store.mixing import joined_sources
from ..store.splits import official_parts
from ..store.strip_file import FIRST_CONTENT, FIRST_NAME, UNKNOWN, StripFile
from ..store.strip_format import root_attributes, skipped_path
from .choice import Choice

FIRST_FILE, FIRST_ROW, HISTORY = "original_file", "original_row", "selected"
NOT_SELECTED = "not selected"
_OF_A_FILE = {"dataset", "landmarker", "face_shape", "recentred", "generated"}
"""An earlier merge may have moved these to the groups. They return to the root if they agree."""
_LISTED = ("pose_source", "intrinsics")
"""The root lists every value of these."""


def attributes(
    files: Sequence[StripFile], choices: Sequence[Choice], options: Mapping[str, object]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the root's attributes, and those of each choice's group.

    What holds for every subject is said at the root, and the rest by each subject's group.
    """
    root = root_attributes(files[0].crop)
    own = {*root, "job", HISTORY}
    inherited = {f: {k: v for k, v in f.attributes.items() if k not in own} for f in files}
    contents = {file: file.fingerprint(False) for file in files}
    parts = {file: official_parts(file) for file in files}
    groups, facts = [], []
    for choice in choices:
        file, subject = choice.file, choice.subject
        group = {FIRST_FILE: _name(file), FIRST_NAME: subject, FIRST_CONTENT: contents[file]}
        # An official split that goes by names would not recognize a merged or renamed subject.
        group |= {"part": parts[file][subject]} if subject in parts[file] else {}
        groups.append(group | file.subject_attributes(subject))
        facts.append({"pose_source": UNKNOWN} | inherited[file] | groups[-1])
    of_files = _OF_A_FILE.union(*inherited.values())
    shared = {key: value for key, value in _agreed(facts).items() if key in of_files}
    groups = [
        {key: value for key, value in fact.items() if key in group or key not in shared}
        for group, fact in zip(groups, facts, strict=True)
    ]
    for key in _LISTED:
        if values := [str(fact[key]) for fact in facts if key in fact]:
            shared[key] = joined_sources(values)
    inputs = [{"file": _name(f), "content": contents[f], **_history(f)} for f in files]
    # The job tells by which rules the flags were set. With a new key, it is no finished job.
    job = _agreed([json.loads(file.attributes.get("job", "{}")) for file in files])
    root |= {"job": json.dumps(job | {"the rows, which gaze select chose": "True"})}
    return shared | root | {HISTORY: json.dumps({"from": inputs, **options})}, groups


def _name(file: StripFile) -> str:
    return printable(file.path.name)


def _history(file: StripFile) -> dict[str, object]:
    return {HISTORY: json.loads(file.attributes[HISTORY])} if HISTORY in file.attributes else {}


def _agreed(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        key: value
        for key, value in mappings[0].items()
        if all(key in other and np.array_equal(other[key], value) for other in mappings)
    }


def skipped_entries(file: StripFile, choices: Sequence[Choice]) -> Iterator[dict[str, Any]]:
    """The file's skipped frames of the chosen subjects, and the rows that were not selected."""
    own = {choice.subject: choice for choice in choices if choice.file is file}
    for entry in read_skipped(skipped_path(file.path)):
        if entry["subject"] in own:
            yield entry | {"subject": own[entry["subject"]].name}
    for subject, choice in own.items():
        if frames := file.counts[subject] - len(choice.rows):
            entry = {"subject": choice.name, "file_name": subject, "reason": NOT_SELECTED}
            yield entry | {"detail": f"left in {_name(file)}", "frames": frames}
