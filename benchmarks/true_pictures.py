"""Redirection errors with no network as judge: each output is matched to the person's true renders.

python -m benchmarks.true_pictures RAW_MPIIFACEGAZE MODEL...   (beside data/, as `gaze train` is)
"""

import argparse
from pathlib import Path

import cv2
import h5py
import numpy as np

import cudaghr
from cudaghr.data.pairs import Density
from cudaghr.evaluation.measures import one_at_a_time
from cudaghr.locations import SOURCE, TARGET
from gazeprep import StripFile, equalize, load_split
from gazeprep.angles import error_degrees
from gazeprep.synth.datasets import TRUTH_FILE, person_and_rng
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DIM_ROOM, Scene

STRIPS_PER_PERSON = 8


def edges(strip: np.ndarray) -> np.ndarray:
    """Band-passed, so that neither noise nor the light decides the match."""
    grey = cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY).astype(np.float32)
    band = cv2.GaussianBlur(grey, (0, 0), 2) - cv2.GaussianBlur(grey, (0, 0), 8)
    return band / np.linalg.norm(band)


def closest_labels(strip: np.ndarray, person: Person, seed: int) -> np.ndarray:
    """A pattern search from frontal, which knows nothing of what was asked for."""
    seen = edges(strip)

    def likeness(labels: np.ndarray) -> float:
        return np.vdot(seen, edges(equalize(render(person, Scene.strip(labels, DIM_ROOM, seed)))))

    # The last two move head and gaze together, along which the picture changes least.
    moves = np.vstack([np.eye(4), [1, 0, 1, 0], [0, 1, 0, 1]])

    def climbed(best: np.ndarray, degrees: list[int]) -> np.ndarray:
        score = likeness(best)
        for step in np.radians(degrees):
            for move in np.vstack([moves, -moves]):
                while (tried := likeness(best + step * move)) > score:
                    best, score = best + step * move, tried
        return best

    # An iris that is far from its place gives no slope to climb, so gaze also gets a grid.
    head, grid = climbed(np.zeros(4), [16, 8, 4])[2:], np.radians(range(-30, 31, 10))
    start = max((np.r_[pitch, yaw, head] for pitch in grid for yaw in grid), key=likeness)
    return climbed(start, [8, 4, 4, 2, 2, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path)
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    target, density, rng = (
        StripFile(TARGET),
        Density.of(StripFile(SOURCE)),
        np.random.default_rng(0),
    )
    models, errors = {path: cudaghr.load(path) for path in arguments.models}, {}

    def record(name: str, gaze: np.ndarray, head: np.ndarray, wanted: np.ndarray) -> None:
        found = np.array([gaze[:2], head[2:]])
        errors.setdefault(name, []).append(error_degrees(found, wanted.reshape(2, 2)))

    with h5py.File(arguments.raw / TRUTH_FILE) as truth:
        for subject in load_split(target).unseen:
            person, _ = person_and_rng("mpiigaze", int(subject[1:]), truth.attrs["seed"])
            places = {name: row for row, name in enumerate(truth[subject]["file_name"])}
            for row, name in enumerate(target.column("file_name", subject)[:STRIPS_PER_PERSON]):
                labels, seed = (
                    truth[subject][key][places[name]] for key in ("labels", "scene_seed")
                )
                strip, wanted = target.read(subject, row)[0], density.draw(1, rng)
                own = closest_labels(equalize(strip), person, seed)
                record("the match on real strips", own, own, labels)
                record("doing nothing", own, own, wanted)
                for path, model in models.items():
                    drawn = model.variants(strip[None], one_at_a_time(wanted)[:, 1:])[0]
                    record(path, *(closest_labels(each, person, seed) for each in drawn), wanted)
    for name, values in errors.items():
        print(f"{name}: gaze and head error {np.mean(values, 0).round(2)}")


if __name__ == "__main__":
    main()
