"""The whole of `gaze synth`."""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from ..errors import GazeError
from ..files import atomic, claimed
from ..geometry.camera import STRIP
from ..pipeline.identity import digest
from ..progress import progress_bar
from ..runtime.workers import core_count, local_workers
from ..store.strip_format import root_attributes
from .layouts import columbia, eve, eyediap, gazecapture, gazehub, mpiigaze, xgaze
from .layouts import folder as photos
from .layouts.common import RenderJob
from .person import Person
from .render import render
from .scene import HEAD_FOLLOWS_GAZE, HEAD_RANGE, Domain, Scene

TRUTH_FILE = "truth.h5"
_MARKER = ".rendered"
MAX_PEOPLE, MAX_FRAMES = 900, 9999


@dataclass(frozen=True)
class Kind:
    folder: str
    people: int
    frames: int
    write: Callable[[RenderJob], Iterable[tuple[str, str, Scene]]]


KINDS = {
    "gazecapture": Kind("GazeCapture", people=64, frames=28, write=gazecapture.write),
    "mpiigaze": Kind("MPIIFaceGaze", people=15, frames=40, write=mpiigaze.write),
    "columbia": Kind("Columbia Gaze Data Set", people=8, frames=21, write=columbia.write),
    "xgaze": Kind("xgaze", people=4, frames=36, write=xgaze.write),
    "eve": Kind("eve", people=4, frames=30, write=eve.write),
    "eyediap": Kind("EYEDIAP", people=4, frames=30, write=eyediap.write),
    "gazehub": Kind("GazeHub", people=4, frames=30, write=gazehub.write),
    "folder": Kind("photos", people=4, frames=12, write=photos.write),
}


def person_and_rng(
    kind: str, index: int, seed: int, eye_offset: float = 0
) -> tuple[Person, np.random.Generator]:
    """Who a rendered subject is. Different kinds and seeds have different people."""
    rng = np.random.default_rng([seed, zlib.crc32(kind.encode()), index])
    pitch, yaw = rng.spawn(1)[0].normal(0, eye_offset, 2)
    return replace(Person.random(rng), eye_offset=(pitch, yaw)), rng


def synthesize(
    kind: str,
    folder: str | os.PathLike[str],
    *,
    people: int | None = None,
    frames: int | None = None,
    seed: int = 0,
    eye_offset: float = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Render a dataset into a subfolder of `folder`, and return that. The same call carries on.

    `truth.h5` in it has every frame's exact labels, and serves as a supplementary file.
    `eye_offset` is the deviation, in radians, of people's angles between optical and visual axis.
    """
    if kind not in KINDS:
        raise GazeError(f"There is no layout called {kind}. Choose from {', '.join(KINDS)}.")
    people = KINDS[kind].people if people is None else people
    frames = KINDS[kind].frames if frames is None else frames
    if not (1 <= people <= MAX_PEOPLE and 1 <= frames <= MAX_FRAMES and seed >= 0):
        raise GazeError(
            f"--people goes from 1 to {MAX_PEOPLE}, --frames from 1 to {MAX_FRAMES}, --seed from 0."
        )
    if not 0 <= eye_offset <= np.radians(15):
        raise GazeError("--eye-offset goes from 0 to 15 degrees.")
    root = Path(folder, KINDS[kind].folder)
    job = json.dumps([kind, int(people), int(frames), int(seed), float(eye_offset)])
    staging = staging_folder(root)
    with claimed(root):
        if not _is_finished(root, job, overwrite):
            own = staging / digest(job)
            (built := own / "dataset").mkdir(parents=True, exist_ok=True)
            truths = [own / f"{index}.npz" for index in range(people)]
            left = [index for index, path in enumerate(truths) if not path.exists()]
            work = partial(_write_subject, kind, built.absolute(), frames, seed, eye_offset)
            count = min(len(left), core_count()) or 1 if workers is None else workers
            with (
                local_workers(count) as pool,
                progress_bar(root.name, people, "person", progress, people - len(left)) as bar,
            ):
                for index, (subject, columns) in zip(left, pool.map(work, left), strict=True):
                    with atomic(truths[index]) as temporary:
                        np.savez(temporary, subject=subject, **columns)  # type: ignore[arg-type]
                    bar.update()
            _join_truths(truths, built / TRUTH_FILE, seed)
            (built / _MARKER).write_text(job)
            if root.exists():
                shutil.rmtree(staging / "old", ignore_errors=True)
                root.rename(staging / "old")
            built.rename(root)
        shutil.rmtree(staging, ignore_errors=True)
    return root


def staging_folder(root: Path) -> Path:
    """Where a dataset is rendered, person by person, until it is whole."""
    return root.with_name(f".{root.name}.partial")


def _is_finished(root: Path, job: str, overwrite: bool) -> bool:
    if root.exists() and any(root.iterdir()) and not (root / _MARKER).exists():
        raise GazeError(f"{root} holds files that were not rendered. Choose another with -o.")
    if not (root / TRUTH_FILE).exists():
        return False
    is_same = (root / _MARKER).read_text() == job
    if not (is_same or overwrite):
        raise GazeError(f"{root} already exists. Choose another with -o, or pass --overwrite.")
    return is_same


def _join_truths(parts: list[Path], path: Path, seed: int) -> None:
    with h5py.File(path, "w", locking=False) as truth:
        truth.attrs.update(root_attributes(STRIP, pose_source="rendered"), seed=seed)
        for part in parts:
            with np.load(part) as stored:
                columns = dict(stored)
            truth.create_group(str(columns.pop("subject"))).update(columns)


def _write_subject(
    kind: str, root: Path, frames: int, seed: int, eye_offset: float, index: int
) -> tuple[str, dict[str, np.ndarray]]:
    person, rng = person_and_rng(kind, index, seed, eye_offset)
    written = KINDS[kind].write(RenderJob(root, index, person, frames, rng))
    subjects, names, scenes = zip(*written, strict=True)
    cameras = [scene.camera for scene in scenes]
    return subjects[0], {
        "file_name": np.array(names, "S"),
        "camera_parameters": np.array([(c.fx, c.fy, c.cx, c.cy) for c in cameras], float),
        "distortion_parameters": np.array([camera.distortion for camera in cameras]),
        "head_pose": np.array([scene.pose.vector for scene in scenes]),
        "3d_gaze_target": np.array([scene.target for scene in scenes]),
        "labels": np.array([scene.labels for scene in scenes], np.float32),
        "scene_seed": np.array([scene.seed for scene in scenes]),
    }


def render_strips(
    path: Path, domain: Domain, people: int, frames: int, seed: int, workers: int | None = None
) -> None:
    """Write a strip file straight from true poses, with no raw frames and no landmarker."""
    with (
        local_workers(workers) as pool,
        atomic(path) as temporary,
        h5py.File(temporary, "w", locking=False) as file,
    ):
        # Each seed has its own people, under the same names.
        file.attrs.update(
            root_attributes(STRIP, dataset=f"rendered {seed}", pose_source="rendered")
        )
        results = pool.map(partial(_strips_of, domain, frames, seed), range(people))
        for index, columns in enumerate(results):
            file.create_group(f"r{index:03}").update(columns)


def _strips_of(domain: Domain, frames: int, seed: int, index: int) -> dict[str, np.ndarray]:
    person, rng = person_and_rng("strips", index, seed)
    gaze = np.radians(rng.uniform(-27, 27, (frames, 2)))
    head = HEAD_FOLLOWS_GAZE * gaze + rng.uniform(-HEAD_RANGE, HEAD_RANGE, (frames, 2))
    labels = np.c_[gaze, head]
    scenes = (Scene.strip(row, domain, int(rng.integers(2**31))) for row in labels)
    pixels = np.array([render(person, scene) for scene in scenes])
    return {"pixels": pixels, "labels": labels.astype(np.float32)}
