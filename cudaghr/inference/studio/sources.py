"""What the studio edits: a photo or a strip, and its result for the angles that are asked."""

import tempfile
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gazeprep.errors import GazeError, UnusableFrame
from gazeprep.geometry.camera import STRIP
from gazeprep.geometry.normalization import View
from gazeprep.media.items import save_photo
from gazeprep.media.listing import is_video, why_unread
from gazeprep.media.pictures import Picture
from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import Flag

from ..model import Model
from ..photos.editing import RedirectStats, edited_photo
from ..photos.reading import read_faces
from ..photos.strip_files import edited_strips
from ..photos.target import RedirectTarget
from ..rendered import require_known_file

REACH_DEGREES = 25
"""The largest change that is offered. Beyond it, an eye shows parts that the input never did."""
_CLOSE_UP = replace(STRIP, width=3 * STRIP.width, height=3 * STRIP.height, focal=3 * STRIP.focal)


class Source(ABC):
    """It never changes. The page holds the edit, and sends all of it with each request.

    An edit is `asked`: labels in radians, a row for each face, with NaN for an angle that stays.
    """

    model: Model
    image: np.ndarray
    own: np.ndarray
    """Each face's labels, as they are read."""
    data: bytes | None = None
    """The uploaded file."""

    @abstractmethod
    def faces(self) -> list[dict[str, Any]]:
        """What the page needs to know of each."""

    @abstractmethod
    def result(self, asked: np.ndarray) -> np.ndarray:
        """At full size. With nothing asked, it is the input."""

    def close_ups(self, face: int, asked: np.ndarray, result: np.ndarray) -> list[np.ndarray]:
        """That face's eyes, before and after."""
        return [self.image, result]

    def download(self, asked: np.ndarray) -> bytes:
        """The result as a PNG file, with no metadata but what affects the picture."""
        with tempfile.TemporaryDirectory(prefix="gaze-studio-") as folder:
            path, original = Path(folder, "redirected.png"), None
            if self.data and not _turns_head(asked):
                (original := Path(folder, "original")).write_bytes(self.data)
            save_photo(path, self.result(asked), original)
            return path.read_bytes()

    def _target(self, face: int, asked: np.ndarray, with_head: bool) -> RedirectTarget:
        """A doubtful face is not left alone, since the user sees the result."""
        gaze, head = np.where(np.isnan(asked[face]), self.own[face], asked[face]).reshape(2, 2)
        return RedirectTarget.of(
            self.model.card, gaze, None, head if with_head else None, force=True
        )

    def _controls(self, face: int, flags: Flag) -> dict[str, Any]:
        """Whole degrees. A slider's range holds its start, even if the model's range does not."""
        start = np.degrees(self.own[face]).round()
        low, high = np.degrees(self.model.card.trained_range).round(3)
        doubt = RedirectTarget.of(self.model.card, (0, 0), None).obstacle(self.own[face], flags)
        return {
            "start": start.tolist(),
            "low": np.ceil(low).clip(start - REACH_DEGREES, start).tolist(),
            "high": np.floor(high).clip(start, start + REACH_DEGREES).tolist(),
            "shut": Flag.BLINK in flags,
            "doubt": doubt,
        }


class Photo(Source):
    def __init__(self, model: Model, name: str, data: bytes) -> None:
        if is_video(name):
            raise GazeError(f"{name} is a video. Choose a photo, or give it to `gaze redirect`.")
        try:
            if unread := why_unread(name.lstrip(".")):
                raise unread
            picture = Picture(data)
            self.image, _ = picture.pixels()
            self._readings = read_faces(model, self.image, picture.likely_camera())
        except UnusableFrame as problem:
            raise GazeError(f"{name} cannot be used ({problem}). Choose another photo.") from None
        self.model, self.data = model, data
        self.own = np.array([reading.labels for reading in self._readings])

    def faces(self) -> list[dict[str, Any]]:
        """A face's `box` is its left, top, right and bottom, as shares of the picture."""
        found = []
        for number, reading in enumerate(self._readings):
            points = (reading.face.landmarks[:, :2] / self.image.shape[1::-1]).clip(0, 1)
            box = np.r_[points.min(0), points.max(0)].tolist()
            found.append(self._controls(number, reading.face.flags) | {"box": box})
        return found

    def result(self, asked: np.ndarray) -> np.ndarray:
        """With a new head pose, it is the strips of all faces, one above another."""
        with_head, image = _turns_head(asked), self.image
        strips = [reading.face.pixels for reading in self._readings]
        for face in np.flatnonzero(~np.isnan(asked).all(1)).tolist():
            chosen, target = [self._readings[face]], self._target(face, asked, with_head)
            edited = edited_photo(self.model, image, chosen, target, RedirectStats())
            if with_head:
                strips[face] = edited
            else:
                image = edited
        return np.vstack(strips) if with_head else image

    def close_ups(self, face: int, asked: np.ndarray, result: np.ndarray) -> list[np.ndarray]:
        found = self._readings[face].face
        if _turns_head(asked):
            return [found.pixels, np.vsplit(result, len(asked))[face]]
        view = View.of(found.view.pose, _CLOSE_UP)
        return [view.warp(image, found.camera) for image in (self.image, result)]


class Strip(Source):
    def __init__(self, model: Model, file: StripFile, subject: str, row: int) -> None:
        file.select(subject)
        if not 0 <= row < file.counts[subject]:
            raise GazeError(f"Type a row from 0 to {file.counts[subject] - 1} for {subject}.")
        require_known_file(model, file, [subject])
        self.model, (self.image, labels) = model, file.read(subject, row)
        self.own = np.hstack(model.estimate(self.image[None], file.equalized))
        self._inputs = self.image[None], labels[None], file.flags(subject)[[row]], file.equalized
        self._knows_blinks = file.has_column("eye_state", subject)

    def faces(self) -> list[dict[str, Any]]:
        stats = RedirectStats()
        self._edited(np.full((1, 4), np.nan), stats)  # Only a shut eye is left alone.
        return [self._controls(0, Flag.BLINK if stats.left_alone else Flag(0))]

    def result(self, asked: np.ndarray) -> np.ndarray:
        return self.image if np.isnan(asked).all() else self._edited(asked, RedirectStats())

    def _edited(self, asked: np.ndarray, stats: RedirectStats) -> np.ndarray:
        target = self._target(0, asked, _turns_head(asked))
        return edited_strips(self.model, *self._inputs, target, stats, self._knows_blinks)[0][0]


def _turns_head(asked: np.ndarray) -> bool:
    return not np.isnan(asked[:, 2:]).all()
