"""`--xgaze-layout`: a strip file of faces, copied into the files that ETH-XGaze's code reads."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import cv2
import h5py
import numpy as np

from ..errors import GazeError
from ..files import atomic, claimed, refuse_input, require_space, write_json
from ..geometry.camera import XGAZE_CROPS, Camera, VirtualCamera
from ..geometry.head_pose import Pose
from ..geometry.normalization import View
from ..progress import progress_bar
from ..store.splits import load_split, split_path
from ..store.strip_file import StripFile
from .identity import digest

SPLIT_FILE = "train_test_split.json"
_STAMP = "gaze_made_from"
"""A key of the split file. It tells our folders from the real release, which is never replaced."""
_PARTS = ("train", "val", "test")
_RAW_NAME = re.compile(rb"/frame(\d+)/cam(\d+)\.\w+$", re.IGNORECASE)


def require_possible(folder: Path, crop: VirtualCamera, raw: Path, strips: Path) -> None:
    """Raise now what would otherwise be found only after all the frames are done."""
    if crop not in XGAZE_CROPS.values():
        raise GazeError("--xgaze-layout holds ETH-XGaze's crops. Give --crop xgaze or xgaze448.")
    refuse_input(folder, raw, option="--xgaze-layout")
    if strips.resolve().is_relative_to(folder.resolve()):
        raise GazeError(
            f"{strips} would lie in --xgaze-layout {folder}. Choose a folder beside it."
        )
    _contents(folder)


def _contents(folder: Path) -> tuple[str, bool]:
    """What the folder was made from, or nothing if it is empty, and whether no file is missing."""
    found = {path for path in folder.rglob("*") if not path.is_dir() and path.name[0] != "."}
    if not found and not folder.is_file():
        return "", False
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads((folder / SPLIT_FILE).read_bytes())
        ours = {folder / part / name for part in _PARTS for name in stored[part]}
        if found <= ours | {folder / SPLIT_FILE}:
            return stored[_STAMP], ours <= found
    raise GazeError(f"--xgaze-layout {folder} holds files that gaze did not write. Choose another.")


def write(file: Path, folder: Path, overwrite: bool, progress: bool) -> dict[str, int]:
    """Returns how many faces each part has. The same call carries on after an interruption."""
    strips, folder = StripFile(file), folder.resolve()
    parts = _parts(strips)
    rows = {subject: _rows(strips, subject, part) for subject, part in parts.items()}
    stamp = digest([strips.fingerprint(), parts])
    staging = folder.with_name(f".{folder.name}.partial")
    with claimed(folder):
        made_from, is_whole = _contents(folder)
        if made_from not in ("", stamp) and not overwrite:
            raise GazeError(
                f"{folder} was made from other faces or another split. "
                "Choose another with --xgaze-layout, or pass --overwrite."
            )
        if made_from != stamp or not is_whole:
            _build(strips, parts, rows, staging / stamp, progress)
            if folder.exists():
                shutil.rmtree(staging / "old", ignore_errors=True)
                folder.rename(staging / "old")
            (staging / stamp).rename(folder)
        shutil.rmtree(staging, ignore_errors=True)
    counts = {part: sum(len(rows[s]) for s in parts if parts[s] == part) for part in _PARTS}
    return {part: count for part, count in counts.items() if count}


def _parts(strips: StripFile) -> dict[str, str]:
    """By `gaze split`, else by the dataset's own split. Training needs gaze labels."""
    parts = {s: strips.subject_attributes(s).get("part", "train") for s in strips.subjects}
    if split_path(strips.path).exists():
        split = load_split(strips)
        parts = dict.fromkeys(split.seen, "train") | dict.fromkeys(split.unseen, "test")
    return {
        subject: part if part in _PARTS and _labelled(strips, subject).any() else "test"
        for subject, part in parts.items()
    }


def _labelled(strips: StripFile, subject: str) -> np.ndarray:
    return np.isfinite(strips.labels(subject)).all(1)


def _rows(strips: StripFile, subject: str, part: str) -> np.ndarray:
    """Their trainer would learn NaN from a row with no label."""
    return np.flatnonzero(_labelled(strips, subject) | (part == "test"))


def _build(
    strips: StripFile,
    parts: dict[str, str],
    rows: dict[str, np.ndarray],
    folder: Path,
    progress: bool,
) -> None:
    paths = {subject: folder / part / f"{subject}.h5" for subject, part in parts.items()}
    left = [subject for subject, path in paths.items() if not path.exists()]
    count = sum(len(rows[subject]) for subject in left)
    require_space(folder, count * int(np.prod(strips.shape)))
    with progress_bar("ETH-XGaze's layout", count, "face", progress) as bar:
        for subject in left:
            with atomic(paths[subject]) as path, h5py.File(path, "w", locking=False) as file:
                file.update(_columns(strips, subject, rows[subject]))
                faces = file.create_dataset("face_patch", (len(rows[subject]), *strips.shape), "u1")
                for at, row in enumerate(rows[subject].tolist()):
                    faces[at] = cv2.cvtColor(strips.read(subject, row)[0], cv2.COLOR_RGB2BGR)
                    bar.update()
    names = {part: [paths[s].name for s in parts if parts[s] == part] for part in _PARTS}
    write_json(folder / SPLIT_FILE, {**names, _STAMP: folder.name})


def _columns(strips: StripFile, subject: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    names, labels, poses, lenses, terms, landmarks = (
        strips.column(name, subject)[rows]
        for name in (
            *("file_name", "labels", "head_pose"),
            *("camera_parameters", "distortion_parameters", "landmarks"),
        )
    )
    views = [View.of(Pose.from_vector(pose), strips.crop) for pose in poses]
    # Other datasets have one camera, and their frames are numbered by their rows.
    indices = np.array([
        match.groups() if (match := _RAW_NAME.search(name)) else (row, 0)
        for row, name in zip(rows, names, strict=True)
    ]).astype(np.int64)  # fmt: skip
    columns = {
        "frame_index": indices[:, :1],
        "cam_index": indices[:, 1:],
        "face_mat_norm": np.array([view.rotation for view in views]),
        "face_head_pose": labels[:, 2:].astype(float),
        "file_name": names,
    }
    if np.isfinite(labels[:, :2]).any():
        columns["face_gaze"] = labels[:, :2].astype(float)
    if np.isfinite(landmarks).any():
        columns["facial_landmarks"] = np.array([
            view.crop_points(points, Camera(fx, fy, cx, cy, tuple(own)))
            for view, points, (fx, fy, cx, cy), own in zip(
                views, landmarks, lenses, terms, strict=True
            )
        ])  # fmt: skip
    return columns
