"""What makes two runs the same job. Where the raw data lies is no part of it."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from ..readers.frames import Recording

RULES_KEY, RULES = "the rules for faces and flags", "2"
"""Raise it when the same frames would give other rows, so that old and new are never mixed."""


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def subject_digests(recordings: Sequence[Recording], unstamped: str) -> dict[str, str]:
    """Each changes when that subject's raw data does. `unstamped` stands in for an empty stamp."""
    facts: dict[str, list[tuple[int, str]]] = {}
    for recording in recordings:
        facts.setdefault(recording.subject, []).append(
            (recording.count, recording.stamp or unstamped)
        )
    return {subject: digest(own) for subject, own in facts.items()}


def difference(stored: Mapping[str, str], job: Mapping[str, str]) -> str:
    """The end of a sentence about the stored job, or nothing if it is the same."""
    if stored.get(RULES_KEY) != job.get(RULES_KEY) and "--landmarker" in stored.keys() & job:
        return "comes from another release, which found faces and flagged blinks differently"
    keys = [key for key in {**stored, **job} if stored.get(key) != job.get(key)]
    return f"differs in {', '.join(keys)}" if keys else ""
