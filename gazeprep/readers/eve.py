"""EVE (Park et al. 2020): four cameras' videos for each stimulus, each with an HDF5 table."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import h5py
import numpy as np

from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from ..media.entries import Entry
from ..media.video import frame_count, frame_name, video_frames
from ..store.strip_format import NO_FLAGS, Flag
from .common import one_each
from .frames import Frame, Recording, Skipped

_SUBJECT = re.compile(r"(train|val|test)\d+", re.IGNORECASE)
_CALIBRATION = re.compile(r"step\d+_eye_", re.IGNORECASE)
"""As in step007_eye_tracker_calibration. The authors do not train on these either."""
CAMERAS = ("basler", "webcam_l", "webcam_c", "webcam_r")


def read(raw: Entry, cameras: Sequence[str] = CAMERAS) -> Iterator[Recording]:
    if not cameras or not {name.lower() for name in cameras} <= set(CAMERAS):
        raise GazeError(f"--cameras {','.join(cameras)}: EVE's are {', '.join(CAMERAS)}.")
    found = raw.find(
        lambda entry: bool(_SUBJECT.fullmatch(entry.name) and entry.children(r"step\d.*"))
    )
    subjects = one_each(found, lambda folder: folder.name.lower())
    if not subjects:
        raise GazeError(f"{raw} is not EVE: it has no folder like train01/step008_image_...")
    for subject, folder in subjects.items():
        describe = {"part": subject.rstrip("0123456789")}.copy
        for step in folder.children(r"step\d.*"):
            for video in step.children(rf"({'|'.join(cameras)})\.mp4"):
                name, table = f"{subject}/{step.name}/{video.name}", step / f"{video.name[:-4]}.h5"
                count, stamp = frame_count(video), video.stamp
                if _CALIBRATION.match(step.name):
                    skipped = Skipped(name, "eye tracker calibration", frames=max(1, count))
                    yield Recording(subject, partial(list, [skipped]), 1, stamp=stamp)
                    continue
                stamp += table.stamp if table.exists() else ""
                frames = partial(_frames, name, video, table)
                yield Recording(subject, frames, count, False, stamp, describe)


def _valid(file: h5py.File, name: str) -> np.ndarray:
    values = file[name]["data"][:].astype(float)
    values[~file[name]["validity"][:].astype(bool)] = np.nan
    return values


def _annotations(table: Entry) -> tuple[Camera, np.ndarray, np.ndarray | None]:
    try:
        with table.open() as stream, h5py.File(stream) as file:
            camera = Camera.from_matrix(file["camera_matrix"][:])
            landmarks = _valid(file, "facial_landmarks")
            if "face_PoG_tobii" not in file:
                return camera, landmarks, None
            on_screen = _valid(file, "face_PoG_tobii") * file["millimeters_per_pixel"][:]
            to_camera = file["camera_transformation"][:]
            if len(on_screen) != len(landmarks):
                raise ValueError("its columns differ in length")
            return camera, landmarks, on_screen @ to_camera[:3, :2].T + to_camera[:3, 3]
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise UnusableFrame("bad annotation", f"{table}: {error}") from None


def _frames(name: str, video: Entry, table: Entry) -> Iterator[Frame | Skipped]:
    camera, landmarks, targets = _annotations(table)
    for index, image in enumerate(video_frames(video)):
        if index >= len(landmarks):
            yield Skipped(frame_name(name, index), "missing annotation")
            continue
        target = None if targets is None else targets[index]
        yield Frame(
            frame_name(name, index),
            image,
            camera,
            target,
            landmarks=landmarks[index],
            follows=True,
            flags=NO_FLAGS if target is None or np.isfinite(target).all() else Flag.INVALID_TARGET,
        )
