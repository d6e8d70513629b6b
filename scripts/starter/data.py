"""The strip files that `starter` learns from."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import cv2
import h5py
import numpy as np

from cudaghr import Model
from gazeprep.files import atomic
from gazeprep.geometry.camera import STRIP
from gazeprep.store.strip_format import root_attributes

from . import real, rendered
from .looks import SIZE
from .rendered import Strips

People = list[list[list[real.Outlined]]]
"""For each person, the strips of each head pose."""
_RENDERED_SITTINGS, _RENDERED_SIZE, _TURNING = 2600, 6, 0.08
_MISPLACEMENT = 1.5, 3
_PITCHES, _MOST_TURNED_YAW = range(-24, 37, 2), np.radians(16)


def write(path: Path, groups: Iterable[Strips]) -> None:
    """Each group is stored as a subject, so a pair of strips always comes from one group."""
    with atomic(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(root_attributes(STRIP, dataset="starter"))
        for index, (pixels, labels) in enumerate(groups):
            file.create_group(f"g{index:05}").update(pixels=pixels, labels=labels)


def pairs(people: People, rng: np.random.Generator) -> Iterator[Strips]:
    """Within nearly every group, only the gaze differs."""
    for sittings in people:
        yield real.coloured([s for sitting in sittings for s in sitting][rng.integers(4) :: 4], rng)
        for sitting in sittings * 2:
            for half in np.array_split(rng.permutation(sitting), 2):
                yield real.coloured(list(half), rng)
    yield from rendered.sittings(_RENDERED_SITTINGS, _RENDERED_SIZE, _TURNING, rng)


def as_taken(people: People) -> Iterator[Strips]:
    for sittings in people:
        strips = [strip for sitting in sittings for strip in sitting]
        yield (
            np.array([np.dstack([s.grey] * 3) for s in strips]),
            np.array([s.labels for s in strips]),
        )


def widened(people: People, model: Model | None, rng: np.random.Generator) -> Iterator[Strips]:
    """Real people at other head pitches, and with the other gazes that `model` gives them.

    Columbia has three gaze pitches. An estimator that saw only those would round to them.
    """
    for sitting in (sitting for sittings in people for sitting in sittings):
        pixels = np.array([real.Colouring(rng)(strip, rng) for strip in sitting])
        labels = np.array([strip.labels for strip in sitting])
        if model:
            wide = np.array([rendered.random_gaze(row[2:], rng) for row in labels])
            near = labels[:, :2] + rng.normal(0, np.radians(5), wide.shape)
            gazes = np.where(rng.random((len(wide), 1)) < 0.5, wide, near).astype(np.float32)
            # Each starts from the real gaze that is nearest, so that the least is made up.
            start = np.linalg.norm(gazes[:, None] - labels[:, :2], axis=2).argmin(1)
            wanted = np.c_[gazes, np.full_like(gazes, np.nan)][:, None]
            pixels = model.variants(pixels[start], wanted, own=labels[start])[:, 0]
            labels[:, :2] = gazes
        if abs(labels[0, 3]) < _MOST_TURNED_YAW:
            for row in np.flatnonzero(rng.random(len(labels)) < (0.5 if model else 1)):
                pixels[row], labels[row] = real.turned(
                    pixels[row], labels[row], rng.choice(_PITCHES)
                )
        yield pixels, labels


def misplaced(groups: Iterable[Strips], rng: np.random.Generator) -> Iterator[Strips]:
    """Nobody has the mean face, so the eyes of a real strip lie a few pixels off their place."""
    for pixels, labels in groups:
        moves = (np.c_[np.eye(2), rng.normal(0, _MISPLACEMENT)] for _ in pixels)
        moved = (
            cv2.warpAffine(strip, move.round(), SIZE, borderMode=cv2.BORDER_REFLECT)
            for strip, move in zip(pixels, moves, strict=True)
        )
        yield np.array(list(moved)), labels


def for_last_estimator(
    people: People, model: Model, pair_file: Path, rng: np.random.Generator
) -> Iterator[Strips]:
    """Two thirds of them are real people, and the rest are the rendered ones of `pair_file`."""
    yield from as_taken(people)
    with h5py.File(pair_file) as file:
        groups = (file[name] for name in list(file)[-_RENDERED_SITTINGS:])
        renders = ((group["pixels"][:4], group["labels"][:4]) for group in groups)
        wider = (widened(people, model, rng) for _ in range(3))
        yield from misplaced(chain(as_taken(people), *wider, renders), rng)
