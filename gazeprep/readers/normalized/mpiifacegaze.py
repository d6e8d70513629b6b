"""MPIIFaceGaze_normalized: a MATLAB 7.3 file, which is HDF5, of BGR faces for each subject."""

import re
from collections.abc import Iterator
from functools import partial

import h5py
import numpy as np

from ...errors import GazeError, UnusableFrame
from ...geometry.camera import VirtualCamera
from ...media.entries import Entry
from ...media.video import frame_name
from ..common import one_each
from ..frames import Frame, Recording, Skipped
from . import hdf5
from .faces import Release

CROP = VirtualCamera.named("mpiifacegaze")
_RELEASE = Release({CROP.width: CROP}, distance=500)
_FILE = r"p\d+\.mat"
_ENOUGH_FOR_A_MEDIAN = 100


def find(raw: Entry) -> dict[str, Entry]:
    folders = raw.find(lambda entry: bool(entry.children(_FILE)))
    files = (file for folder in folders for file in folder.children(_FILE))
    is_one_file = re.fullmatch(_FILE, raw.name, re.IGNORECASE)
    return one_each([raw] if is_one_file else files, lambda file: file.name[:-4].lower())


def read(files: dict[str, Entry]) -> Iterator[Recording]:
    return hdf5.recordings(files, _recording)


def _recording(subject: str, file: Entry) -> Recording:
    faces, _ = _columns(file)
    return Recording(subject, partial(_frames, subject, file), len(faces), stamp=file.stamp)


def _columns(file: Entry) -> tuple[h5py.Dataset, np.ndarray]:
    """The faces, and gaze pitch and yaw."""
    faces, labels = hdf5.columns(file, "Data/data", "Data/label")
    shape = (3, CROP.height, CROP.width)
    if (
        faces is None
        or labels is None
        or (faces.shape[1:], labels.shape) != (shape, (len(faces), 16))
    ):
        raise GazeError(
            f"{file} is not as MPIIFaceGaze_normalized has it, with Data/data of N x 3 x 448 x 448 "
            "and Data/label of N x 16. Use the release's own files."
        )
    gaze = hdf5.values(file, labels)[:, :2]
    # Copies with other signs are about. Every subject's screen was below the camera.
    if len(gaze) >= _ENOUGH_FOR_A_MEDIAN and np.mean(gaze[:, 0] < 0) < 0.75:
        raise GazeError(
            f"{file}: the first label is not the pitch of somebody who looks down at a laptop, so "
            "the labels' order or signs are not known. Use MPIIFaceGaze.zip, the raw release."
        )
    return faces, gaze


def _to_rgb(planes: np.ndarray) -> np.ndarray:
    if not (planes.min() >= 0 and (planes.max() == 0 or 1 < planes.max() <= 255)):
        raise UnusableFrame("corrupt image", "its values do not run from 0 to 255")
    return np.dstack([*np.rint(planes[::-1]).astype(np.uint8)])


def _frames(subject: str, file: Entry) -> Iterator[Frame | Skipped]:
    faces, gaze = _columns(file)
    for row, image in enumerate(hdf5.pictures(file, faces, _to_rgb)):
        # No code of its makers says what the head's angles mean in a mirrored row.
        yield _RELEASE.frame(frame_name(f"{subject}/{file.name}", row), image, gaze[row], None)
