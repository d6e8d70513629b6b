"""ETH-XGaze (Zhang et al. 2020), raw: 18 calibrated cameras, and a table per subject."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from ..geometry.head_pose import Pose
from ..media.calibration import Calibration
from ..media.entries import Entry
from ..media.pictures import Picture
from .common import numbers, one_each, rows
from .frames import Frame, Recording, Skipped
from .normalized import xgaze as normalized

UPSIDE_DOWN = ("cam03", "cam06", "cam13")
MODEL_EYES = np.array([-0.37218, -33.99425, 32.82189])
"""The mean of the four eye corners in its face model, in mm. Our head's axes start there."""
_TABLE = r"subject\d+\.csv"
_LANDMARK_VALUES = 68 * 2


def read(raw: Entry, as_makers: bool = False) -> Iterator[Recording]:
    """`as_makers` gives the table's poses for its landmarks, and the makers' idea of the lens."""

    def holding(pattern: str) -> list[Entry]:
        # Subjects' folders are found too, only so that the search does not go through them.
        found = raw.find(lambda entry: _is_subject(entry) or bool(entry.children(pattern)))
        return [entry for entry in found if not _is_subject(entry)]

    photos = one_each(raw.find(_is_subject), lambda folder: folder.name.lower())
    if not photos and (files := normalized.find(raw)):
        yield from normalized.read(files)
        return
    folders, lenses = holding(_TABLE), holding(r"cam\d\d\.xml")
    if not folders:
        raise GazeError(
            f"{raw} is not ETH-XGaze: it has neither annotation_train/subject0000.csv nor the "
            "normalized train/subject0000.h5."
        )
    if len(lenses) != 1:
        raise GazeError(f"{raw} needs one cam_calibration/cam00.xml, and has {len(lenses)}.")
    tables = (table for folder in folders for table in folder.children(_TABLE))
    stamp = lenses[0].stamp
    for subject, table in one_each(tables, lambda table: table.name[:-4].lower()).items():
        count = len(table.read().splitlines())
        part = "test" if "test" in table.parent.name.lower() else "train"
        if subject in photos:
            inputs = (table, photos[subject], lenses[0], part == "train", as_makers)
            yield Recording(
                subject,
                partial(_frames, subject, *inputs),
                count,
                stamp=table.stamp + photos[subject].stamp + stamp,
                describe=partial(dict, part=part),
                pose_source=normalized.POSE_SOURCE if as_makers else "",
            )
        else:
            yield Recording.left_out(subject, "missing subject", count)


def _is_subject(entry: Entry) -> bool:
    name = entry.name.lower()
    return name.startswith("subject") and name[7:].isdigit() and entry.is_folder


def _frames(
    subject: str, table: Entry, photos: Entry, lenses: Entry, has_gaze: bool, as_makers: bool
) -> Iterator[Frame | Skipped]:
    calibration = cache(lambda camera: Calibration.read(lenses / f"{camera}.xml"))
    for place, fields in rows(table, r"frame\d+"):
        path = "/".join(fields[:2])
        try:
            # A screen pixel and a target (where there is gaze), a pose, then landmarks.
            values = numbers(place, fields[2:], 5 * has_gaze + 6 + _LANDMARK_VALUES)
            camera = fields[1].lower().split(".")[0]
            frame = Frame(
                f"{subject}/{path}",
                photos / path,
                calibration(camera).camera_for,
                values[2:5] if has_gaze else None,
                landmarks=values[-_LANDMARK_VALUES:].reshape(68, 2),
                upside_down=camera in UPSIDE_DOWN,
            )
            if as_makers:
                pose = Pose.from_vector(values[-_LANDMARK_VALUES - 6 : -_LANDMARK_VALUES])
                pose = Pose(pose.rotation, pose.apply(MODEL_EYES))
                lens = partial(_makers_lens, calibration(camera), frame.upside_down)
                frame = replace(frame, camera=lens, pose=pose, landmarks=None)
            yield frame
        except UnusableFrame as problem:
            yield Skipped(f"{subject}/{path}", problem.reason, problem.detail)


def _makers_lens(calibration: Calibration, upside_down: bool, picture: Picture) -> Camera:
    """They ignore distortion, and their half turn moves a picture by a pixel along each axis."""
    camera = calibration.camera_for(picture)
    return replace(camera, cx=camera.cx - upside_down, cy=camera.cy - upside_down, distortion=())
