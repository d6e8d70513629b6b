"""Dividing recordings into tasks, and what a worker does with one."""

import platform
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import GazeError, UnusableFrame
from ..faces.detected import DetectedFace
from ..faces.landmarkers.registry import load_landmarker
from ..faces.subject import Subject
from ..geometry.camera import VirtualCamera
from ..geometry.head_pose import FACE_POINTS
from ..readers.frames import Frame, Recording, Skipped
from ..sampling import middles
from ..store.strip_format import ROW
from .finding import faces_in
from .strips import DETECT_EVERY, Options, Strip, make_strips

MAX_TASK_FRAMES = 2048
MAX_TASKS_PER_RECORDING = 64
"""Each task reads its recording's annotations from the top, so their number must stay bounded."""
_worker = threading.local()


@dataclass(frozen=True, eq=False)
class Task:
    recording: Recording
    start: int
    stop: int | None
    """None runs to the end, which the recording's count only estimates."""
    face_points: np.ndarray
    key: str
    """The same for the tasks of one recording in one run."""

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
        start, shape, key = 0, shapes.get(recording.subject, FACE_POINTS), uuid.uuid4().hex
        while True:
            share = min((left - start) // (3 * workers), MAX_TASK_FRAMES)
            size = max(share, recording.count // MAX_TASKS_PER_RECORDING)
            stop = start + (1 + size // DETECT_EVERY) * DETECT_EVERY
            if stop >= recording.count or not recording.divisible:
                break
            tasks.append(Task(recording, start, stop, shape, key))
            start = stop
        tasks.append(Task(recording, start, None, shape, key))
        left -= recording.count
    return tasks


def run_task(task: Task, options: Options, raw: Path, folders: Sequence[Path]) -> list[Part]:
    """One part for each crop, in that crop's folder. They differ only in their rows' values."""
    for folder in folders:
        _require_in_reach(folder)
    paths = [folder / uuid.uuid4().hex for folder in folders]
    rows = [np.zeros((), part_dtype(crop)) for crop in (options.crop, *options.further_crops)]
    part = Part(paths[0])
    frames = islice(enumerate(frames_of(task.recording)), task.start, task.stop)
    subject = _subject(task.key, task.recording, options)
    with ExitStack() as held:
        files = [held.enter_context(path.open("wb")) for path in paths]
        for result in make_strips(frames, options, task.face_points, subject):
            if isinstance(result, Skipped):
                part.skipped.append(result)
                continue
            for strip, row, file in zip((result, *result.further), rows, files, strict=True):
                _fill(row, strip)
                file.write(row.data)
            part.names.append(result.name)
            part.intrinsics.add(result.camera.source)
    _require_in_reach(raw)  # Else its frames would pass for missing ones, and stay left out.
    if part.names:
        part.attributes = dict(task.recording.describe())
    return [replace(part, path=path) for path in paths]


def _subject(key: str, recording: Recording, options: Options) -> Subject:
    """A worker's next task is often of the same recording."""
    if getattr(_worker, "key", None) != key:
        _worker.key, _worker.subject = key, subject_of(recording, options)
    return _worker.subject


def subject_of(recording: Recording, options: Options) -> Subject:
    def sample(count: int) -> Iterator[list[DetectedFace]]:
        landmarker = load_landmarker(options.landmarker, options.models)
        return faces_in(landmarker, spread_frames(recording, count))

    return Subject(recording.count, sample)


def spread_frames(recording: Recording, count: int) -> Iterator[Frame]:
    """About `count` frames, from the middles of equal parts of the recording."""
    if recording.sample:
        with suppress(UnusableFrame):
            yield from recording.sample(count)
        return
    wanted = middles(recording.count, count)
    for index, frame in enumerate(islice(frames_of(recording), max(wanted) + 1)):
        if index in wanted and isinstance(frame, Frame):
            yield frame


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
    row["eye_state"] = strip.eye_state
