"""Fits the regression of cudaghr/inference/rendered.py, which knows the faces of `gaze synth`."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from cudaghr.inference.rendered import textures
from cudaghr.models.siamese_net import SiameseNet
from gazeprep import equalize
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

from .looks import SIZE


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
    kinds = [others, np.array(list(_plain_renders(rng)))]
    features = np.vstack([textures(trunk, part) for k in kinds for part in np.array_split(k, 50)])
    mean, deviation = features.mean(0), features.std(0) + 0.01
    inputs = torch.from_numpy((features - mean) / deviation)
    labels = torch.from_numpy(np.repeat(np.float32([0, 1]), [len(kind) for kind in kinds]))
    line = torch.nn.Linear(inputs.shape[1], 1)
    optimizer = torch.optim.LBFGS(line.parameters(), max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        total = F.binary_cross_entropy_with_logits(line(inputs)[:, 0], labels)
        total = total + 1e-3 * line.weight.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    weights = line.weight.detach().numpy()[0].astype(float) / deviation
    return {
        "about": "Log-odds that a strip is from `gaze synth`. scripts/starter/probe.py fits them.",
        "bias": round(line.bias.item() - float(weights @ mean), 4),
        "weights": weights.round(4).tolist(),
    }
