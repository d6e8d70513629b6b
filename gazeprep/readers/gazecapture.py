"""GazeCapture (Krafka et al. 2016): phones and tablets, a folder or .tar.gz per subject."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .. import manifests
from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from ..media.entries import Entry
from ..media.pictures import Picture
from ..store.strip_format import NO_FLAGS, Flag
from .common import one_each
from .frames import Frame, Recording, Skipped

LONG_SIDE = 640
TYPICAL_FRAME_BYTES = 55_000
SCREEN_SIDE = {1: (0, -1), 2: (0, 1), 3: (1, 0), 4: (-1, 0)}
"""For each orientation, the direction from the camera to the screen, as (XCam, YCam)."""
_PACKED_SUBJECT = re.compile(r"(\d{5})\.(tar\.gz|tgz)", re.IGNORECASE)


def read(raw: Entry) -> Iterator[Recording]:
    subjects = one_each(raw.find(_is_subject), lambda entry: entry.name.split(".")[0])
    if not subjects:
        raise GazeError(
            f"{raw} is not GazeCapture: no folder in it has a dotInfo.json. "
            "Name the folder that holds 00002, 00003 and so on."
        )
    for name, source in subjects.items():
        frames, describe = partial(_frames, name, source), partial(_describe, source)
        if source.is_archive:
            count = source.size // TYPICAL_FRAME_BYTES + 1
            yield Recording(name, frames, count, False, source.stamp, describe)
        else:
            listing = source / "frames.json"
            count = listing.read().count(b",") + 1 if listing.exists() else 1
            yield Recording(name, frames, count, True, source.stamp, describe)


def _is_subject(entry: Entry) -> bool:
    return bool(_PACKED_SUBJECT.fullmatch(entry.name)) or _is_unpacked(entry)


def _is_unpacked(entry: Entry) -> bool:
    return entry.is_folder and bool(entry.children(r"(dotInfo|frames)\.json|frames"))


def _folder(source: Entry) -> Entry:
    for folder in source.entered().find(_is_unpacked):
        return folder
    raise UnusableFrame("missing file", f"{source} has no dotInfo.json")


def _load(file: Entry, *keys: str) -> Any:
    """The file's value, or the values of `keys` in any letter case."""
    try:
        value = json.loads(file.read())
        folded = {key.casefold(): item for key, item in value.items()} if keys else {}
        return [folded[key.casefold()] for key in keys] if keys else value
    except (ValueError, AttributeError, RecursionError) as error:
        raise UnusableFrame("bad annotation", f"{file}: {error}") from None
    except KeyError:
        raise UnusableFrame("bad annotation", f"{file} needs {', '.join(keys)}") from None


def _describe(source: Entry) -> dict[str, str]:
    part, device = _load(_folder(source) / "info.json", "Dataset", "DeviceName")
    return {"part": str(part).strip().lower(), "device": str(device)}


def _frames(subject: str, source: Entry) -> Iterator[Frame | Skipped]:
    folder = _folder(source)
    device = _describe(source)["device"]
    names = _load(folder / "frames.json")
    columns = _load(folder / "dotInfo.json", "XCam", "YCam")
    columns += _load(folder / "screen.json", "Orientation")
    try:
        table = np.array(columns, float).T
        if table.shape != (len(names), 3) or not all(isinstance(name, str) for name in names):
            raise ValueError("the lists differ in length")
    except (ValueError, TypeError) as error:
        problem = f"{folder}: frames.json, dotInfo.json and screen.json do not fit: {error}"
        raise UnusableFrame("bad annotation", problem) from None
    for name, (x, y, orientation) in zip(names, table.tolist(), strict=True):
        path = f"frames/{name.strip()}"
        try:
            if orientation not in SCREEN_SIDE or not np.isfinite(x + y):
                raise UnusableFrame("bad annotation", f"dot ({x}, {y}), orientation {orientation}")
            side_x, side_y = SCREEN_SIDE[orientation]
            yield Frame(
                f"{subject}/{path}",
                folder / path,
                partial(_camera, device, orientation),
                # XCam and YCam are cm to the user's right and up, in every orientation.
                np.array([-10 * x, -10 * y, 0]),
                follows=True,
                flags=NO_FLAGS if x * side_x + y * side_y > 0 else Flag.IMPLAUSIBLE_TARGET,
                orientation=int(orientation),
            )
        except UnusableFrame as problem:
            yield Skipped(f"{subject}/{path}", problem.reason, problem.detail)


def _camera(device: str, orientation: int, picture: Picture) -> Camera:
    if (picture.height > picture.width) != (orientation in (1, 2)):
        shape = f"{picture.width}x{picture.height} in orientation {orientation:.0f}"
        raise UnusableFrame("device was turning", shape)
    facts = manifests.load("gazecapture_devices")
    wanted = device.strip().casefold()
    known = [row["focal"] for name, row in facts["devices"].items() if name.casefold() == wanted]
    focal = known[0] if known else facts["unknown_focal"]
    focal *= max(picture.width, picture.height) / LONG_SIDE
    centre = (picture.width / 2, picture.height / 2)
    return Camera(focal, focal, *centre, source="looked up" if known else "guessed")
