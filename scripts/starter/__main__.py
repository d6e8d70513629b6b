"""Train `starter` again, in about an hour on one core. The same line carries on if it is stopped.

    python -m scripts.starter COLUMBIA.h5 LONDON iris_landmark.tflite SCRATCH

It writes starter.safetensors and rendered_probe.json into SCRATCH, for data_manifests/.
Columbia's people after the 44th take no part, so that they can measure the result.
"""

import argparse
import json
from itertools import chain
from pathlib import Path

import numpy as np

import cudaghr
import gazeprep
from cudaghr.data.datasets import Strips
from cudaghr.models.bundle import Bundle

from ..eye_state.sources import load_outliner
from . import data, probe, real, recipe
from .assembly import assembled
from .gain import at_full_gain

REAL_PEOPLE = 44


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("columbia", "london", "outliner", "scratch"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    gazeprep.tune_allocator()
    scratch, columbia = arguments.scratch, gazeprep.StripFile(arguments.columbia)
    scratch.mkdir(parents=True, exist_ok=True)
    subjects, outliner = columbia.subjects[:REAL_PEOPLE], load_outliner(arguments.outliner)
    people = [list(real.sittings(columbia, subject, outliner)) for subject in subjects]
    pairs, first, last = (scratch / f"{name}.h5" for name in ("pairs", "first", "last"))
    if not first.exists():
        groups = list(data.pairs(people, rng := np.random.default_rng(0)))
        data.write(pairs, groups)
        data.write(first, chain(data.as_taken(people), data.widened(people, None, rng), groups))
    estimator = recipe.first_estimator(first, scratch / "first-estimator")
    warp = at_full_gain(recipe.warp(pairs, scratch / "warp", estimator), people, outliner)
    if not last.exists():
        rng = np.random.default_rng(1)
        data.write(last, data.for_last_estimator(people, cudaghr.Model.of(warp), pairs, rng))
    estimator = recipe.last_estimator(last, scratch / "last-estimator", estimator)
    finish(warp, estimator, subjects, arguments.london, last, scratch)


def finish(
    warp: Bundle, estimator: Path, subjects: list[str], london: Path, strips: Path, folder: Path
) -> None:
    bundle, file = assembled(warp, estimator, subjects, london), gazeprep.StripFile(strips)
    bundle.save(folder / "starter.safetensors", bundle.card.steps)
    others, trunk = Strips(file, file.subjects, equalized=False), bundle.estimator.trunk.eval()
    fit = probe.fitted(trunk, others.pixels(others.spread(1400)), np.random.default_rng(0))
    (folder / "rendered_probe.json").write_text(json.dumps(fit) + "\n")


if __name__ == "__main__":
    main()
