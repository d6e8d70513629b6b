"""`gaze preprocess` beside faze_preprocess, and reading strips beside the authors' loader."""

import json
import time
from pathlib import Path

import h5py
import numpy as np
from torch.utils.data import DataLoader

from gazeprep import StripDataset

from . import photographs
from .measuring import Peers, gaze, row, run

_OPEN = """
import pickle, sys, time, psutil
from gazeprep import StripDataset
before, start = psutil.Process().memory_info().rss, time.perf_counter()
strips = StripDataset(sys.argv[1])
seconds = time.perf_counter() - start
for index in range(0, len(strips), 500):
    strips[index]
print(seconds, (psutil.Process().memory_info().rss - before) / 1e6)
"""


def preprocess(kind: str, raw: Path, output: Path, *options: object) -> tuple[float, str]:
    output.unlink(missing_ok=True)
    done = gaze("preprocess", kind, raw, "-o", output, "--json", *options)
    summary = json.loads(done.output)
    frames = summary["kept"] + sum(summary["skipped"].values())
    note = f"kept {summary['kept']:,} of {frames:,}; largest process {done.peak_mb:.0f} MB"
    return frames / done.seconds, note


def preprocessing(scratch: Path, peers: Peers, frames: int) -> None:
    def once(name: str, make, *arguments: object) -> Path:
        folder = scratch / name
        return folder if folder.exists() else make(folder, *arguments)

    strips, other = scratch / "strips.h5", scratch / "other.h5"
    raw = once("drifting", photographs.gazecapture, 20, frames // 20, 100)
    rate, note = preprocess("gazecapture", raw, strips)
    theirs, _ = peers.time("preprocess", raw, strips)
    row("Preprocess, with landmarks", rate, "frames/s", theirs, note)
    jobs = {
        "with a supplementary file": (raw, "--supplementary", strips),
        "from a tar of .tar.gz files": (once("packed", lambda to: photographs.packed(raw, to)),),
        "every frame another photo": (once("cut", photographs.gazecapture, 20, frames // 20, 1),),
        "a tenth of the frames": (once("tenth", photographs.gazecapture, 20, frames // 200, 100),),
        "all frames of one subject": (once("one", photographs.gazecapture, 1, frames, 100),),
    }
    for name, (source, *options) in jobs.items():
        rate, note = preprocess("gazecapture", source, other, *options)
        row(f"Preprocess, {name}", rate, "frames/s", theirs, note)
    large = once("columbia", photographs.columbia, 20)
    rate, note = preprocess("columbia", large, other)
    row(
        "Preprocess, 5184x3456 frames",
        rate,
        "frames/s",
        peers.time("preprocess", large, other)[0],
        note,
    )
    reading(strips, scratch / "huge.h5", peers)


def reading(strips: Path, huge: Path, peers: Peers) -> None:
    dataset, start = StripDataset(strips, equalized=True), time.perf_counter()
    for _ in DataLoader(dataset, batch_size=10, shuffle=True):
        pass
    rate = len(dataset) / (time.perf_counter() - start)
    row(
        "Shuffled, equalized reading",
        rate,
        "strips/s",
        peers.time("load", strips)[0],
        "one process",
    )
    with h5py.File(huge, "w") as file:
        for subject in range(1474):
            group = file.create_group(f"{subject:05}")
            # Writing the last row gives the dataset its place, and leaves the file sparse.
            group.create_dataset("pixels", (1357, 64, 256, 3), np.uint8)[-1] = 1
            group["labels"] = np.zeros((1357, 4), np.float32)
    seconds, index_mb = map(float, run("-c", _OPEN, huge).output.split())
    huge.unlink()
    row("Open 1,474 subjects, 2 million rows", seconds, "s", note=f"{index_mb:.0f} MB of index")
