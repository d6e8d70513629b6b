"""One step of CUDA-GHR (section 3). In every joined batch, the source comes before the target."""

from typing import Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from ...config import Config, changed
from ...data.images import tiled, to_images, to_pixels
from ...data.samplers import ShuffledSampler
from ...models.methods.cudaghr import ARCHITECTURE
from ...models.methods.cudaghr_generator import CudaGhrNetworkConfig
from ...nn.discriminators import GENERATED, REAL, cross_entropy
from ...nn.geometry import label_errors
from ...nn.layers import frozen, placed
from ...nn.perceptual import random_features, vgg16
from ...runtime.runtime import Runtime
from ..config import MethodConfig, Schedule
from ..module import (
    Batch,
    Method,
    ParamGroup,
    RedirectorModule,
    TrainInputs,
    Update,
    without_losses,
)
from ..presets import TINY_DENSENET, short_schedule

DOMAINS = ("source", "target")
TARGET, SOURCE = 0, 1
_SAMPLES = 6


class LossWeights(Config):
    """The weights of equation 15."""

    reconstruction: NonNegativeFloat = 200
    perceptual: NonNegativeFloat = 10
    consistency: NonNegativeFloat = 10
    adversarial: NonNegativeFloat = 5
    feature: NonNegativeFloat = 5


class CudaGhrConfig(MethodConfig):
    """The settings of CUDA-GHR's training."""

    networks: CudaGhrNetworkConfig = CudaGhrNetworkConfig()
    weights: LossWeights = LossWeights()
    perceptual_network: Literal["vgg16", "random"] = "vgg16"
    schedule: Schedule = Schedule(restart_at=160_000)
    discriminator_rate: NonNegativeFloat = 1
    """As a multiple of the generator's."""
    consistency_from: float = Field(default=0, ge=0, le=1)
    """The share of the run without consistency. Before it can draw, a generator learns to cheat."""
    consistency_rise: float = Field(default=0, ge=0, le=1)
    """The share of the run over which that loss then reaches its weight."""
    batch_size: PositiveInt = 10
    """Strips from each domain."""

    def consistency_at(self, step: int) -> float:
        since = (step + 1) / self.schedule.steps - self.consistency_from
        risen = since / self.consistency_rise if self.consistency_rise else float(since > 0)
        return self.weights.consistency * min(1, max(0, risen))

    def for_fine_tuning(self) -> Self:
        return changed(super().for_fine_tuning(), {"consistency_from": 0, "consistency_rise": 0})

    def pretrained(self) -> list[str]:
        return ["vgg16"] * (self.perceptual_network == "vgg16")


class CudaGhrModule(RedirectorModule):
    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        super().__init__(inputs, runtime)
        config, device, dtype = self.config, self.device, runtime.hardware.dtype
        self._dtype = self.network.generator.constant.dtype
        self._strips = {"source": self.source, "target": self.target}
        self._orders = {
            domain: ShuffledSampler(
                len(self._strips[domain]), self.batch_size, (config.seed, stream)
            )
            for stream, domain in enumerate(DOMAINS)
        }
        self._critics = placed(self.bundle.critics, device)
        self._task = frozen(self.bundle.estimator, device, dtype)
        features = vgg16() if config.pretrained() else random_features()
        self._perceptual = frozen(features.to(self._dtype), device, dtype)
        critics = ParamGroup(self._critics, config.discriminator_rate)
        self.param_groups = {"critics": critics, **self.param_groups}
        # The task network's reading of each real strip, kept from the first epoch. It is part of
        # the checkpoint, which only ever resumes with the same network and files.
        self._readings = self.state["readings"] = nn.Module()
        for domain, strips in self._strips.items():
            table = torch.zeros(len(strips), 4, dtype=self._dtype, device=device)
            self._readings.register_buffer(domain, table)
        self._fast_read = runtime.fast(self._read)
        self._fast_generate = runtime.fast(self._generate)
        self._fast_critics_loss = runtime.fast(self._critics_loss)
        self._fast_adversarial = runtime.fast(self._adversarial_losses)
        self._fast_perceptual = runtime.frozen_loss(self._perceptual, self._perceptual)
        self._fast_angle_error = runtime.frozen_loss(self._angle_error, self._task)

    def batch(self, step: int) -> dict[str, Any]:
        weights = dict(self.config.weights) | {"consistency": self.config.consistency_at(step)}
        batch: dict[str, Any] = self.loss_weights(weights)
        for domain, strips in self._strips.items():
            batch[f"{domain}_indices"] = indices = self._orders[domain].indices(step)
            batch[f"{domain}_pixels"] = strips.pixels(indices[self.share])
        return batch | {
            "labels": self.source.labels[batch["source_indices"][self.share]],
            "trained": tuple(name for name, weight in weights.items() if weight),
            "unread": tuple(domain for domain in DOMAINS if self._orders[domain].is_new(step)),
        }

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        real = self.images(torch.cat([batch["source_pixels"], batch["target_pixels"]]))
        readings, trained = self._readings_of(batch), batch["trained"]
        # One forward pass serves both updates: the first changes none of the weights in it.
        codes, generated = self._fast_generate(real, batch["labels"].to(self._dtype), readings)
        rebuilt = generated[: len(real)]
        critics_loss = self._fast_critics_loss(real, rebuilt.detach(), codes.detach())
        update("critics", critics_loss)

        losses = {"reconstruction": len(DOMAINS) * F.l1_loss(rebuilt, real)}
        if "perceptual" in trained or batch["logged"]:
            with torch.set_grad_enabled("perceptual" in trained):
                losses["perceptual"] = len(DOMAINS) * self._fast_perceptual(rebuilt, real)
        if "consistency" in trained or batch["logged"]:
            with torch.set_grad_enabled("consistency" in trained):
                losses["consistency"] = self._consistency_loss(generated, readings)
        self._critics.requires_grad_(False)
        losses["adversarial"], losses["feature"] = self._fast_adversarial(rebuilt, codes)
        self._critics.requires_grad_(True)
        update("redirector", self.weighted_sum(losses, batch))
        return losses | {"discriminators": critics_loss}

    @torch.no_grad()
    def _readings_of(self, batch: Batch) -> Tensor:
        processes, found = self.runtime.processes, []
        for domain in DOMAINS:
            table, indices = self._readings.get_buffer(domain), batch[f"{domain}_indices"]
            if domain in batch["unread"]:
                fresh = self._fast_read(batch[f"{domain}_pixels"])
                table.index_copy_(0, indices, processes.joined(fresh, self.batch_size))
            found.append(table.index_select(0, indices[self.share]))
        return torch.cat(found)

    def _read(self, pixels: Tensor) -> Tensor:
        return self._task(to_images(pixels, self._task.size, self._dtype))

    def _generate(self, real: Tensor, labels: Tensor, readings: Tensor) -> tuple[Tensor, Tensor]:
        """Both domains' codes, and four batches of images: the source, the target, and the target
        with the source's gaze and then with its head pose.
        """
        count, pseudo = len(labels), readings[len(labels) :]
        appearance = self.network.appearance(real)
        gazes = torch.cat([labels[:, :2], pseudo[:, :2], labels[:, :2]])
        codes = self.network.codes(torch.cat([appearance, appearance[count:]]), gazes)
        heads = torch.cat([labels[:, 2:], pseudo[:, 2:], pseudo[:, 2:], labels[:, 2:]])
        each = torch.arange(3 * count, device=real.device)
        which = torch.cat([each, each[count : 2 * count]])
        return codes[: 2 * count], self.network.generator(codes, heads, which)

    def _critics_loss(self, real: Tensor, rebuilt: Tensor, codes: Tensor) -> Tensor:
        source, target = self._critics.latent(codes).chunk(2)
        total = cross_entropy(source, SOURCE) + cross_entropy(target, TARGET)
        critics = (self._critics.source, self._critics.target)
        for critic, *images in zip(critics, real.chunk(2), rebuilt.chunk(2), strict=True):
            on_real, on_rebuilt = critic(torch.cat(images)).chunk(2)
            total = total + cross_entropy(on_real, REAL) + cross_entropy(on_rebuilt, GENERATED)
        return total / 2

    def _adversarial_losses(self, rebuilt: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the adversarial loss and the feature loss."""
        source, target = rebuilt.chunk(2)
        adversarial = cross_entropy(self._critics.source(source), REAL)
        adversarial = adversarial + cross_entropy(self._critics.target(target), REAL)
        source, target = self._critics.latent(codes).chunk(2)
        return adversarial, (cross_entropy(source, TARGET) + cross_entropy(target, SOURCE)) / 2

    def _consistency_loss(self, generated: Tensor, readings: Tensor) -> Tensor:
        """Equations 8 and 9: the sum of eight mean angles, in degrees."""
        source, target = readings.chunk(2)
        new_gaze = torch.cat([source[:, :2], target[:, 2:]], 1)
        new_head = torch.cat([target[:, :2], source[:, 2:]], 1)
        target_angles = torch.cat([readings, new_gaze, new_head])
        return len(target_angles) / len(source) * self._fast_angle_error(generated, target_angles)

    def _angle_error(self, generated: Tensor, target_angles: Tensor) -> Tensor:
        return label_errors(self._task(generated), target_angles).sum(1).mean()

    @torch.no_grad()
    def picture(self) -> np.ndarray:
        """Columns: source, rebuilt, target, rebuilt, with the source's gaze, with its head pose."""
        hardware = self.runtime.hardware
        arrays = [strips.pixels(strips.spread(_SAMPLES)) for strips in self._strips.values()]
        pixels = torch.from_numpy(np.concatenate(arrays)).to(hardware.device)
        labels = torch.from_numpy(self.source.labels[self.source.spread(_SAMPLES)])
        real = self.images(pixels)
        with hardware.autocast():
            _, generated = self._generate(real, labels.to(real), self._read(pixels))
        source, *target = np.split(to_pixels(generated, self.source.file.crop).cpu().numpy(), 4)
        return tiled(np.stack([arrays[0], source, arrays[1], *target], 1))


_TINY = CudaGhrConfig(
    networks=CudaGhrNetworkConfig(
        **TINY_DENSENET,
        constant=64,
        volume_widths=(32, 16, 16, 16),
        image_widths=(64, 64, 32, 16),
        discriminator_width=8,
    ),
    weights=LossWeights(perceptual=3, consistency=1, adversarial=0.2, feature=1),
    perceptual_network="random",
    schedule=short_schedule(2000, 3e-3),
    discriminator_rate=1 / 6,
    consistency_from=0.4,
    consistency_rise=0.2,
    batch_size=4,
)
_SMALL_NETWORKS = {"downscale": 1, "stem": (24, 48), "growth": 16, "appearance": 32, "constant": 32}
_SMALL_CHANGES = {
    "networks": _SMALL_NETWORKS | {"image_widths": (96, 64, 32, 16)},
    "schedule": {"steps": 5200, "rate": 2e-3},
    "consistency_from": 0.25,
}
METHOD = Method(
    ARCHITECTURE,
    CudaGhrModule,
    presets={
        "paper": CudaGhrConfig(),
        "columbia": CudaGhrConfig(schedule=Schedule(steps=81_000)),
        "small": changed(_TINY, _SMALL_CHANGES),
        "tiny": _TINY,
    },
    uses_target=True,
    ablations=without_losses(
        "perceptual", "consistency", "feature", "reconstruction", "adversarial"
    ),
    needs_init=("columbia",),
)
