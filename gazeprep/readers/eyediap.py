"""EYEDIAP (Funes Mora et al. 2014): the VGA video of each session, with tables in metres."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from ..geometry.head_pose import Pose
from ..media.entries import Entry, read_text
from ..media.video import frame_count, frame_name, video_frames
from ..store.strip_format import NO_FLAGS, Flag
from .common import numbers, one_each, rows
from .frames import Frame, Recording

MM = 1000
VIDEO, STATES = "rgb_vga.mov", "gaze_state.txt"
TO_OUR_HEAD_AXES = np.diag([1, -1, -1])
"""Its head has y up and z out of the face."""
_SESSION = re.compile(r"\d+_[AB]_(DS|CS|FT)_[SM]", re.IGNORECASE)
_STATE_FLAGS = {"OK": NO_FLAGS, "BK": Flag.BLINK | Flag.INVALID_TARGET}


def read(raw: Entry) -> Iterator[Recording]:
    found = list(raw.find(lambda entry: bool(_SESSION.fullmatch(entry.name))))
    sessions, states = (
        one_each((f for f in found if (f / file).exists()), lambda folder: folder.name.upper())
        for file in (VIDEO, STATES)
    )
    if not sessions:
        raise GazeError(f"{raw} is not EYEDIAP: it has no folder like 1_A_CS_S with {VIDEO}.")
    for name, folder in sorted(sessions.items()):
        subject = f"p{int(name.split('_')[0])}"
        state_file = name in states and states[name] / STATES
        files = [folder, *([state_file] if state_file else [])]
        frames = partial(_frames, f"{subject}/{name}/{VIDEO}", folder, state_file or None)
        stamp = " ".join(file.stamp for file in files)
        yield Recording(subject, frames, frame_count(folder / VIDEO), False, stamp)


def _calibration(file: Entry) -> tuple[Camera, Pose]:
    """The camera, and from the world to its frame."""
    _, *parts = re.split(r"\[(\w+)\]", read_text(file))
    sections = {
        name.lower(): text.replace(";", " ").split()
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }
    matrix, turn, place = (
        numbers(f"{file} [{name}]", sections.get(name, []), count)
        for name, count in (("intrinsics", 9), ("r", 9), ("t", 3))
    )
    back = turn.reshape(3, 3).T
    return Camera.from_matrix(matrix.reshape(3, 3)), Pose(back, -back @ place * MM)


def _table(file: Entry, columns: int) -> dict[int, np.ndarray]:
    """By frame index. A row that is blank, damaged or all zero means that nothing was tracked."""
    table = {}
    for place, fields in rows(file, r"\d+"):
        with suppress(UnusableFrame):
            values = numbers(place, fields, 1 + columns)
            if values[-3:].any():
                table[int(values[0])] = values[1:]
    return table


def _targets(folder: Entry, to_camera: Pose) -> dict[int, np.ndarray]:
    if "_FT_" in folder.name.upper():
        balls = _table(folder / "ball_tracking.txt", 9)
        return {index: to_camera.apply(row[-3:] * MM) for index, row in balls.items()}
    # Unlike every other table, this one is in the camera's frame already.
    return {i: row[-3:] * MM for i, row in _table(folder / "screen_coordinates.txt", 5).items()}


def _poses(folder: Entry, to_camera: Pose) -> dict[int, Pose]:
    """With the origin between the eyeballs. Only `--landmarker dataset` needs them."""
    files = folder / "head_pose.txt", folder / "eye_tracking.txt"
    if not all(file.exists() for file in files):
        return {}
    heads, eyes = _table(files[0], 12), _table(files[1], 18)
    return {
        index: Pose(
            to_camera.rotation @ heads[index][:9].reshape(3, 3) @ TO_OUR_HEAD_AXES,
            to_camera.apply(eyes[index][-6:].reshape(2, 3).mean(0) * MM),
        )
        for index in heads.keys() & eyes.keys()
    }


def _frames(name: str, folder: Entry, state_file: Entry | None) -> Iterator[Frame]:
    camera, to_camera = _calibration(folder / "rgb_vga_calibration.txt")
    targets, poses = _targets(folder, to_camera), _poses(folder, to_camera)
    lines = rows(state_file, r"\d+") if state_file else ()
    states = {int(fields[0]): fields[-1].upper() for _, fields in lines if fields[0].isdecimal()}
    for index, image in enumerate(video_frames(folder / VIDEO)):
        flags = _STATE_FLAGS.get(states.get(index, "OK"), Flag.INVALID_TARGET)
        yield Frame(
            frame_name(name, index),
            image,
            camera,
            targets.get(index),
            poses.get(index),
            follows=True,
            flags=flags if index in targets else flags | Flag.INVALID_TARGET,
        )
