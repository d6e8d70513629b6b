"""What a strip file holds. docs/format.md describes it for other projects."""

import enum
import json
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np

from ..errors import GazeError
from ..geometry.camera import VirtualCamera

VERSION_ATTRIBUTE = "gaze_format_version"
VERSION = 1
ANGLE_CONVENTION = (
    "labels are gaze pitch, gaze yaw, head pitch, head yaw, in radians; "
    "positive pitch is up, positive yaw is toward image left"
)
GEOMETRY_COLUMNS = ("camera_parameters", "distortion_parameters", "head_pose", "3d_gaze_target")
ROW = np.dtype(
    [
        ("labels", "f4", 4),
        ("camera_parameters", "f8", 4),
        ("distortion_parameters", "f8", 5),
        ("head_pose", "f8", 6),
        ("3d_gaze_target", "f8", 3),
        ("landmarks", "f4", (68, 2)),
        ("fit_error", "f4"),
        ("flags", "u1"),
        ("orientation", "u1"),
        ("eye_state", "u1", 2),
    ]
)
"""Every column but `pixels` and `file_name`."""


class Flag(enum.IntFlag):
    """The reasons to doubt a strip, which are the bits of a strip file's `flags` column."""

    POOR_FIT = 1
    FLIPPED_POSE = 2
    EYES_OUTSIDE_FRAME = 4
    IMPLAUSIBLE_TARGET = 8
    BLINK = 16
    INVALID_TARGET = 32
    EYES_NOT_READABLE = 64
    AMBIGUOUS_PERSON = 128

    @property
    def words(self) -> str:
        return (self.name or "").lower().replace("_", " ").replace("|", ", ")


NO_FLAGS = Flag(0)


def root_attributes(crop: VirtualCamera, **provenance: str | bool) -> dict[str, object]:
    return {
        VERSION_ATTRIBUTE: VERSION,
        "created_by": f"gaze {version('gaze')}",
        "angle_convention": ANGLE_CONVENTION,
        "virtual_camera": json.dumps(asdict(crop)),
        **provenance,
    }


def skipped_path(strips: Path) -> Path:
    return strips.with_suffix(".skipped.jsonl")


def read_only(path: Path) -> h5py.File:
    # No chunk cache: rows are read at random, and each open dataset would hold its own.
    opened = partial(h5py.File, path, "r", rdcc_nbytes=0, rdcc_nslots=1)
    try:
        return opened()
    except BlockingIOError:
        raise
    except OSError:
        # For a filesystem without locks. Always doing so would clash with the user's own h5py.File.
        return opened(locking=False)


def open_hdf5(path: Path) -> h5py.File:
    if not path.is_file():
        raise GazeError(f"There is no file {path}. `gaze preprocess` makes strip files.")
    try:
        file = read_only(path)
    except PermissionError, BlockingIOError:
        raise
    except OSError:
        problem = "is damaged or cut short" if h5py.is_hdf5(path) else "is not an HDF5 file"
        raise GazeError(f"{path} {problem}. Copy it again, or run `gaze preprocess`.") from None
    if file.attrs.get(VERSION_ATTRIBUTE, VERSION) > VERSION:
        file.close()
        raise GazeError(f"{path} was written by a newer release. Upgrade gaze.")
    return file
