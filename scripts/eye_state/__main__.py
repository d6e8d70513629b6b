"""Train data_manifests/eye_state.onnx again, in about fifteen minutes on one core.

    python -m scripts.eye_state COLUMBIA.h5 iris_landmark.tflite OUTPUT.onnx

Columbia's people after the 44th take no part, so that they can measure the result.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import nn

from gazeprep import StripFile
from gazeprep.faces.eye_state import PATCH_HEIGHT, PATCH_WIDTH, standardized

from . import sources
from .examples import example

REAL_PEOPLE, RENDERED_PEOPLE = 44, 160
EXAMPLES, EPOCHS, BATCH = 320_000, 8, 256
_MISFITS = 2


def network() -> nn.Sequential:
    layers = []
    for before, after, kernel, stride in [
        (1, 16, 5, 2),
        (16, 32, 3, 2),
        (32, 40, 3, 1),
        (40, 56, 3, 2),
        (56, 56, 3, 1),
    ]:
        convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(56 * 4 * 6, 64), nn.ReLU(), nn.Linear(64, 5)
    )


def losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """One for each output, over the examples whose label is known."""
    known, labels = labels.isfinite(), labels.nan_to_num()
    states = F.binary_cross_entropy_with_logits(outputs[:, :3], labels[:, :3], reduction="none")
    # Where an outline was wrong, a "shut" eye still shows its iris. The worst fits are those.
    misfits = states[:, 2].detach() * labels[:, 2]
    known[misfits.topk(_MISFITS).indices, 2] = False
    each = torch.cat([states, (outputs[:, 3:] - labels[:, 3:]).abs()], 1)
    return (each * known).sum(0) / known.sum(0).clamp_min(1)


def train(patches: np.ndarray, labels: np.ndarray) -> nn.Sequential:
    torch.manual_seed(0)
    model, steps = network().to(memory_format=torch.channels_last), len(patches) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, EPOCHS * steps, pct_start=0.15)
    images, targets = torch.from_numpy(standardized(patches)), torch.from_numpy(labels)
    for epoch in range(EPOCHS):
        total = torch.zeros(5)
        for rows in torch.randperm(len(patches))[: steps * BATCH].view(steps, BATCH):
            with torch.autocast("cpu", torch.bfloat16):
                outputs = model(images[rows])
            each = losses(outputs.float(), targets[rows])
            optimizer.zero_grad()
            each.sum().backward()
            optimizer.step()
            schedule.step()
            total += each.detach()
        print(f"epoch {epoch}: losses", (total / steps).tolist(), flush=True)
    return model.eval().to(memory_format=torch.contiguous_format)


def save(model: nn.Sequential, path: Path) -> None:
    both_eyes = (torch.zeros(2, 1, PATCH_HEIGHT, PATCH_WIDTH),)
    graph = torch.onnx.export(model, both_eyes, input_names=["eyes"], verbose=False).model_proto
    # The exporter notes the source file of each operation.
    for part in (graph.graph, *graph.graph.node, *graph.graph.value_info, *graph.graph.input):
        del part.metadata_props[:]
    onnx.save(graph, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("columbia", "outliner", "output"):
        parser.add_argument(name, type=Path)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    columbia, outliner = StripFile(arguments.columbia), sources.load_outliner(arguments.outliner)
    eyes = [
        *sources.real_eyes(columbia, columbia.subjects[:REAL_PEOPLE], outliner),
        *sources.rendered_eyes(RENDERED_PEOPLE, rng),
    ]
    scenery = sources.scenery(RENDERED_PEOPLE // 2, rng)
    made = (example(eyes[at], scenery, rng) for at in rng.integers(len(eyes), size=EXAMPLES))
    patches, labels = zip(*made, strict=True)
    save(train(np.array(patches), np.array(labels, np.float32)), arguments.output)


if __name__ == "__main__":
    main()
