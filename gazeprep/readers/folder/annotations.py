"""The gaze tables, calibrations and screens in a user's folder, matched to its recordings."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np

from ...errors import GazeError
from ...geometry.screen import Screen
from ...media.calibration import MAT_POSE_FILE, MAT_SIZE_FILE, SCREEN_FILE, Calibration, read_screen
from ...media.entries import Entry
from ...media.listing import is_video, why_unread
from ..frames import GazeAngles, Skipped
from .gaze_table import Dot, is_gaze_table, read_gaze_table

Targets = dict[int | None, np.ndarray | GazeAngles | None]
"""By frame index, which is None for a photo."""
_CALIBRATION = re.compile(r"(?i)(calib|camera|intrinsic)[^/]*\.(xml|ya?ml|json)$")
_SCREEN = re.compile(rf"(?i)(^|/)({re.escape(SCREEN_FILE)}|{re.escape(MAT_SIZE_FILE)})$")
_OTHER_CALIBRATION = re.compile(r"(?i)(calib|intrinsic)[^/]*\.(txt|np[yz]|mat|p|pkl|pickle)$")
_OTHER_TABLE = re.compile(
    r"(?i)(^|/)((gaze|labels?|annotations?|targets?)[-_ ]*)+(data)?(\.\w+){0,2}$"
    r"|(gaze|label|annotation|target)[^/]*\.(xlsx?|ods|numbers)$"
)


class Annotations:
    """Paths start at the folder that was named. A file serves its own folder and those below."""

    def __init__(self, files: dict[str, Entry], media: list[str]) -> None:
        self._files = files
        unread = {path: reason for path in files if (reason := why_unread(path))}
        visible = [path for path in unread if unread[path].reason == "not a photo or video"]
        self._calibrations = _Nearest("calibrations", filter(_CALIBRATION.search, visible), files)
        self._screens = _Nearest("screens", filter(_SCREEN.search, visible), files)
        self._read, self._read_screen = cache(Calibration.read), cache(read_screen)
        tables = {
            path: files[path]
            for path in visible
            if not _OTHER_CALIBRATION.search(path) and is_gaze_table(files[path])
        }
        self._targets, self.left_out = _targets(tables, media, self.screen)
        """The files that are not read, and the rows that name no file."""
        with_table = set(map(posixpath.dirname, tables))
        folders = set(map(posixpath.dirname, media))
        screens = set(filter(None, map(self._screens.path, folders)))
        used = {*tables, *screens, *map(self._calibrations.path, folders)}
        used |= {path.removesuffix(MAT_SIZE_FILE) + MAT_POSE_FILE for path in screens}
        for path in (path for path in unread if path not in used):
            if _OTHER_TABLE.search(path) and not _upward(posixpath.dirname(path), with_table):
                raise GazeError(
                    f"{files[path]} seems to hold labels, and is not a table with a header like "
                    "file,pitch_deg,yaw_deg. Save it as such a CSV file, or move it elsewhere."
                )
            if _OTHER_CALIBRATION.search(path) and not self._calibrations.path(
                posixpath.dirname(path)
            ):
                raise GazeError(
                    f"{files[path]} seems to be a calibration. Save it with OpenCV's FileStorage "
                    "as .yml, .xml or .json, or move it elsewhere."
                )
            why = "unused calibration" if _CALIBRATION.search(path) else unread[path].reason
            self.left_out.append(Skipped(path, why, unread[path].detail))

    def targets(self, path: str) -> Targets:
        return self._targets.get(path, {})

    def calibration(self, path: str) -> Calibration | None:
        """The nearest one."""
        found = self._calibrations.path(posixpath.dirname(path))
        return self._read(self._files[found]) if found else None

    def screen(self, path: str) -> Screen | None:
        """The nearest one."""
        found = self._screens.path(posixpath.dirname(path))
        return self._read_screen(self._files[found]) if found else None


class _Nearest:
    """Files of one kind, of which a folder may hold one."""

    def __init__(self, kind: str, paths: Iterable[str], files: dict[str, Entry]) -> None:
        self._kind, self._files = kind, files
        self._by_folder: dict[str, list[str]] = {}
        for path in paths:
            self._by_folder.setdefault(posixpath.dirname(path), []).append(path)

    def path(self, folder: str) -> str | None:
        for above in _upward(folder, self._by_folder):
            first, *others = self._by_folder[above]
            if others:
                raise GazeError(
                    f"{self._files[first]} and {others[0]} are both {self._kind}. Keep one."
                )
            return first
        return None


def _upward(folder: str, among: Collection[str]) -> list[str]:
    """This folder and those above it, nearest first, as far as they are `among` the given."""
    parts = folder.split("/")
    above = ("/".join(parts[:depth]) for depth in range(len(parts), -1, -1))
    return [path for path in above if path in among]


def _spelling(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/"))).casefold()


def _targets(
    tables: dict[str, Entry], media: list[str], screen_of: Callable[[str], Screen | None]
) -> tuple[dict[str, Targets], list[Skipped]]:
    """Each file's gaze, and the rows that name no file. Paths start at their table."""
    spellings: dict[str, list[str]] = {}
    for path in media:
        spellings.setdefault(_spelling(path), []).append(path)
    targets: dict[str, Targets] = {}
    absent = []
    for location, table in tables.items():
        rows, missing = list(read_gaze_table(table)), []
        for row in rows:
            wanted = posixpath.join(posixpath.dirname(location), row.file)
            matches = spellings.get(_spelling(wanted), [])
            if len(matches) > 1:
                matches = [path for path in matches if path == wanted]
            if not matches:
                missing.append(Skipped(wanted, "missing file", f"{row.place} names it"))
                continue
            if is_video(matches[0]) == (row.frame is None) and row.frame != 0:
                raise GazeError(f"{row.place}: a video needs a frame number, and a photo has none.")
            known = targets.setdefault(matches[0], {})
            target = row.target
            if isinstance(target, Dot):
                target = _in_space(row.place, target, screen_of(matches[0]))
            first = known.setdefault(row.frame if is_video(matches[0]) else None, target)
            if not np.array_equal(first, target):  # type: ignore[arg-type]
                raise GazeError(f"{row.place} gives {row.file} a second, different gaze.")
        if len(missing) == len(rows):
            raise GazeError(f"{table} names none of the files. Give paths from its own folder.")
        absent += missing
    return targets, absent


def _in_space(place: str, dot: Dot, screen: Screen | None) -> np.ndarray:
    if screen is None:
        raise GazeError(
            f"{place} is in pixels, which needs a {SCREEN_FILE} in the recording's folder or above "
            "it, with width_mm, height_mm, width_px, height_px, camera_x_mm and camera_y_mm."
        )
    width, height = screen.size_px
    if not (0 <= dot.x <= width and 0 <= dot.y <= height):
        raise GazeError(
            f"{place}: ({dot.x:g}, {dot.y:g}) is off a screen of {width:g}x{height:g}. Count "
            "pixels from its top left corner, and write NaN where there was no dot."
        )
    return screen.target([dot.x, dot.y])
