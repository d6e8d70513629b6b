"""What a training run is made of. Every default is that of the CUDA-GHR paper.

These settings are part of a run's identity, so a new field must leave stored runs' as they are.
"""

import math
from collections.abc import Callable
from typing import ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    model_serializer,
)

from ..config import Config, NetworkConfig, changed
from ..models.estimator import EstimatorNetworkConfig

_FINE_TUNING_RATE = 0.1


class Schedule(Config):
    """An optimizer, the length of a run, and how the learning rate moves over it."""

    optimizer: Literal["adam", "sgd"] = "adam"
    """SGD has Nesterov momentum `beta1`."""
    steps: PositiveInt = 200_000
    rate: NonNegativeFloat = 5e-4
    decay: Literal["staircase", "linear"] = "staircase"
    """Times `factor` after `every` steps, or a straight line to zero over the second half."""
    factor: PositiveFloat = 0.8
    every: PositiveInt = 34_480
    restart_at: int = Field(default=0, ge=0)
    """The step at which the staircase starts again from the top. 0 is never."""
    warm_up: int = Field(default=0, ge=0)
    first_rate: NonNegativeFloat | None = None
    """Where the warm-up starts. By default, one of its steps above zero."""
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.999, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 1e-4
    """Added to the gradient, as in Adam and not AdamW."""

    def rate_at(self, step: int) -> float:
        """For the update that follows `step` finished ones."""
        first = self.rate / (self.warm_up + 1) if self.first_rate is None else self.first_rate
        rate = (
            first + (self.rate - first) * step / self.warm_up if step < self.warm_up else self.rate
        )
        if self.decay == "linear":
            return rate * min(1, max(0, 2 * (1 - step / self.steps)))
        if step >= self.restart_at:
            step -= self.restart_at
        return rate * math.pow(self.factor, step // self.every)


class TrainingConfig(Config):
    equalized: bool = True
    """Whether the networks take, and draw, strips whose histogram is equalized."""

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: Callable[[Self], dict]) -> dict:
        """Runs of format 1 all equalize, and their identities do not say so."""
        is_implied = self.equalized and type(self).model_fields["equalized"].default
        return {k: v for k, v in dump(self).items() if not (k == "equalized" and is_implied)}


class EstimatorConfig(TrainingConfig):
    network: EstimatorNetworkConfig = EstimatorNetworkConfig()
    imagenet: bool = True
    """Start from ImageNet weights, which only ResNet-50 and VGG-16 have."""
    schedule: Schedule = Schedule(steps=190_000, rate=1.6e-3)
    batch_size: PositiveInt = 32
    augment: bool | Literal["strong"] = False
    """True mirrors, blurs and tints. `strong` also moves, bends and relights, in grey."""
    validate_every: PositiveInt = 5000
    seed: int = Field(default=0, ge=0)

    def for_fine_tuning(self, network: EstimatorNetworkConfig, equalized: bool) -> Self:
        """Return the settings to start from a trained network, which the full rate would undo."""
        # `strong` trains on grey pictures, and all but a siamese network would then read colour.
        augment = self.augment if network.architecture.startswith("siamese") else bool(self.augment)
        own = {"network": network.model_dump(), "equalized": equalized, "imagenet": False}
        gentle = {"augment": augment, "schedule": {"rate": _FINE_TUNING_RATE * self.schedule.rate}}
        return changed(self, own | gentle)


class Stage(Config):
    epochs: PositiveFloat
    batch_size: PositiveInt


class DownstreamConfig(Config):
    """The downstream study (appendix B). Each stage sets the estimator's length and batch."""

    estimator: EstimatorConfig = EstimatorConfig(
        schedule=Schedule(rate=1e-4, factor=0.5, every=1500)
    )
    per_subject: PositiveInt = 10_000
    """Generated strips."""
    pretrain: Stage = Stage(epochs=10, batch_size=64)
    fine_tune: Stage = Stage(epochs=5, batch_size=32)


class MethodConfig(TrainingConfig):
    """The settings that every redirection method has.

    A method adds its own in a subclass, which also gives `networks` the type of its own settings.
    """

    networks: SerializeAsAny[NetworkConfig]
    schedule: Schedule
    batch_size: PositiveInt
    """The batch of all processes together."""
    fewest_strips: PositiveInt = 1
    """Source subjects with fewer strips are left out."""
    seed: int = Field(default=0, ge=0)
    task: EstimatorConfig = EstimatorConfig()
    judge: EstimatorConfig = EstimatorConfig(
        network=EstimatorNetworkConfig(
            architecture="plain", widths=(48, 96, 192, 256), depths=(2,) * 4
        ),
        imagenet=False,
        schedule=Schedule(steps=100_000, rate=1e-3, decay="linear", warm_up=500, weight_decay=0),
        batch_size=64,
        augment=True,
        seed=1,
    )
    """This takes no part in training. `gaze train-estimator --judge` makes it."""
    downstream: DownstreamConfig = DownstreamConfig()
    helpers: ClassVar[dict[str, str]] = {}
    """Fields that hold further estimators to train first, each with the name of its run folder."""

    def for_strips(self, count: int) -> Self:
        """Return these settings with whatever follows from the size of the source."""
        return self

    def for_fine_tuning(self) -> Self:
        """Return the settings for a start from a trained model, which the full rate would undo.

        A method that brings a loss in gradually also switches it on from the first step here.
        """
        return changed(self, {"schedule": {"rate": _FINE_TUNING_RATE * self.schedule.rate}})

    def pretrained(self) -> list[str]:
        """Name the weights that the losses need, so that a missing one stops a run at once."""
        return []
