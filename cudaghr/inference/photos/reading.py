"""The faces of a photo or of a video's frames, each with the model's reading of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from gazeprep.errors import GazeError, UnusableFrame
from gazeprep.faces.tracking import Face, FaceTracker, find_faces
from gazeprep.files import AnyPath
from gazeprep.geometry.camera import Camera
from gazeprep.media.entries import digest
from gazeprep.media.items import Item, is_media
from gazeprep.media.pictures import Lens, Picture
from gazeprep.media.video import VideoFrame
from gazeprep.progress import progress_bar
from gazeprep.runtime.workers import core_count, thread_workers

from ...models.bundle import ModelLike
from ...runtime.hardware import on_one_thread
from ..model import Model, load
from ..rendered import require_known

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
    model: ModelLike, image: np.ndarray, camera: Camera | None = None, face: int | None = None
) -> list[Reading]:
    """Estimate gaze and head pose for every face in uint8 RGB pixels, from left to right.

    `face` picks one of them, from 0. Without a `camera`, the focal length is guessed.
    """
    return faces_read(load(model), image, camera, face, True)


def faces_read(
    model: Model, image: np.ndarray, camera: Camera | None, face: int | None, trusted: bool
) -> list[Reading]:
    """If the readings are to be `trusted`, the model has to know faces of this kind."""
    guessed = Picture(image).likely_camera()  # This also checks the pixels.
    faces = find_faces(image, camera or guessed, model.card.virtual_camera)
    if not faces:
        raise UnusableFrame(NO_FACE, "one must show both eyes, and not be tiny")
    if not (chosen := _chosen(faces, face)):
        raise UnusableFrame(NO_FACE, f"--face {face} is not from 0 to {faces[-1].number}")
    if trusted:
        _require_known(model, chosen)
    return list(_read(model, chosen))


class FrameReader:
    """Call it with the frames of one video, in order and in batches of any size."""

    def __init__(self, model: Model, face: int | None, smooth: bool, trusted: bool) -> None:
        self._model, self._face, self._smooth = model, face, smooth
        self._needs_check = trusted
        self._shape: tuple[int, ...] = ()

    def __call__(
        self, frames: Iterable[tuple[np.ndarray, Camera | None, float]]
    ) -> list[list[Reading]]:
        """Each frame is its pixels, its camera if that is known, and its time in seconds."""
        faces = [self._faces(*frame) for frame in frames]
        readings = _read(self._model, [each for some in faces for each in some])
        return [list(islice(readings, len(some))) for some in faces]

    def _faces(self, image: np.ndarray, camera: Camera | None, seconds: float) -> list[Face]:
        picture = Picture(image)
        if image.shape != self._shape:  # At another size, a face is somewhere else.
            self._shape = image.shape
            self._tracker = FaceTracker(self._model.card.virtual_camera, self._smooth)
        faces = self._tracker(image, camera or picture.likely_camera(), seconds)
        faces = _chosen(faces, self._face)
        if self._needs_check and faces:
            _require_known(self._model, faces)
            self._needs_check = False
        return faces


def read_frames(
    model: Model, batches: Iterable[list[VideoFrame]], lens: Lens, face: int | None
) -> Iterator[list[tuple[VideoFrame, list[Reading]]]]:
    """In batches, for the networks' sake."""
    read = FrameReader(model, face, smooth=False, trusted=True)
    for batch in batches:
        found = read((each.pixels, camera_of(each, lens), each.seconds) for each in batch)
        yield list(zip(batch, found, strict=True))


def camera_of(video_frame: VideoFrame, lens: Lens) -> Camera:
    return video_frame.display.camera(lens, Picture(video_frame.pixels))


def _chosen(faces: list[Face], number: int | None) -> list[Face]:
    return [face for face in faces if number in (None, face.number)]


def _require_known(model: Model, faces: Sequence[Face]) -> None:
    pixels, heads = zip(*((face.pixels, face.view.head) for face in faces), strict=True)
    require_known(model, pixels, heads)


def _read(model: Model, faces: Sequence[Face]) -> Iterator[Reading]:
    """A strip shows little of the head, so its pose comes from the whole face's landmarks.

    An estimator sees how the eyes lie in the head, so what it misreads of that pose is in its gaze.
    """
    if faces:
        gazes, read = model.estimate([face.pixels for face in faces])
        heads = np.array([face.view.head for face in faces])
        if not model.card.personal:  # A calibration is fitted to the readings as they are.
            gazes = gazes + model.card.head_coupling * (heads - read)
        yield from map(Reading, faces, np.c_[gazes, heads].astype(np.float32), strict=True)


def each_item[Result](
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
        thread_workers(helpers) as threads,
        progress_bar(source.name, len(photos), "photo", progress and len(photos) > 1) as bar,
    ):
        found = threads.map(lambda item: list(results(item)), photos)
        for some in on_one_thread(found, helpers > 1 or not model.is_large):
            yield from some
            bar.update()
    for item in items:
        if item.is_video:
            yield from on_one_thread(results(item), not model.is_large)


def job_stamp(model: Model, lens: Lens, *settings: object) -> str:
    """Changes with the model's weights, the calibration or a setting, wherever their files are."""
    return digest(map(repr, (model.fingerprint, getattr(lens, "__self__", None), *settings)))


def refuse_misplaced(
    source: Path, face: int | None, subjects: Sequence[str] | None, calibration: AnyPath | None
) -> None:
    if not source.exists():
        raise GazeError(f"{source} does not exist. Name a photo, video, folder or strip file.")
    if is_media(source) and subjects is not None:
        raise GazeError("--subjects is for a strip file. In a picture, choose with --face.")
    if not is_media(source) and (face, calibration) != (None, None):
        raise GazeError("--face and --calibration are for photos and videos, not a strip file.")
