"""Prints the accuracy figures in docs/preprocessing.md: python -m benchmarks.accuracy"""

import tempfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from gazeprep import Camera, Flag, StripFile, preprocess, strip_from_image
from gazeprep.angles import error_degrees
from gazeprep.synth.datasets import TRUTH_FILE, person_and_rng, synthesize
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

from .measuring import SHARED


def labels(kind: str, scratch: Path) -> None:
    root = synthesize(kind, scratch, people=50, frames=20, seed=11, progress=False)
    with h5py.File(root / TRUTH_FILE) as file:
        truth = {
            n: row
            for g in file.values()
            for n, row in zip(g["file_name"], g["labels"], strict=True)
        }
    for model in (None, SHARED / "data/surrey/sfm_shape_3448.bin"):
        done = preprocess(
            kind, root, scratch / "out.h5", face_model=model, overwrite=True, progress=False
        )
        strips = StripFile(done.output)
        wanted = np.array([truth[name] for name in strips.column("file_name")])
        gaze, head = error_degrees(
            strips.labels().reshape(-1, 2, 2), wanted.reshape(-1, 2, 2)
        ).mean(0)
        print(
            f"{kind}, own shapes {bool(model)}: kept {done.kept}, gaze {gaze:.2f}, head {head:.2f}"
        )


def blinks(people: int = 200) -> None:
    camera, flagged = Camera(600, 600, 320, 240), np.zeros(2)
    for index in range(people):
        person, rng = person_and_rng("blinks", index, 0)
        target, domain = np.append(rng.uniform(-200, 200, 2), 0), (DAYLIGHT, DIM_ROOM)[index % 2]
        scene = Scene.random(rng, camera, (640, 480), 400, target, domain)
        images = (render(person, replace(scene, eyes_closed=shut)) for shut in (False, True))
        flagged += [Flag.BLINK in strip_from_image(image, camera).flags for image in images]
    print("Flagged as blinks: {:.1%} of open eyes, {:.1%} of shut ones".format(*flagged / people))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in ("gazecapture", "mpiigaze"):
            labels(name, Path(folder))
    blinks()
