"""A user's own photos and videos: a subfolder per person, with optional gaze and calibration."""

import posixpath
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .. import pictures, video
from ..camera import Camera
from ..entries import MAX_SEARCH_DEPTH, Entry
from ..errors import GazeError
from ..frames import Frame, GazeAngles, Recording, Skipped
from ..pictures import Picture
from .calibration import Calibration
from .gaze_table import read_gaze_table

Targets = dict[int | None, np.ndarray | GazeAngles | None]
"""By frame index, which is None for a photo."""
Lens = Callable[[Picture], Camera]
_CALIBRATIONS = r".*(calib|camera|intrinsic).*\.(xml|ya?ml|json)"
UNSUPPORTED = (".heic", ".heif", ".avif", ".gif", ".dng", ".cr2", ".nef", ".mts", ".wmv")
MEDIA = pictures.SUFFIXES + video.SUFFIXES + UNSUPPORTED
WHY_UNSUPPORTED = ("unsupported format", "convert it to JPEG, PNG or MP4")
_PHOTOS_PER_RECORDING = 4096


def read(raw: Entry) -> Iterator[Recording]:
    root = _unwrapped(raw)
    files = dict(walk(root))
    media = [path for path in files if path.lower().endswith(MEDIA)]
    if not media:
        raise GazeError(
            f"{raw} has no photos or videos. Name a folder with a subfolder per person."
        )
    people: dict[str, list[str]] = {}
    for path in media:
        people.setdefault(path.partition("/")[0] if "/" in path else "", []).append(path)
    if "" in people and root.name in people:
        raise GazeError(f"{raw} has loose files and a subfolder {root.name}. Move them into one.")
    tables = [path for path in files if path.lower().endswith((".csv", ".tsv"))]
    targets, absent = _targets({path: files[path] for path in tables}, media)
    stamp = " ".join(files[path].stamp for path in tables)
    for person, paths in people.items():
        subject = person or root.name
        own = (root / person).children(_CALIBRATIONS) or root.children(_CALIBRATIONS)
        if len(own) > 1:
            raise GazeError(f"{own[0]} and {own[1].name} are both calibrations. Keep one.")
        lens: Lens = Calibration.read(own[0]).camera_for if own else Picture.likely_camera
        version = stamp + "".join(file.stamp for file in own)
        items = [(p if person else f"{subject}/{p}", files[p], targets.get(p, {})) for p in paths]
        photos = [item for item in items if not _is_video(item[0])]
        for start in range(0, len(photos), _PHOTOS_PER_RECORDING):
            some = photos[start : start + _PHOTOS_PER_RECORDING]
            names = "".join(name for name, _, _ in some)
            yield Recording(subject, partial(_photos, some, lens), len(some), stamp=version + names)
        for name, file, known in (item for item in items if _is_video(item[0])):
            frames = partial(_video, name, file, known, lens)
            yield Recording(subject, frames, video.frame_count(file), False, version + file.stamp)
    if absent:
        yield Recording(subject, partial(list, absent), len(absent))


def _unwrapped(raw: Entry) -> Entry:
    """Past the folder that packing or unpacking puts around everything."""
    root = raw.entered()
    if not root.is_folder:
        raise GazeError(f"{raw} is a file. Put it in a folder, and name that.")
    while len(inside := root.children()) == 1 and inside[0].is_folder:
        if root.path and inside[0].name.casefold() != root.name.casefold():
            break
        root = inside[0]
    return root


def walk(folder: Entry, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    if prefix.count("/") > MAX_SEARCH_DEPTH:
        raise GazeError(
            f"{folder} is more than {MAX_SEARCH_DEPTH} folders deep, which is the limit."
        )
    for name, is_folder in folder.listing().items():
        if is_folder:
            yield from walk(folder.child(name), f"{prefix}{name}/")
        else:
            yield prefix + name, folder.child(name)


def _is_video(path: str) -> bool:
    return path.lower().endswith(video.SUFFIXES)


def _spelling(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/"))).casefold()


def _targets(
    tables: dict[str, Entry], media: list[str]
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
                missing.append(Skipped(row.file, "missing file", f"{row.place} names it"))
                continue
            if _is_video(matches[0]) == (row.frame is None) and row.frame != 0:
                raise GazeError(f"{row.place}: a video needs a frame number, and a photo has none.")
            known = targets.setdefault(matches[0], {})
            first = known.setdefault(row.frame if _is_video(matches[0]) else None, row.target)
            if not np.array_equal(first, row.target):  # type: ignore[arg-type]
                raise GazeError(f"{row.place} gives {row.file} a second, different gaze.")
        if len(missing) == len(rows):
            raise GazeError(f"{table} names none of the files. Give paths from its own folder.")
        absent += missing
    return targets, absent


def _photos(photos: list[tuple[str, Entry, Targets]], lens: Lens) -> Iterator[Frame | Skipped]:
    for name, file, known in photos:
        if name.lower().endswith(UNSUPPORTED):
            yield Skipped(name, *WHY_UNSUPPORTED)
        else:
            yield Frame(name, file, lens, known.get(None))


def _video(name: str, file: Entry, known: Targets, lens: Lens) -> Iterator[Frame | Skipped]:
    index = -1
    for index, image in enumerate(video.video_frames(file)):
        yield Frame(video.frame_name(name, index), image, lens, known.get(index), follows=True)
    for beyond in (number for number in known if number and number > index):
        yield Skipped(video.frame_name(name, beyond), "missing frame", "a table names it")
