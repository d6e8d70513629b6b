"""Training ST-ED on pairs of strips of one person. In a joined batch, a comes before b.

ST-ED+PS takes half of its pairs from the target, with the task network's readings as labels.
"""

from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from ...config import Config, changed
from ...data.images import to_images
from ...data.samplers import PairSampler
from ...models.estimator import VGG16
from ...models.methods.sted import (
    ARCHITECTURE,
    FACTOR_OF_ANGLE,
    StedNetworkConfig,
    labels_in,
    unlikeness,
)
from ...nn.discriminators import GENERATED, REAL, cross_entropy
from ...nn.geometry import label_errors
from ...nn.layers import frozen, placed
from ...nn.perceptual import squared_error
from ...runtime.runtime import Runtime
from ..config import EstimatorConfig, MethodConfig, Schedule
from ..module import Batch, Method, ParamGroup, RedirectorModule, TrainInputs, Update
from ..presets import TINY_DENSENET, short_schedule, small_estimator

_COIN_STREAM = 2


class Weights(Config):
    pixels: NonNegativeFloat = 200
    labels: NonNegativeFloat = 5
    consistency: NonNegativeFloat = 2
    mixed_embeddings: NonNegativeFloat = 2
    mixed_angles: NonNegativeFloat = 2
    features: NonNegativeFloat = 200
    redirection: NonNegativeFloat = 2
    adversarial: NonNegativeFloat = 1


class StedConfig(MethodConfig):
    networks: StedNetworkConfig = StedNetworkConfig()
    weights: Weights = Weights()
    batch_size: PositiveInt = 20
    schedule: Schedule = Schedule(steps=206_865, rate=1e-3)
    adversarial_rise: PositiveInt = 20_000
    """Steps over which that loss reaches its weight."""
    discriminator_rate: NonNegativeFloat = 1
    loss_network: EstimatorConfig = EstimatorConfig(
        network=VGG16,
        # As many steps as the authors' 200 epochs of 50,000 strips.
        schedule=Schedule(
            steps=156_250, rate=1e-4, factor=0.5, every=50_000, beta2=0.95, weight_decay=0
        ),
        batch_size=64,
    )
    helpers: ClassVar[dict[str, str]] = {"loss_network": "loss-net"}
    uses_target: ClassVar[bool] = False

    def for_fine_tuning(self) -> Self:
        return changed(super().for_fine_tuning(), {"adversarial_rise": 1})

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        if self.loss_network.network.architecture != "vgg":
            raise ValueError("ST-ED takes features from its loss network, which has to be a vgg")
        if self.uses_target and self.batch_size < 2:
            raise ValueError(
                "sted-ps takes pairs from both domains, so batch_size must be at least 2"
            )
        return self


class StedPsConfig(StedConfig):
    uses_target: ClassVar[bool] = True


class StedModule(RedirectorModule):
    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        super().__init__(inputs, runtime)
        config, device, dtype = self.config, self.device, runtime.hardware.dtype
        target_pairs = config.uses_target * (self.batch_size // 2)
        self.pairs = PairSampler(self.source, self.batch_size - target_pairs, (config.seed, 0))
        self._target_pairs = PairSampler(self.target, target_pairs, (config.seed, 1))
        self._critic = placed(self.bundle.critics, device)
        self._loss_network = frozen(inputs.helpers["loss_network"], device, dtype)
        if target_pairs:
            self._task = frozen(self.bundle.estimator, device, dtype)
        critic = ParamGroup(self._critic, config.discriminator_rate)
        self.param_groups = {"critics": critic, **self.param_groups}
        self._fast_read = runtime.fast(lambda pixels: self._task(to_images(pixels)))
        self._fast_generate = runtime.fast(self._generate)
        self._fast_critic_loss = runtime.fast(self._critic_loss)
        self._fast_judged = runtime.fast(self._judged)

    def batch(self, step: int) -> dict[str, Any]:
        source, target = self.pairs.indices(step), self._target_pairs.indices(step)
        # The whole batch is the source's pairs and then the target's.
        places = np.arange(self.batch_size)[self.share] - source.shape[1]
        source, target = source[:, places[places < 0]], target[:, places[places >= 0]]
        pixels = [
            [*self.source.pixels(s), *self.target.pixels(t)]
            for s, t in zip(source, target, strict=True)
        ]
        rng = np.random.default_rng([self.config.seed, _COIN_STREAM, step])
        moves = rng.random((self.batch_size, 8))[self.share, FACTOR_OF_ANGLE] < 0.5
        weights = dict(self.config.weights)
        weights["adversarial"] *= min(1, step / self.config.adversarial_rise)
        batch = {"pixels": np.array(pixels), "labels": self.source.labels[source], "moves": moves}
        return batch | self.loss_weights(weights)

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        pixels, labels = batch["pixels"], batch["labels"]
        if labels.shape[1] < pixels.shape[1]:
            with torch.no_grad():
                read = self._fast_read(pixels[:, labels.shape[1] :].flatten(0, 1))
            labels = torch.cat([labels, read.unflatten(0, (2, -1))], 1)
        images = self.images(pixels.flatten(0, 1))
        real = images.chunk(2)[1]
        generated, own_losses = self._fast_generate(images, labels.flatten(0, 1), batch["moves"])
        critic_loss = self._fast_critic_loss(real, generated.detach())
        update("critics", critic_loss)
        self._critic.requires_grad_(False)
        losses = own_losses | self._fast_judged(generated, real)
        self._critic.requires_grad_(True)
        update("redirector", self.weighted_sum(losses, batch))
        return losses | {"discriminator": critic_loss}

    def _generate(
        self, images: Tensor, labels: Tensor, moves: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return a with all of b's angles, and the losses that need no other network."""
        network = self.network
        angles, embeddings = network.encode(images)
        (start, end), first = angles.chunk(2), embeddings.chunk(2)[0]
        mixed_angles = torch.where(moves, end, start)
        moved = network.moved(
            first.repeat(2, 1), start.repeat(2, 1), torch.cat([end, mixed_angles])
        )
        generated, mixed = network.decoder(moved).chunk(2)
        angles_again, embeddings_again = network.encode(mixed)
        return generated, {
            "pixels": F.l1_loss(generated, images.chunk(2)[1]),
            "labels": _both(labels_in(angles), labels),
            "consistency": unlikeness(
                *network.moved(embeddings, angles, torch.zeros_like(angles)).chunk(2)
            ),
            "mixed_embeddings": unlikeness(moved.chunk(2)[1], embeddings_again),
            "mixed_angles": _both(labels_in(mixed_angles), labels_in(angles_again)),
        }

    def _critic_loss(self, real: Tensor, generated: Tensor) -> Tensor:
        # Two passes, because batch norm would otherwise mix them.
        return (
            cross_entropy(self._critic(real), REAL)
            + cross_entropy(self._critic(generated), GENERATED)
        ) / 2

    def _judged(self, generated: Tensor, real: Tensor) -> dict[str, Tensor]:
        (read, taps), (expected, real_taps) = (
            self._loss_network.tapped(x) for x in (generated, real)
        )
        features = torch.stack([squared_error(*pair) for pair in zip(taps, real_taps, strict=True)])
        return {
            "features": features.sum(),
            "redirection": _both(read, expected),
            "adversarial": cross_entropy(self._critic(generated), REAL),
        }


def _both(first: Tensor, second: Tensor) -> Tensor:
    """The mean gaze error plus the mean head error, in degrees."""
    return label_errors(first, second).mean(0).sum()


_TINY_VGG = VGG16.model_copy(
    update={"widths": (8, 16, 32, 48), "depths": (2, 2, 1, 1), "downscale": 2}
)
_TINY = StedConfig(
    networks=StedNetworkConfig(
        **TINY_DENSENET, blocks=4, appearance=32, columns=8, discriminator_width=8
    ),
    weights=Weights(features=20, redirection=0.5, mixed_angles=0.5, adversarial=0.2),
    batch_size=6,
    schedule=short_schedule(1800, 2e-3),
    adversarial_rise=500,
    discriminator_rate=1 / 4,
    loss_network=small_estimator(_TINY_VGG, steps=1200, seed=2, rate=2e-3),
)
METHOD = Method(ARCHITECTURE, StedModule, {"paper": StedConfig(), "tiny": _TINY})
_PRESETS = {"paper": StedPsConfig(), "tiny": StedPsConfig(**dict(_TINY))}
WITH_PSEUDO_LABELS = Method(ARCHITECTURE, StedModule, _PRESETS, uses_target=True)
