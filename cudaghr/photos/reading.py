"""The faces of a photo or of a video's frames, each with the model's reading of it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from gazeprep.camera import Camera
from gazeprep.entries import digest
from gazeprep.errors import GazeError, UnusableFrame
from gazeprep.faces import Face, FaceTracker, find_faces
from gazeprep.files import AnyPath
from gazeprep.media import Item, camera_of, is_media
from gazeprep.pictures import Picture
from gazeprep.progress import progress_bar
from gazeprep.readers.folder import Lens
from gazeprep.video import Shot
from gazeprep.workers import core_count, thread_workers

from ..hardware import single_threaded
from ..model import Model

Result = TypeVar("Result")
NO_FACE = "no face"
MOST_THREADS = 8
"""Much of their work holds Python's lock."""


@dataclass(frozen=True, eq=False)
class Reading:
    face: Face
    labels: np.ndarray
    """Gaze pitch, gaze yaw, head pitch and head yaw, in radians, as in a strip file."""

    @property
    def directions(self) -> np.ndarray:
        """(2, 3): gaze and head, as unit vectors in the real camera's frame."""
        return self.face.view.direction(self.labels.reshape(2, 2))


def read_faces(
    model: Model, image: np.ndarray, camera: Camera | None = None, face: int | None = None
) -> list[Reading]:
    """Every face in uint8 RGB pixels, from left to right, or only number `face`."""
    guessed = camera_of(image)  # It also checks the pixels.
    faces = find_faces(image, camera or guessed, model.card.virtual_camera)
    if not faces:
        raise UnusableFrame(NO_FACE, "one must show both eyes, and not be tiny")
    if not (chosen := _chosen(faces, face)):
        raise UnusableFrame(NO_FACE, f"--face {face} is not from 0 to {faces[-1].number}")
    return list(_read(model, chosen))


def read_shots(
    model: Model, batches: Iterable[list[Shot]], lens: Lens, face: int | None, smooth: bool
) -> Iterator[list[tuple[Shot, list[Reading]]]]:
    """In batches, for the networks' sake."""
    display = None
    for batch in batches:
        faces = []
        for shot in batch:
            if shot.display != display:  # At another size, a face is somewhere else.
                display, tracker = shot.display, FaceTracker(model.card.virtual_camera, smooth)
            camera = shot.display.camera(lens, Picture(shot.pixels))
            faces.append(_chosen(tracker(shot.pixels, camera, shot.seconds), face))
        readings = _read(model, [each for some in faces for each in some])
        yield [(s, list(islice(readings, len(some)))) for s, some in zip(batch, faces, strict=True)]


def _chosen(faces: list[Face], number: int | None) -> list[Face]:
    return [face for face in faces if number in (None, face.number)]


def _read(model: Model, faces: Sequence[Face]) -> Iterator[Reading]:
    if faces:
        yield from map(Reading, faces, np.hstack(model.estimate([face.pixels for face in faces])))


def each_item(
    model: Model,
    items: Sequence[Item],
    work: Callable[[Item], Iterable[Result]],
    source: Path,
    progress: bool,
) -> Iterator[tuple[Item, Result | UnusableFrame]]:
    """Photos on every core, then videos. In a folder, a file that fails does not stop the rest."""

    def results(item: Item) -> Iterator[tuple[Item, Result | UnusableFrame]]:
        try:
            if item.unread:
                raise item.unread
            yield from ((item, result) for result in work(item))
        except UnusableFrame as problem:
            if not source.is_dir():
                raise GazeError(f"{item.path} cannot be used: {problem}.") from None
            yield item, problem

    photos = [item for item in items if not item.is_video]
    helpers = min(core_count(), MOST_THREADS, len(photos) // 4)
    with (
        single_threaded(helpers > 1 or not model.is_large),
        thread_workers(helpers) as threads,
        progress_bar(source.name, len(photos), "photo", progress and len(photos) > 1) as bar,
    ):
        for some in threads.map(lambda item: list(results(item)), photos):
            yield from some
            bar.update()
    with single_threaded(not model.is_large):
        for item in items:
            if item.is_video:
                yield from results(item)


def job_stamp(model: Model, lens: Lens, *settings: object) -> str:
    """Changes with the model's weights, the calibration or a setting, wherever their files are."""
    weights = hashlib.sha256()
    for network in getattr(model, "_networks", {}).values():
        for tensor in network.state_dict().values():
            weights.update(tensor.cpu().flatten().view(torch.uint8).numpy())
    calibration = getattr(lens, "__self__", None)
    return digest(map(repr, (weights.hexdigest(), model.card, calibration, *settings)))


def refuse_misplaced(
    source: Path, face: int | None, subjects: Sequence[str] | None, calibration: AnyPath | None
) -> None:
    if not source.exists():
        raise GazeError(f"{source} does not exist. Name a photo, video, folder or strip file.")
    if is_media(source) and subjects is not None:
        raise GazeError("--subjects is for a strip file. In a picture, choose with --face.")
    if not is_media(source) and (face, calibration) != (None, None):
        raise GazeError("--face and --calibration are for photos and videos, not a strip file.")
