"""Redirectors and a judge whose right scores are known, because the renderer draws for them."""

import h5py
import numpy as np

import cudaghr
from cudaghr import Protocol
from gazeprep import equalize
from gazeprep.synth.datasets import person_and_rng
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, Scene

# With no pitch, every angle between two directions is a difference of yaws.
GRID = np.radians([[0, gaze, 0, head] for head in (-10, 10) for gaze in (-15, 0, 15)])


class World:
    """Rendered people, and a judge that is exact because it remembers every picture."""

    equalized = True

    def __init__(self):
        self.people, self.known = [person_and_rng("test", n, 0)[0] for n in range(6)], {}

    def draw(self, person, labels):
        strip = render(self.people[person], Scene.strip(np.array(labels, float), DAYLIGHT, 0))
        return self.remember(strip, person, labels)

    def remember(self, strip, person, labels):
        self.known[equalize(strip).tobytes()] = person, np.array(labels)
        return strip

    def estimate(self, pixels):
        return tuple(np.hsplit(np.array([self.known[p.tobytes()][1] for p in pixels]), 2))


class Perfect:
    def __init__(self, world):
        self.world = world

    def redirect(self, pixels, gaze, head):
        strips = []
        for row, strip in enumerate(pixels):
            person, labels = self.world.known[equalize(strip).tobytes()]
            kept = zip((gaze, head), np.split(labels, 2), strict=True)
            strips.append(
                self.draw(person, np.hstack([k if a is None else a[row] for a, k in kept]))
            )
        return np.array(strips)

    def draw(self, person, labels):
        return self.world.draw(person, labels)


class AverageEye(Perfect):
    """The mean of three strangers, at exactly the angles that were asked for."""

    def draw(self, person, labels):
        mean = np.mean([self.world.draw(stranger, labels) for stranger in (3, 4, 5)], 0)
        return self.world.remember(mean.round().astype(np.uint8), person, labels)


class Still:
    def redirect(self, pixels, gaze, head):
        return pixels


def strip_file(path, labels, pixels=None):
    """`labels` and `pixels` hold one array for each person."""
    with h5py.File(path, "w") as file:
        for at, rows in enumerate(labels):
            blank = np.zeros((len(rows), 64, 256, 3), np.uint8)
            file[f"p{at}/labels"] = np.array(rows, np.float32)
            file[f"p{at}/pixels"] = blank if pixels is None else pixels[at]
    return path


def three_people(folder):
    world, grid = World(), GRID.astype(np.float32)
    world.pixels = [[world.draw(person, labels) for labels in grid] for person in range(3)]
    world.path = strip_file(folder / "a.h5", [grid] * 3, world.pixels)
    return world


def evaluate(world, models, target=None, judge=None, lpips="none", **options):
    protocol = Protocol(judge or world, lpips, progress=False, **options)
    return cudaghr.evaluate(models, world.path, target or world.path, protocol)
