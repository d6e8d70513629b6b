"""ETH-XGaze's `xgaze_224` and `xgaze_448`: an HDF5 file of BGR faces for each subject."""

import re
from collections.abc import Iterator
from functools import partial

import cv2
import h5py
import numpy as np

from ...errors import GazeError
from ...geometry.camera import XGAZE_CROPS
from ...media.entries import Entry
from ...media.video import frame_name
from ..common import one_each
from ..frames import Frame, Recording, Skipped
from . import hdf5
from .faces import Release

RELEASE = Release(XGAZE_CROPS, distance=1000)
POSE_SOURCE = "xgaze poses"
"""Its makers' own, which differ by degrees from our fit to their landmarks."""
_PART = re.compile(r"(train|val|test)(_person_specific)?", re.IGNORECASE)
_FILE = r"subject\d+\.h5"


def find(raw: Entry) -> dict[str, Entry]:
    """Each subject's file. Other datasets in this layout keep their subjects' own names."""

    def files_in(folder: Entry) -> list[Entry]:
        return folder.children(r".*\.h5" if _PART.fullmatch(folder.name) else _FILE)

    if raw.name.lower().endswith(".h5") and not raw.is_folder:
        return {raw.name[:-3]: raw}
    folders = raw.find(lambda entry: bool(files_in(entry)))
    return one_each((file for f in folders for file in files_in(f)), lambda file: file.name[:-3])


def part_named(name: str) -> dict[str, str]:
    """A subject's attribute for the official split, from the name of its folder or its table."""
    return {"part": match[1].lower()} if (match := _PART.fullmatch(name)) else {}


def read(files: dict[str, Entry]) -> Iterator[Recording]:
    return hdf5.recordings(files, _recording)


def _recording(subject: str, file: Entry) -> Recording:
    count, describe = len(_columns(file)[0]), part_named(file.parent.name).copy
    frames = partial(_frames, subject, file)
    return Recording(subject, frames, count, True, file.stamp, describe, pose_source=POSE_SOURCE)


def _columns(file: Entry) -> tuple[h5py.Dataset, list[h5py.Dataset | None]]:
    faces, *angles = hdf5.columns(file, "face_patch", "face_gaze", "face_head_pose")
    if faces is None:
        raise GazeError(f"{file} is not of the normalized ETH-XGaze: it has no face_patch.")
    shapes = [(side, side, 3) for side in XGAZE_CROPS]
    if faces.shape[1:] not in shapes or faces.dtype != np.uint8:
        raise GazeError(
            f"{file} has {faces.dtype} faces of shape {faces.shape[1:]}, so their camera is not "
            f"known. ETH-XGaze's are uint8 {' or '.join(map(str, shapes))}. Use its own files."
        )
    for column in angles:
        if column is not None and column.shape != (len(faces), 2):
            raise GazeError(
                f"{file}: {column.name[1:]} has shape {column.shape}, and should have a pitch and "
                f"a yaw for each of {len(faces):,} faces. Copy it again."
            )
    return faces, angles


def _frames(subject: str, file: Entry) -> Iterator[Frame | Skipped]:
    faces, angles = _columns(file)
    unknown = np.full((len(faces), 2), np.nan)
    gaze, head = (unknown if column is None else hdf5.values(file, column) for column in angles)
    images = hdf5.pictures(file, faces, partial(cv2.cvtColor, code=cv2.COLOR_BGR2RGB))
    for row, image in enumerate(images):
        yield RELEASE.frame(frame_name(f"{subject}/{file.name}", row), image, gaze[row], head[row])
