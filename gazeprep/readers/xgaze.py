"""ETH-XGaze (Zhang et al. 2020), raw: 18 calibrated cameras, and a table per subject."""

from collections.abc import Iterator
from functools import cache, partial

from ..errors import GazeError, UnusableFrame
from ..media.calibration import Calibration
from ..media.entries import Entry
from .common import numbers, one_each, rows
from .frames import Frame, Recording, Skipped

UPSIDE_DOWN = ("cam03", "cam06", "cam13")
_TABLE = r"subject\d+\.csv"
_LANDMARK_VALUES = 68 * 2


def read(raw: Entry) -> Iterator[Recording]:
    def holding(pattern: str) -> list[Entry]:
        # Subjects' folders are found too, only so that the search does not go through them.
        found = raw.find(lambda entry: _is_subject(entry) or bool(entry.children(pattern)))
        return [entry for entry in found if not _is_subject(entry)]

    folders, lenses = holding(_TABLE), holding(r"cam\d\d\.xml")
    if not folders:
        raise GazeError(
            f"{raw} is not the raw ETH-XGaze: it has no annotation_train/subject0000.csv. "
            "The normalized .h5 files hold no raw frames."
        )
    if len(lenses) != 1:
        raise GazeError(f"{raw} needs one cam_calibration/cam00.xml, and has {len(lenses)}.")
    photos = one_each(raw.find(_is_subject), lambda folder: folder.name.lower())
    tables = (table for folder in folders for table in folder.children(_TABLE))
    stamp = lenses[0].stamp
    for subject, table in one_each(tables, lambda table: table.name[:-4].lower()).items():
        count = len(table.read().splitlines())
        part = "test" if "test" in table.parent.name.lower() else "train"
        if subject in photos:
            frames = partial(_frames, subject, table, photos[subject], lenses[0], part == "train")
            own = table.stamp + photos[subject].stamp + stamp
            yield Recording(subject, frames, count, True, own, partial(dict, part=part))
        else:
            yield Recording.left_out(subject, "missing subject", count)


def _is_subject(entry: Entry) -> bool:
    name = entry.name.lower()
    return name.startswith("subject") and name[7:].isdigit() and entry.is_folder


def _frames(
    subject: str, table: Entry, photos: Entry, lenses: Entry, has_gaze: bool
) -> Iterator[Frame | Skipped]:
    calibration = cache(lambda camera: Calibration.read(lenses / f"{camera}.xml"))
    for place, fields in rows(table, r"frame\d+"):
        path = "/".join(fields[:2])
        try:
            # A screen pixel and a target (where there is gaze), a pose, then landmarks.
            values = numbers(place, fields[2:], 5 * has_gaze + 6 + _LANDMARK_VALUES)
            camera = fields[1].lower().split(".")[0]
            yield Frame(
                f"{subject}/{path}",
                photos / path,
                calibration(camera).camera_for,
                values[2:5] if has_gaze else None,
                landmarks=values[-_LANDMARK_VALUES:].reshape(68, 2),
                upside_down=camera in UPSIDE_DOWN,
            )
        except UnusableFrame as problem:
            yield Skipped(f"{subject}/{path}", problem.reason, problem.detail)
