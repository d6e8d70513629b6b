"""Prints how every method does on rendered people in colour, with light that differs in each pair.

python -m benchmarks.colour SCRATCH

Each method trains with its `tiny` preset. The same line carries on.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import cudaghr
import gazeprep
from cudaghr.evaluation.reports.text import as_markdown
from gazeprep.synth.datasets import person_and_rng, render_strips
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

from .columbia import NAMES

TARGET_SEED, PEOPLE, SEEN = 2, 14, 10


def iris_error(model):
    """CIELAB between the mean colours of the output's and the true picture's irises."""
    errors = []
    for index in range(SEEN, PEOPLE):
        person, rng = person_and_rng("strips", index, TARGET_SEED)
        marked = replace(person, iris_colour=np.array([0, 9, 0]))
        for seed in range(8):
            head, gazes = rng.uniform(-0.25, 0.25, 2), rng.uniform(-0.25, 0.25, (2, 2))
            start, end = (Scene.strip(np.r_[gaze, head], DIM_ROOM, seed) for gaze in gazes)
            iris, made = (
                render(marked, end)[..., 1] > 250,
                model.redirect(render(person, start)[None], gazes[1])[0],
            )
            means = np.float32(
                [[picture[iris].mean(0) / 255 for picture in (made, render(person, end))]]
            )
            errors.append(np.linalg.norm(np.subtract(*cv2.cvtColor(means, cv2.COLOR_RGB2LAB)[0])))
    return np.mean(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    arguments = parser.parse_args()
    gazeprep.tune_allocator()
    scratch, source, target = (arguments.scratch / name for name in ("", "source.h5", "target.h5"))
    if not target.exists():
        scratch.mkdir(parents=True, exist_ok=True)
        render_strips(source, DAYLIGHT, people=50, frames=40, seed=1)
        render_strips(target, DIM_ROOM, people=PEOPLE, frames=24, seed=TARGET_SEED)
    gazeprep.split(target, seen=SEEN)
    runs = {title: (method, target) for method, title in NAMES.items()}
    models = {}
    for title, (method, pictures) in (runs | {"warp with no target": ("warp", None)}).items():
        settings = {"method": method, "preset": "tiny", "task_steps": 600}
        models[title] = cudaghr.train(source, pictures, scratch / title, **settings).folder
    protocol = cudaghr.Protocol(None, "vgg", ["unseen"], names=list(models))
    print(as_markdown(cudaghr.evaluate(list(models.values()), source, target, protocol)))
    for title in ("warp", "warp with no target"):
        print(f"Iris colour of {title}: {iris_error(cudaghr.load(models[title])):.2f}")


if __name__ == "__main__":
    main()
