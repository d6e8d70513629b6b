"""Making the redirector move an iris as far as a real one moves.

Under a loss on pixels, a network that is unsure does best by stopping a little short.
"""

from pathlib import Path

import numpy as np
import torch

from cudaghr import Model
from cudaghr.models.bundle import Bundle
from gazeprep.faces.landmarkers.litert import Network

from . import real
from .data import People


def at_full_gain(warp: Path, people: People, outliner: Network) -> Bundle:
    bundle = Bundle.read(warp)
    gains = torch.tensor(
        1 / _shares_of_the_way(Model.of(bundle), people, outliner), dtype=torch.float32
    )
    print("Gains for pitch and yaw:", gains.tolist())
    # The U-Net is told (start, end, end - start), so a longer change folds into its first weights.
    code, gate = bundle.redirector.eyes.code[0].weight.data, bundle.redirector.eyes.gate.weight.data
    code[:, 8:10] = gains * code[:, 8:10] + (gains - 1) * code[:, 4:6]
    gate[:, 0:2] *= gains
    gate[:, 4:6] *= gains
    return bundle


def _shares_of_the_way(model: Model, people: People, outliner: Network) -> np.ndarray:
    """Down and across: how far the model moves the irises, over how far they really move."""
    rng, moves = np.random.default_rng(0), []
    for sitting in (sitting for sittings in people for sitting in sittings[1:-1] * 3):
        pixels, labels = real.coloured(list(rng.choice(sitting, 2, replace=False)), rng)
        made = model.variants(pixels[:1], labels[None, 1:], own=labels[:1])[0, 0]
        start, end, reached = (
            real.outline(strip, labels[0], outliner).irises[:, 1::-1].mean(0)
            for strip in (*pixels, made)
        )
        moves.append([labels[1, :2] - labels[0, :2], end - start, reached - start])
    asked, true, reached = np.array(moves).swapaxes(0, 1)
    return (asked * reached).sum(0) / (asked * true).sum(0)
