"""Which face in a frame is the recording's own person.

That is whoever appears most often in some frames spread over the whole recording. Those frames are
the same for every worker, so the answer does not depend on how the work is divided.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .appearance import CONTINUOUS, FAMILIAR, STRANGER, Gallery, distances
from .detected import DetectedFace

FEWEST_SAMPLES, MOST_SAMPLES, FRAMES_PER_SAMPLE = 4, 24, 200
_MARGIN = 1.3
"""One distance has to be this many times another for the nearer face to be a clear choice."""
_FEWEST_VOTES, _CLEAR_MAJORITY = 0.12, 0.8
"""A share of the sampled frames, and a share of those that show just one of two people."""
_USUAL_SIZE = 1.5
_BACKGROUND_SIZE = 3
"""Somebody this many times smaller than another is in the background."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """One face in one of the sampled frames."""

    appearance: np.ndarray
    size: float
    off_centre: float
    """Both are shares of the frame's long side."""

    @classmethod
    def of(cls, face: DetectedFace) -> Sighting:
        height, width, _ = face.image.shape
        off_centre = math.hypot(face.box.x - width / 2, face.box.y - height / 2)
        return cls(face.appearance, _size(face), off_centre / max(height, width))

    def is_in_front_of(self, other: Sighting) -> bool:
        is_central = 2 * self.off_centre < other.off_centre
        return self.size > (_USUAL_SIZE if is_central else _BACKGROUND_SIZE) * other.size


class Census:
    """The people in some frames of a recording: its own person, and those seen beside them."""

    def __init__(self, frames: Iterable[Sequence[DetectedFace]]) -> None:
        seen = [[Sighting.of(f) for f in faces if max(f.eyes.presence) > 0] for faces in frames]
        groups, alone = [s for s in seen if len(s) > 1], [s[0] for s in seen if len(s) == 1]
        decided = [(group, best) for group in groups if (best := _most_seen(group, seen))]
        own = [best for _, best in decided]
        self.has_company = bool(groups)
        self._others = _gallery([s for group, best in decided for s in group if s is not best])
        if decided:
            beside = _gallery(own)
            own += [s for s in alone if _apart(s, beside) < _apart(s, self._others)]
        elif 2 * len(alone) > len(seen):
            # Somebody who is unlike four fifths of the rest is only passing through.
            everyone = np.array([s.appearance for s in alone])
            apart = [np.sort(distances(s.appearance, everyone))[len(alone) // 5] for s in alone]
            own = [s for s, distance in zip(alone, apart, strict=True) if distance < STRANGER]
        self._own, self._sizes = _gallery(own), [sighting.size for sighting in own]

    def knows(self, face: DetectedFace, within: float) -> bool:
        """Whether a face has the person's usual size, and is `within` so much of their looks."""
        if not self._sizes:
            return not self.has_company
        if not min(self._sizes) / _USUAL_SIZE < _size(face) < max(self._sizes) * _USUAL_SIZE:
            return False
        own = _apart(face, self._own)
        return own < within and _MARGIN * own < _apart(face, self._others)

    def choose(
        self, faces: Sequence[DetectedFace], follows: bool, last: DetectedFace | None
    ) -> tuple[DetectedFace, bool]:
        """The likeliest of a frame's faces, and whether it is surely the recording's person.

        `last` is that person in the frame before. Photos differ so much in light that a face on
        its own is trusted unless it is a known bystander's.
        """
        if not self._sizes:
            return largest(faces), len(faces) == 1 and not self.has_company
        own = {face: _apart(face, self._own) for face in faces}
        best, *rest = sorted(faces, key=own.__getitem__)
        rivals = [
            face
            for face in rest
            if own[face] < _MARGIN * own[best] and _BACKGROUND_SIZE * face.box.side > best.box.side
        ]
        has_stayed = last and distances(best.appearance, last.appearance) < CONTINUOUS
        is_stranger = own[best] > STRANGER and (follows or self.has_company) and not has_stayed
        is_bystander = _apart(best, self._others) < _MARGIN * own[best]
        return best, not (rivals or is_stranger or is_bystander)


class Subject:
    """A recording's own person. A larger census is taken only if some frame is in doubt."""

    def __init__(self, count: int, sample: Callable[[int], Iterable[Sequence[DetectedFace]]]):
        """`sample` gives the faces in so many of the recording's `count` frames."""
        self._count, self._sample = count, sample

    def expects(self, face: DetectedFace, follows: bool) -> bool:
        """Whether a face that seems to be alone in its frame needs no further search."""
        if self.quick.knows(face, FAMILIAR):
            return True
        full = self.full
        return full.knows(face, FAMILIAR if full.has_company else STRANGER if follows else math.inf)

    @cached_property
    def quick(self) -> Census:
        samples = max(FEWEST_SAMPLES, self._count // FRAMES_PER_SAMPLE)
        if samples >= min(MOST_SAMPLES, self._count):
            return self.full
        census = Census(self._sample(samples))
        return self.full if census.has_company else census

    @cached_property
    def full(self) -> Census:
        return Census(self._sample(MOST_SAMPLES))


def largest(faces: Iterable[DetectedFace]) -> DetectedFace:
    """The largest face whose eyes show, or else the largest."""
    return max(faces, key=lambda face: (max(face.eyes.presence) > 0, face.box.side))


def _size(face: DetectedFace) -> float:
    return face.box.side / max(face.image.shape)


def _apart(face: DetectedFace | Sighting, gallery: Gallery) -> float:
    return gallery.distance(face.appearance)


def _gallery(sightings: list[Sighting]) -> Gallery:
    return Gallery([sighting.appearance for sighting in sightings])


def _most_seen(group: list[Sighting], frames: list[list[Sighting]]) -> Sighting | None:
    """Of one frame's faces, that of the person whom clearly the most frames show.

    Among people who are there as often, it is one who is plainly in front.
    """
    shown = np.array([_matched(group, frame) for frame in frames])

    def beats(first: int, second: int) -> bool:
        votes = shown[shown[:, first] != shown[:, second], first]
        # A vote rests on one pair of pictures, which a similar pose can sway. A gallery knows more.
        lone = [
            f[0] for f, row in zip(frames, shown, strict=True) if len(f) == 1 and not row[second]
        ]
        near, far = (_apart(group[at], _gallery(lone)) for at in (first, second))
        if len(votes) < _FEWEST_VOTES * len(frames):
            return near <= far and group[first].is_in_front_of(group[second])
        return votes.mean() >= _CLEAR_MAJORITY and _MARGIN * near <= far

    places = range(len(group))
    return next((group[a] for a in places if all(a == b or beats(a, b) for b in places)), None)


def _matched(group: list[Sighting], frame: list[Sighting]) -> list[bool]:
    """Which of a group another frame shows. Two faces in a frame are two people, however alike."""
    pairs = sorted(
        (distance, ours, theirs)
        for theirs, sighting in enumerate(frame)
        for ours, distance in enumerate(
            distances(sighting.appearance, np.array([s.appearance for s in group]))
        )
    )
    matched: dict[int, int] = {}
    for distance, ours, theirs in pairs:
        if distance < STRANGER and ours not in matched and theirs not in matched.values():
            matched[ours] = theirs
    return [ours in matched for ours in range(len(group))]
