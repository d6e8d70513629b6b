"""The whole of `gaze export`: a model as one ONNX graph, from plain strips to results."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gazeprep.angles import error_degrees
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, creating
from gazeprep.runtime.onnx_runtime import disable_telemetry, onnx_session
from gazeprep.store.strip_format import ANGLE_CONVENTION

from ..data.images import to_images, to_pixels
from ..locations import refuse_models
from ..models.bundle import Bundle, ModelLike
from ..models.card import Card
from .model import Model

_TOLERANCES = {"own_gaze": 0.05, "own_head": 0.05, "redirected": 2}
"""Degrees, and grey levels."""
_FIXED_POINT = 14


@dataclass(frozen=True)
class Exported:
    output: Path
    inputs: list[str]
    differences: dict[str, float]
    """For each output, its greatest distance from PyTorch's, in degrees or grey levels."""


def equalized(pixels: Tensor) -> Tensor:
    """`gazeprep.equalize` on a batch, in OpenCV's own integers, so that a graph can hold it."""

    def rounded(values: Tensor) -> Tensor:
        return (values.double() / 2**_FIXED_POINT + 0.5).floor().int()

    red, green, blue = pixels.int().flatten(1, 2).unbind(2)
    luma = rounded(4899 * red + 9617 * green + 1868 * blue)
    cr, cb = (rounded(k * (c - luma)).clamp(-128, 127) for k, c in ((11682, red), (9241, blue)))
    levels = luma.long()
    counts = torch.zeros_like(levels[:, :256]).scatter_add(1, levels, torch.ones_like(levels))
    darkest = counts.gather(1, levels.amin(1, keepdim=True))
    rest = levels.shape[1] - darkest
    scale = torch.full_like(rest, 255).float() / rest.clamp_min(1).float()
    table = ((counts.cumsum(1) - darkest).float() * scale).round().int()
    luma = torch.where(rest > 0, table.gather(1, levels), luma)
    offsets = [22987 * cr, -11698 * cr - 5636 * cb, 29049 * cb]
    channels = torch.stack([luma + rounded(offset) for offset in offsets], 2)
    return channels.clamp(0, 255).to(torch.uint8).unflatten(1, pixels.shape[1:3])


class _Graph(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.networks = bundle.for_inference(torch.device("cpu"), torch.float32)

    def forward(self, pixels: Tensor, *asked: Tensor) -> tuple[Tensor, ...]:
        networks, card = self.networks, self.networks.card
        images = to_images(equalized(pixels) if card.equalized else pixels)
        labels = networks.estimate(images)
        if not asked:
            return labels[:, :2], labels[:, 2:]
        own = networks.estimator(images) if card.personal else labels
        drawn = networks.redirector(images, torch.cat(asked, 1)[:, None], lambda: own)
        return labels[:, :2], labels[:, 2:], to_pixels(drawn, card.virtual_camera)


def export(model: ModelLike, output: AnyPath, overwrite: bool = False) -> Exported:
    """Write a model as an ONNX graph in fp32, from plain strips to angles and redirected strips.

    The file appears only if ONNX Runtime agrees with PyTorch on some trial strips.
    """
    disable_telemetry()  # The exporter imports ONNX Runtime too.
    output = Path(output)
    refuse_models(output, model)
    with creating({output: ("-o", ".onnx")}, overwrite):
        return _export(model, output)


def _export(model: ModelLike, output: Path) -> Exported:
    bundle = Bundle.read(model)
    bundle.card.require("estimate", name=model)
    inputs = _trial(2, bundle.card)
    batch = {0: torch.export.Dim("batch")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # They are about PyTorch's own insides.
        program = torch.onnx.export(
            _Graph(bundle).eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            input_names=list(inputs),
            output_names=list(_TOLERANCES)[: 2 + bool(bundle.card.networks)],
            dynamic_shapes=(batch, (batch, batch)) if bundle.card.networks else (batch,),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:  # They hold the paths of this machine's source files.
        node.metadata_props.clear()
    program.model.metadata_props.update(angles=ANGLE_CONVENTION, gaze=bundle.card.model_dump_json())
    with atomic(output) as temporary:
        program.save(temporary, external_data=False)
        differences = _differences(temporary, Model.of(bundle, "fp32", "cpu"))
        for name, most in differences.items():
            if not most <= _TOLERANCES[name]:
                raise GazeError(
                    f"The exported {name} is {most:.3g} off PyTorch's. Nothing was written."
                )
    return Exported(output, list(inputs), differences)


def _trial(count: int, card: Card) -> dict[str, np.ndarray]:
    """Smooth noise for strips. The first keeps its gaze, and the last its head pose."""
    rng = np.random.default_rng(count)
    size = (card.virtual_camera.width, card.virtual_camera.height)
    pixels = np.array(
        [cv2.resize(n, size) for n in rng.integers(256, size=(count, 8, 32, 3), dtype="u1")]
    )
    gaze, head = rng.uniform(-0.4, 0.4, (2, count, 2)).astype(np.float32)
    gaze[0] = head[-1 if "head" in card.abilities else 0 :] = np.nan
    return {"pixels": pixels} | ({"gaze": gaze, "head": head} if card.networks else {})


def _differences(path: Path, model: Model) -> dict[str, float]:
    """On another batch size than the one that was traced."""
    inputs = _trial(3, model.card)
    pixels, *asked = inputs.values()
    session = onnx_session(path)
    gaze, head, *drawn = session.run(None, inputs)
    errors = list(error_degrees([gaze, head], model.estimate(pixels)))
    if drawn:
        wanted = model.variants(pixels, np.hstack(asked)[:, None])[:, 0]
        errors.append(np.abs(drawn[0].astype(int) - wanted))
    return {name: float(error.max()) for name, error in zip(_TOLERANCES, errors, strict=False)}
