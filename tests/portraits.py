"""A rendered person to redirect, and a perfect model that owes nothing to our networks."""

from dataclasses import replace

import cv2
import numpy as np

from cudaghr.models.card import Card
from cudaghr.models.estimator import EstimatorNetworkConfig
from gazeprep import Camera, equalize
from gazeprep.geometry.normalization import View, aim, posed
from gazeprep.synth.datasets import person_and_rng
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, Scene

SIZE, CAMERA = (480, 360), Camera(480, 480, 240, 180)
PERSON = replace(person_and_rng("sitter", 0, 0)[0], iris_colour=np.array([0.25, 0.42, 0.62]))
STRANGER = person_and_rng("sitter", 1, 0)[0]
OWN = np.radians([4, 12, 2, -5], dtype=np.float32)


def scene(labels=OWN, origin=(15, -20, 330), roll=0.15, **changes):
    origin = np.array(origin, float)
    turn = aim(origin, np.array([np.cos(roll), np.sin(roll), 0]))
    start = Scene(CAMERA, SIZE, posed(origin, turn, labels[2:]), np.zeros(3), DAYLIGHT, seed=3)
    return replace(start.relabelled(labels), **changes)


def photo(labels=OWN, **changes):
    return render(PERSON, scene(labels, **changes))


def near_the_eyes(video_frame):
    """By the renderer's geometry: true within 26 mm across and 17 mm down of either eye."""
    area, pose = np.zeros(video_frame.size[::-1], np.uint8), View.of(video_frame.pose).pose
    for x in (-32.5, 32.5):
        corners = np.array([[-26, -17, 0], [26, -17, 0], [26, 17, 0], [-26, 17, 0]]) + np.array(
            [x, 0, 0]
        )
        cv2.fillConvexPoly(
            area, video_frame.camera.project(pose.apply(corners)).round().astype(int), 1
        )
    return area > 0


class Oracle:
    """Like a network, it draws soft, equalized strips of somebody else."""

    is_large, fingerprint = False, "oracle"
    card = Card(method="cudaghr", estimator=EstimatorNetworkConfig(), networks={"oracle": True})

    def __init__(self, own=OWN):
        self.own = np.array(own, np.float32)

    def estimate(self, pixels, equalized=False):
        return np.hsplit(np.tile(self.own, (len(pixels), 1)), 2)

    def variants(self, pixels, wanted, equalized=False, own=None):
        scenes = (Scene.strip(labels, DAYLIGHT, 0) for labels in wanted.reshape(-1, 4))
        drawn = [cv2.GaussianBlur(equalize(render(STRANGER, s)), (0, 0), 1.5) for s in scenes]
        return np.array(drawn, np.uint8).reshape(*wanted.shape[:2], 64, 256, 3)
