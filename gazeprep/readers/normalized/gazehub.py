"""GazeHub (Cheng et al. 2021): an Image folder of faces, and a Label folder of tables."""

from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from ...angles import to_angles
from ...errors import GazeError, UnusableFrame
from ...media.entries import Entry
from ...media.pictures import Picture
from ..common import numbers
from ..frames import Frame, Recording, Skipped
from . import mpiifacegaze, xgaze
from .faces import Release

CROP = replace(mpiifacegaze.CROP, width=224, height=224, focal=960, distance=600)
"""EYEDIAP's faces are aimed a little elsewhere, but only the point's depth is used for them."""
_TABLE = r".*\.label"
_Row = dict[str, str]


def _vector(place: str, row: _Row, column: str, count: int) -> np.ndarray:
    return numbers(f"{place}, {column}", row[column].split(","), count)


def _release(place: str, row: _Row, column: str) -> Release:
    """The column is the diagonal of the scaling, which tells how far away the face really was."""
    *ones, zoom = _vector(place, row, column, 3)
    if ones != [1, 1] or zoom <= 0:
        raise UnusableFrame("bad annotation", f"{place}: {column} is not 1,1,SCALE")
    return Release({CROP.width: CROP}, CROP.distance / zoom, is_measured=True)


def _unmirrored(file: Entry) -> np.ndarray:
    return Picture(file.read()).pixels()[0][:, ::-1]


def _mpiifacegaze(name: str, image: Entry, place: str, row: _Row) -> Frame | Skipped:
    # 3DGaze is read because ports of the script disagree on the order in 2DGaze.
    release, eye = _release(place, row, "smat"), row["whicheye"].lower()
    # Its z was scaled along with the picture, as was usual before Zhang et al. 2018.
    gaze = _vector(place, row, "3dgaze", 3) * [1, 1, release.distance / CROP.distance]
    if eye == "right":  # The script mirrors these rows, and in doing so loses the head's yaw.
        return release.frame(name, partial(_unmirrored, image), to_angles(gaze * [-1, 1, 1]), None)
    if eye != "left":
        raise UnusableFrame("bad annotation", f"{place}: WhichEye is neither left nor right")
    head = cv2.Rodrigues(_vector(place, row, "3dhead", 3))[0]
    return release.frame(name, image, to_angles(gaze), to_angles(-head[:, 2]))


def _eyediap(name: str, image: Entry, place: str, row: _Row) -> Frame | Skipped:
    gaze = to_angles(_vector(place, row, "3dgaze", 3))
    return _release(place, row, "svec").frame(name, image, gaze, None)


def _xgaze(name: str, image: Entry, place: str, row: _Row) -> Frame | Skipped:
    """Its columns are copied from the HDF5 files, so pitch comes first."""
    gaze = _vector(place, row, "gaze", 2) if "gaze" in row else None
    return xgaze.RELEASE.frame(name, image, gaze, _vector(place, row, "head", 2))


@dataclass(frozen=True)
class _Variant:
    dataset: str
    """Our kind for the same people, so that nobody who was trained on passes for unseen."""
    pose_source: str
    frame: Callable[[str, Entry, str, _Row], Frame | Skipped]


_XGAZE = _Variant("xgaze", xgaze.POSE_SOURCE, _xgaze)
_BY_HEADER = {
    "face left right origin whicheye 3dgaze 3dhead 2dgaze 2dhead rmat smat gazeorigin": _Variant(
        "mpiigaze", "mpiigaze", _mpiifacegaze
    ),
    "face left right metapath 3dgaze 3dhead 2dgaze 2dhead rvec svec gazeorigin": _Variant(
        "eyediap", "eyediap", _eyediap
    ),
    "face gaze head origin cam_index frame_index normmat": _XGAZE,
    "face head origin cam_index frame_index normmat": _XGAZE,
}


def read(raw: Entry) -> Iterator[Recording]:
    roots = list(raw.find(lambda entry: bool(_tables(entry))))
    if not roots:
        raise GazeError(
            f"{raw} is not from GazeHub: it has no Label folder of .label files. "
            "Name the folder that holds Image and Label."
        )
    if len(roots) > 1:
        raise GazeError(f"{raw} holds both {roots[0]} and {roots[1]}. Name one dataset at a time.")
    images = next(iter(roots[0].children("Image")), None)
    if images is None:
        raise GazeError(f"{roots[0]} has Label but no Image folder. Put the two side by side.")
    listed_in: dict[str, Entry] = {}
    for table in _tables(roots[0]):
        header, starts = _index(table)
        variant, stem = _BY_HEADER[header], table.name[: -len(".label")]
        describe = ({"dataset": variant.dataset} | xgaze.part_named(stem)).copy
        for subject, own in starts.items():
            if listed_in.setdefault(subject, table) != table:
                raise GazeError(
                    f"{subject} is in both {listed_in[subject]} and {table.name}. Move one away."
                )
            # ETH-XGaze's subjects lie in Image/train, and its table's paths start below that.
            folder = images if images.child(subject).exists() else images.child(stem)
            frames = partial(_frames, table, header, own, folder)
            stamp = table.stamp + folder.child(subject).stamp
            yield Recording(
                subject, frames, len(own), True, stamp, describe, pose_source=variant.pose_source
            )


def _tables(root: Entry) -> list[Entry]:
    return [table for folder in root.children("Label") for table in folder.children(_TABLE)]


def _fields(line: bytes) -> list[str]:
    """A blank line or a comment has none."""
    fields = line.decode("utf-8-sig", "replace").replace("\\", "/").split()
    return [] if fields and fields[0].startswith("#") else fields


def _index(table: Entry) -> tuple[str, dict[str, array]]:
    """The header, and the byte at which each row of each subject starts.

    ETH-XGaze's one table has most of a million rows, which no worker should have to read.
    """
    header, position = "", 0
    starts: dict[str, array] = {}
    with table.open() as lines:
        for line in lines:
            start, position = position, position + len(line)
            if (fields := _fields(line)) and header:
                starts.setdefault(fields[0].partition("/")[0], array("q")).append(start)
            elif fields and (header := " ".join(fields).lower()) not in _BY_HEADER:
                break
    if header not in _BY_HEADER:
        raise GazeError(
            f"{table} starts with {header[:100]!r}, which is not the header of GazeHub's "
            "MPIIFaceGaze, EYEDIAP or ETH-XGaze in UTF-8. Its other sets are not faces from a "
            "known camera, so preprocess their raw frames."
        )
    return header, starts


def _frames(table: Entry, header: str, starts: array, images: Entry) -> Iterator[Frame | Skipped]:
    columns = header.split()
    with table.open() as lines:
        for start in starts:
            lines.seek(start)
            fields = _fields(lines.readline())
            name, place = fields[0], f"its row in {table}"
            try:
                if len(fields) != len(columns):
                    counts = f"{place} has {len(fields)} fields, and the header {len(columns)}"
                    raise UnusableFrame("bad annotation", counts)
                row = dict(zip(columns, fields, strict=True))
                yield _BY_HEADER[header].frame(name, images / name, place, row)
            except UnusableFrame as problem:
                yield Skipped(name, problem.reason, problem.detail)
