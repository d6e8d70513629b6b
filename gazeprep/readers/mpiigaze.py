"""MPIIFaceGaze (Zhang et al. 2017): laptops, with a calibration and a table per subject."""

import io
import re
from collections.abc import Iterator
from functools import partial

from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from ..geometry.head_pose import Pose
from ..media.calibration import MAT_SIZE_FILE, read_screen
from ..media.entries import Entry
from .common import numbers, one_each, rows
from .frames import Frame, Recording, Skipped
from .normalized import mpiifacegaze as normalized


def read(raw: Entry) -> Iterator[Recording]:
    subjects = one_each(raw.find(_is_subject), lambda folder: folder.name.lower())
    folders = {name: folder for name, folder in subjects.items() if folder.is_folder}
    tables = {name: folder / f"{name}.txt" for name, folder in folders.items()}
    if not any(table.exists() for table in tables.values()):
        if not (files := normalized.find(raw)):
            raise GazeError(_what_it_is(raw, list(subjects.values())))
        yield from normalized.read(files)
        return
    for name, table in tables.items():
        count = len(table.read().splitlines()) if table.exists() else 1
        frames, screen = partial(_frames, name, table), partial(_screen, table.parent)
        yield Recording(name, frames, count, stamp=table.parent.stamp, describe=screen)


def _screen(folder: Entry) -> dict[str, str]:
    try:
        return read_screen(folder / "Calibration" / MAT_SIZE_FILE).as_attributes()
    except GazeError:  # The labels do not need it.
        return {}


def _is_subject(entry: Entry) -> bool:
    if entry.name.lower() == "mpiigaze.tar.gz":  # Known by name, to save inflating 2 GB.
        return True
    return bool(re.fullmatch(r"(?i)p\d+", entry.name)) and not entry.children(r"p\d+")


def _what_it_is(raw: Entry, found: list[Entry]) -> str:
    if any(entry.is_archive or entry.children(r"day\d+(\.mat)?") for entry in found):
        return (
            f"{raw} has no pXX.txt. It looks like MPIIGaze, which shows only the eyes. "
            "Download MPIIFaceGaze.zip, which has whole faces."
        )
    return f"{raw} is not MPIIFaceGaze: it has no p00/p00.txt or p00.mat. Name their folder."


def _camera(file: Entry) -> Camera:
    from scipy.io import matlab

    try:
        stored = matlab.loadmat(io.BytesIO(file.read()))
        return Camera.from_matrix(stored["cameraMatrix"], stored["distCoeffs"])
    except (matlab.MatReadError, ValueError, KeyError, OSError, IndexError, TypeError) as error:
        raise UnusableFrame("bad calibration", f"{file}: {error}") from None


def _frames(subject: str, table: Entry) -> Iterator[Frame | Skipped]:
    folder = table.parent
    camera = _camera(folder / "Calibration/Camera.mat")
    for place, fields in rows(table, r".*\.jpe?g"):
        path = fields[0].replace("\\", "/")
        try:
            # The last field names an eye. It is unused, but shows that the row was not cut short.
            values = numbers(place, fields[1:-1], 26)
            pose = Pose.from_vector(values[14:20])
            yield Frame(f"{subject}/{path}", folder / path, camera, values[23:26], pose)
        except UnusableFrame as problem:
            yield Skipped(f"{subject}/{path}", problem.reason, problem.detail)
