"""Fits the discriminant of cudaghr/inference/rendered.py, which knows the faces of `gaze synth`."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from cudaghr.inference.rendered import textures
from cudaghr.models.siamese_net import SiameseNet
from gazeprep import equalize
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

from .looks import SIZE

_DEVIATIONS = 4.3
"""How far from the renders' mean a strip still counts as one. Real faces begin at about 6."""


def _plain_renders(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """As they come out of small and compressed frames too, and with the eyes shut."""
    for _ in range(100):
        person = Person.random(rng)
        for domain in (DAYLIGHT, DIM_ROOM) * 6:
            scene = Scene.strip(rng.uniform(-0.5, 0.5, 4), domain, int(rng.integers(2**31)))
            strip = render(person, replace(scene, eyes_closed=rng.random() < 0.05))
            scale, quality = min(1, rng.uniform(0.25, 1.2)), int(rng.uniform(70, 100))
            strip = cv2.resize(strip, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            _, encoded = cv2.imencode(".jpg", strip, [cv2.IMWRITE_JPEG_QUALITY, quality])
            strip = cv2.resize(cv2.imdecode(encoded, cv2.IMREAD_COLOR), SIZE)
            yield equalize(strip) if rng.random() < 0.1 else strip


def fitted(trunk: SiameseNet, others: np.ndarray, rng: np.random.Generator) -> dict:
    """`others` are strips of real people, and of the more lifelike renders."""
    unlike, like = (
        np.vstack([textures(trunk, part) for part in np.array_split(strips, 50)]).astype(float)
        for strips in (others, np.array(list(_plain_renders(rng))))
    )
    spread = np.cov(like.T) + 0.3 * np.cov(unlike.T)
    spread += 0.1 * spread.diagonal().mean() * np.eye(len(spread))
    weights = np.linalg.solve(spread, like.mean(0) - unlike.mean(0))
    weights /= (like @ weights).std()
    return {
        "about": "Positive for a strip of `gaze synth`. scripts/starter/probe.py fits them.",
        "bias": round(_DEVIATIONS - float(like.mean(0) @ weights), 3),
        "weights": weights.round(3).tolist(),
    }
