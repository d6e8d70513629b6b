"""Training `warp` on pairs of strips of one person: the first is turned into the second.

A share of the pairs comes from the target, with the task network's readings as their labels.
"""

from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from gazeprep.geometry.normalization import eye_corners

from ...config import Config, changed
from ...data.augmentation import varied_pairs
from ...data.images import luma
from ...data.samplers import OpenEyedPairSampler
from ...models.methods.warp import ARCHITECTURE, WarpNetworkConfig
from ...nn.geometry import label_errors
from ...nn.layers import frozen
from ...nn.perceptual import ResNetDistance
from ...nn.photometric import relit, roughness, structure_error
from ...runtime.runtime import Runtime
from ..config import MethodConfig
from ..module import Batch, Method, RedirectorModule, TrainInputs, Update, without_losses
from ..presets import short_schedule

_VARIATION_STREAM = 2
_LATE_LOSSES = ("perceptual", "texture", "consistency", "ghosting")
_EYE_WEIGHT, _EYE_REACH_MM = 3, np.array([13, 5])
"""An eye's pixels count this much more, within a Gaussian that is so wide and so high."""


class Weights(Config):
    pixels: NonNegativeFloat = 1
    structure: NonNegativeFloat = 1
    perceptual: NonNegativeFloat = 10
    texture: NonNegativeFloat = 3
    consistency: NonNegativeFloat = 0.005
    """For each degree between the task network's readings of the result and of the partner."""
    coarse: NonNegativeFloat = 0.5
    smoothness: NonNegativeFloat = 0.02
    ghosting: NonNegativeFloat = 0.1


class WarpConfig(MethodConfig):
    equalized: bool = False
    networks: WarpNetworkConfig = WarpNetworkConfig()
    weights: Weights = Weights()
    batch_size: PositiveInt = 8
    target_share: float = Field(default=0.125, ge=0, le=1)
    relight: bool = True
    """Give each partner the input's light before the result is compared with it."""
    late_from: float = Field(default=0.15, ge=0, le=1)
    """The share of the run without the late losses, while the flows find their way.

    Three of them need a network, and cost the most. The fourth would fix the mirror's share early.
    """

    def for_fine_tuning(self) -> Self:
        return changed(super().for_fine_tuning(), {"late_from": 0})

    def pretrained(self) -> list[str]:
        return ["resnet18"] * bool(self.weights.perceptual or self.weights.texture)


class WarpModule(RedirectorModule):
    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        super().__init__(inputs, runtime)
        config, device, dtype = self.config, self.device, runtime.hardware.dtype
        from_target = round(config.target_share * self.batch_size)
        self._source_pairs = OpenEyedPairSampler(
            self.source, self.batch_size - from_target, (config.seed, 0), self.source.labels[:, 2:]
        )
        self._target_pairs = OpenEyedPairSampler(self.target, from_target, (config.seed, 1))
        self._task = frozen(self.bundle.estimator, device, dtype)
        if config.pretrained():
            self._perceptual = frozen(ResNetDistance(), device, dtype)
        importance = torch.from_numpy(self._eye_weights()).to(device)[None, None]
        self.state.register_buffer("importance", importance, persistent=False)
        self._fast_losses = runtime.fast(self._losses)

    def _eye_weights(self) -> np.ndarray:
        crop = self.bundle.card.virtual_camera
        places = np.indices((crop.height, crop.width))[::-1].transpose(1, 2, 0)
        eyes = eye_corners(np.zeros(2), crop).reshape(2, 2, 2).mean(1)
        offsets = (places - eyes[:, None, None]) / (_EYE_REACH_MM * crop.focal / crop.distance)
        weights = 1 + _EYE_WEIGHT * np.exp(-(offsets**2).sum(-1) / 2).max(0)
        return (weights / weights.mean()).astype(np.float32)

    def batch(self, step: int) -> dict[str, Any]:
        source, target = self._source_pairs.indices(step), self._target_pairs.indices(step)
        # The whole batch is the source's pairs and then the target's.
        places = np.arange(self.batch_size)[self.share] - source.shape[1]
        source, target = source[:, places[places < 0]], target[:, places[places >= 0]]
        pixels = [
            np.concatenate([self.source.pixels(s), self.target.pixels(t)])
            for s, t in zip(source, target, strict=True)
        ]
        rng = np.random.default_rng([self.config.seed, _VARIATION_STREAM, step])
        dice = rng.random((self.batch_size, 4))[self.share]
        varied, labels = varied_pairs(np.array(pixels), self.source.labels[source], dice)
        is_late = step >= self.config.late_from * self.schedule.steps
        weights = dict(self.config.weights)
        late = tuple(name for name in _LATE_LOSSES if weights[name] and is_late)
        return {"pixels": varied, "labels": labels, "late": late} | self.loss_weights(weights)

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        losses = self._fast_losses(batch["pixels"], batch["labels"], batch["late"])
        update("redirector", self.weighted_sum(losses, batch))
        return losses

    def _losses(self, pixels: Tensor, labels: Tensor, late: tuple[str, ...]) -> dict[str, Tensor]:
        images = self.images(pixels.flatten(0, 1)).contiguous().unflatten(0, (2, -1))
        if labels.shape[1] < images.shape[1]:
            readings = self._task(images[:, labels.shape[1] :].flatten(0, 1))
            labels = torch.cat([labels, readings.unflatten(0, (2, -1))], 1)
        inputs, partners = images
        result = self.network.warped(inputs, *labels.to(images.dtype))
        # Not to the result's own light, or it would take whichever colours the losses favour.
        lit = relit(partners, result.moved.detach()) if self.config.relight else partners
        # In units of the partner's contrast, dark faces count as much as bright ones.
        spread, mean = torch.std_mean(luma(lit), (2, 3), keepdim=True)
        scale = (spread**2 + 1e-3).rsqrt()
        made, real = ((each - mean) * scale for each in (result.images, lit))
        coarse = [F.avg_pool2d(each - lit, 4) for each in (result.turned, result.images)]
        importance = self.state.get_buffer("importance")
        losses = {
            "pixels": ((made - real).abs() * importance).mean(),
            "structure": structure_error(luma(made), luma(real), importance),
            "coarse": (torch.stack(coarse).abs() * scale).mean(),
            "smoothness": roughness(result.flow),
        }
        if "ghosting" in late:
            losses["ghosting"] = result.mixing
        if "perceptual" in late or "texture" in late:
            losses["perceptual"], losses["texture"] = self._perceptual(made, real)
        if "consistency" in late:
            errors = label_errors(self._task(result.images), self._task(partners))
            losses["consistency"] = errors.sum(1).mean()
        return losses


_TINY = WarpConfig(schedule=short_schedule(2000, 2e-3))
_FULL_NETWORKS = WarpNetworkConfig(
    patch=2, eye_widths=(64, 128, 192, 256), head_widths=(96, 128, 192, 256), depth=2
)
METHOD = Method(
    ARCHITECTURE,
    WarpModule,
    presets={
        "full": WarpConfig(
            networks=_FULL_NETWORKS,
            schedule=changed(short_schedule(200_000, 5e-4), {"warm_up": 1000}),
            batch_size=32,
            late_from=0.01,
        ),
        "small": changed(_TINY, {"schedule": {"steps": 10_000, "rate": 1.5e-3}, "late_from": 0.1}),
        "tiny": _TINY,
    },
    uses_target=True,
    ablations={
        "head-stage": {"networks": {"head_stage": False}},
        "mirror": {"networks": {"mirror": False}},
        "residual": {"networks": {"residual": False}},
        **without_losses("perceptual", "texture", "consistency"),
        "relighting": {"relight": False},
        "adaptation": {"target_share": 0},
    },
)
