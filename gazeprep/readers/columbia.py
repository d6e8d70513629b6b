"""Columbia Gaze (Smith et al. 2013): 18-megapixel photos with their labels in their names."""

import math
import re
from collections.abc import Iterator
from functools import partial

from ..errors import GazeError
from ..geometry.camera import Camera
from ..media.entries import Entry, digest
from ..media.pictures import Picture
from ..store.strip_format import NO_FLAGS, Flag
from .common import one_each
from .frames import Frame, GazeAngles, Recording

NAME = r"(\d{4})_2m_(-?\d+)P_(-?\d+)V_(-?\d+)H\.jpe?g"
SENSOR_WIDTH_MM, USUAL_FOCAL_MM = 22.3, 85
_TWINS = ("0007_2m_-15P_-10V_0H.jpg", "0007_2m_-15P_-10V_5H.jpg")
"""One photo was released under both names, and nobody knows which is right."""


def angles_in(name: str) -> tuple[float, float, float] | None:
    """Gaze pitch, gaze yaw and head yaw, in our signs: the dataset's H and P are to image right."""
    if not (match := re.fullmatch(NAME, name, re.IGNORECASE)):
        return None
    head, vertical, horizontal = (math.radians(int(text)) for text in match.groups()[1:])
    return vertical, -horizontal, -head


def read(raw: Entry) -> Iterator[Recording]:
    folders = raw.find(lambda entry: bool(entry.children(NAME)))
    photos = one_each(
        (p for folder in folders for p in folder.children(NAME)), lambda p: p.name.lower()
    )
    if not photos:
        raise GazeError(
            f"{raw} is not Columbia Gaze: no file in it is named like 0001_2m_-15P_10V_-5H.jpg."
        )
    by_subject: dict[str, list[Entry]] = {}
    for name in sorted(photos):
        by_subject.setdefault(name[:4], []).append(photos[name])
    for subject, files in by_subject.items():
        stamp = digest(file.name + file.stamp for file in files)
        yield Recording(subject, partial(_frames, subject, files), len(files), stamp=stamp)


def _frames(subject: str, photos: list[Entry]) -> Iterator[Frame]:
    twins = [photo for photo in photos if photo.name.lower() in map(str.lower, _TWINS)]
    doubtful = twins if len(twins) == 2 and twins[0].read() == twins[1].read() else []
    for photo in photos:
        if angles := angles_in(photo.name):
            yield Frame(
                f"{subject}/{photo.name}",
                photo,
                _camera,
                GazeAngles(*angles[:2]),
                flags=Flag.INVALID_TARGET if photo in doubtful else NO_FLAGS,
                head_yaw_hint=angles[2],
            )


def _camera(picture: Picture) -> Camera:
    focal = (picture.focal_mm or USUAL_FOCAL_MM) / SENSOR_WIDTH_MM * picture.width
    centre = (picture.width / 2, picture.height / 2)
    return Camera(focal, focal, *centre, source="looked up" if picture.focal_mm else "guessed")
