"""Dividing recordings into tasks, and what a worker does with one."""

import platform
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from ..camera import VirtualCamera
from ..errors import GazeError, UnusableFrame
from ..frames import Frame, Recording, Skipped
from ..head_pose import FACE_POINTS
from ..strip_format import ROW
from .strips import DETECT_EVERY, Options, Strip, make_strips

MAX_TASK_FRAMES = 2048
MAX_TASKS_PER_RECORDING = 64
"""Each task reads its recording's annotations from the top, so their number must stay bounded."""


@dataclass(frozen=True, eq=False)
class Task:
    recording: Recording
    start: int
    stop: int | None
    """None runs to the end, which the recording's count only estimates."""
    face_points: np.ndarray

    @property
    def size(self) -> int:
        return (self.stop or self.recording.count) - self.start


@dataclass
class Part:
    """A task's result. The rows wait in a file, so memory does not grow with them."""

    path: Path
    names: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    intrinsics: set[str] = field(default_factory=set)
    attributes: dict[str, str] = field(default_factory=dict)


def part_dtype(crop: VirtualCamera) -> np.dtype:
    return np.dtype([("pixels", "u1", (crop.height, crop.width, 3)), *ROW.descr])


def divide(
    recordings: Sequence[Recording], workers: int, shapes: Mapping[str, np.ndarray]
) -> list[Task]:
    """Tasks shrink toward the end, so that the workers finish together."""
    tasks, left = [], sum(recording.count for recording in recordings)
    for recording in recordings:
        start, shape = 0, shapes.get(recording.subject, FACE_POINTS)
        while True:
            share = min((left - start) // (3 * workers), MAX_TASK_FRAMES)
            size = max(share, recording.count // MAX_TASKS_PER_RECORDING)
            stop = start + (1 + size // DETECT_EVERY) * DETECT_EVERY
            if stop >= recording.count or not recording.divisible:
                break
            tasks.append(Task(recording, start, stop, shape))
            start = stop
        tasks.append(Task(recording, start, None, shape))
        left -= recording.count
    return tasks


def run_task(task: Task, options: Options, raw: Path, folder: Path) -> Part:
    _require_in_reach(folder)
    part = Part(folder / uuid.uuid4().hex)
    row = np.zeros((), part_dtype(options.crop))
    frames = islice(enumerate(frames_of(task.recording)), task.start, task.stop)
    with part.path.open("wb") as rows:
        for result in make_strips(frames, options, task.face_points):
            if isinstance(result, Skipped):
                part.skipped.append(result)
                continue
            _fill(row, result)
            rows.write(row.data)
            part.names.append(result.name)
            part.intrinsics.add(result.camera.source)
    _require_in_reach(raw)  # Else its frames would pass for missing ones, and stay left out.
    if part.names:
        part.attributes = dict(task.recording.describe())
    return part


def _require_in_reach(path: Path) -> None:
    if not path.exists():
        raise GazeError(f"{platform.node()} cannot see {path}. Every worker needs it at that path.")


def frames_of(recording: Recording) -> Iterator[Frame | Skipped]:
    """A damaged archive or annotation file costs the rest of its recording, not the whole run."""
    done = 0
    try:
        for frame in recording.frames():
            done += 1
            yield frame
    except UnusableFrame as problem:
        lost = max(1, recording.count - done)
        yield Skipped(recording.subject, problem.reason, problem.detail, lost)


def _fill(row: np.ndarray, strip: Strip) -> None:
    camera = strip.camera
    row["pixels"] = strip.pixels
    row["labels"] = strip.labels
    row["camera_parameters"] = (camera.fx, camera.fy, camera.cx, camera.cy)
    row["distortion_parameters"] = camera.distortion
    row["head_pose"] = strip.view.pose.vector
    row["3d_gaze_target"] = strip.target
    row["landmarks"] = np.nan if strip.landmarks is None else strip.landmarks
    row["fit_error"] = strip.fit_error
    row["flags"] = strip.flags
    row["orientation"] = strip.orientation
