"""The whole of `gaze synth`."""

import os
import shutil
import zlib
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np

from ..camera import STRIP
from ..errors import GazeError
from ..files import atomic, exclusive
from ..progress import progress_bar
from ..strip_format import root_attributes
from ..workers import core_count, local_workers
from . import layouts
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


KINDS = {
    "gazecapture": Kind("GazeCapture", people=64, frames=28),
    "mpiigaze": Kind("MPIIFaceGaze", people=15, frames=40),
    "columbia": Kind("Columbia Gaze Data Set", people=8, frames=21),
    "xgaze": Kind("xgaze", people=4, frames=36),
    "eve": Kind("eve", people=4, frames=30),
    "eyediap": Kind("EYEDIAP", people=4, frames=30),
    "folder": Kind("photos", people=4, frames=12),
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
    """Render a dataset into a subfolder of `folder`, and return that.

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
    root.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(root.with_name(f".{root.name}.lock"), root):
        _clear(root, overwrite)
        work = partial(_write_subject, kind, root.absolute(), frames, seed, eye_offset)
        with (
            local_workers(min(people, core_count()) if workers is None else workers) as pool,
            atomic(root / TRUTH_FILE) as temporary,
            h5py.File(temporary, "w") as truth,
            progress_bar(root.name, people, "person", progress) as bar,
        ):
            truth.attrs.update(root_attributes(STRIP, pose_source="rendered"), seed=seed)
            for subject, columns in pool.map(work, range(people)):
                truth.create_group(subject).update(columns)
                bar.update()
    return root


def _clear(root: Path, overwrite: bool) -> None:
    if root.exists() and any(root.iterdir()):
        if not (root / _MARKER).exists():
            raise GazeError(f"{root} holds files that were not rendered. Choose another with -o.")
        if (root / TRUTH_FILE).exists() and not overwrite:
            raise GazeError(f"{root} already exists. Choose another with -o, or pass --overwrite.")
        shutil.rmtree(root)
    root.mkdir(exist_ok=True)
    (root / _MARKER).touch()


def _write_subject(
    kind: str, root: Path, frames: int, seed: int, eye_offset: float, index: int
) -> tuple[str, dict[str, np.ndarray]]:
    person, rng = person_and_rng(kind, index, seed, eye_offset)
    layout = import_module(f".{kind}", layouts.__name__)
    written = layout.write(layouts.Sitting(root, index, person, frames, rng))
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
        h5py.File(temporary, "w") as file,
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
