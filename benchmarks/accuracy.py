"""Prints the accuracy figures in docs/preprocessing.md: python -m benchmarks.accuracy"""

import tempfile
from pathlib import Path

import h5py
import numpy as np

from gazeprep import StripFile, preprocess
from gazeprep.angles import error_degrees
from gazeprep.synth.datasets import TRUTH_FILE, synthesize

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in ("gazecapture", "mpiigaze"):
            labels(name, Path(folder))
