"""Every method's first losses, as `python tests/loss_curves.py FOLDER` writes them there.

It runs under torchrun too. FOLDER needs the files of `write_domains`.
"""

import json
import os
import sys
from pathlib import Path

import h5py
import numpy as np

import cudaghr
import gazeprep
from cudaghr.training.presets import FORMAT_1_ESTIMATORS

STEPS = 4
# A batch of 5 gives two processes uneven shares, and the rest switches every loss on at once.
CHANGES = {
    "cudaghr": {"consistency_from": 0, "consistency_rise": 0},
    "faze": {"schedule": {"warm_up": 20}},
    "sted": {"adversarial_rise": 1},
    "sted-ps": {"adversarial_rise": 1},
}


def write_domains(folder):
    """Seeded patches of skin colour. Rendered faces would change with the build of OpenCV."""
    rng = np.random.RandomState(0)
    for name, people in (("source", 4), ("target", 3)):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            for person in range(people):
                patches = rng.randint(0, 120, (6, 8, 32, 1)).repeat(8, 1).repeat(8, 2)
                pixels = patches + rng.randint(0, 30, (6, 64, 256, 3)) + [100, 60, 30]
                file[f"p{person}/pixels"] = pixels.astype(np.uint8)
                file[f"p{person}/labels"] = rng.uniform(-0.4, 0.4, (6, 4)).astype(np.float32)
    gazeprep.split(folder / "target.h5", seen=2)


def curve(run):
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{k: float(f"{v:.6g}") for k, v in row.items() if k != "seconds"} for row in rows]


def curves(folder):
    source, target = folder / "source.h5", folder / "target.h5"
    options = cudaghr.Options("cpu", pace=cudaghr.Pace(log_every=1, progress=False))
    common, found = {"preset": "tiny", "steps": STEPS, "options": options}, {}
    first = {name: FORMAT_1_ESTIMATORS["tiny"][name].model_dump() for name in ("task", "judge")}
    for name in first:
        settings = {"judge": name == "judge", "config": first}
        run = cudaghr.train_estimator(source, folder / name, **settings, **common)
        found[name] = curve(run.folder)
    for method, changes in CHANGES.items():
        settings = {"method": method, "task_steps": STEPS}
        settings["config"] = first | changes | {"batch_size": 5}
        run = cudaghr.train(source, target, folder / method, **settings, **common)
        found[method] = curve(run.folder)
    return found


if __name__ == "__main__":
    result = curves(Path(sys.argv[1]))
    if os.environ.get("RANK", "0") == "0":
        Path(sys.argv[1], "curves.json").write_text(json.dumps(result))
