"""What a training run is made of. Every default is the paper's."""

import math
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from gazeprep.camera import STRIP

Four = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
Downscale = Literal[1, 2]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Schedule(Config):
    """The optimizer, and how its rate moves."""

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


class EstimatorNetwork(Config):
    """A network that reads gaze and head pose from a strip."""

    architecture: Literal["bottleneck", "residual", "plain", "vgg"] = "bottleneck"
    """ResNet-50's blocks or ResNet-18's, a batch-norm stack for a judge, or ST-ED's VGG."""
    widths: Four = (64, 128, 256, 512)
    depths: Four = (3, 4, 6, 3)
    downscale: Downscale = 1


VGG16 = EstimatorNetwork(architecture="vgg", depths=(2, 2, 3, 3))


class EstimatorRecipe(Config):
    network: EstimatorNetwork = EstimatorNetwork()
    imagenet: bool = True
    """Start from ImageNet weights, which only ResNet-50 and VGG-16 have."""
    schedule: Schedule = Schedule(steps=190_000, rate=1.6e-3)
    batch_size: PositiveInt = 32
    augment: bool = False
    validate_every: PositiveInt = 5000
    seed: int = Field(default=0, ge=0)


class Stage(Config):
    epochs: PositiveFloat
    batch_size: PositiveInt


class Study(Config):
    """The downstream study (appendix B). Each stage sets the estimator's length and batch."""

    estimator: EstimatorRecipe = EstimatorRecipe(
        schedule=Schedule(rate=1e-4, factor=0.5, every=1500)
    )
    per_subject: PositiveInt = 10_000
    """Generated strips."""
    pretrain: Stage = Stage(epochs=10, batch_size=64)
    fine_tune: Stage = Stage(epochs=5, batch_size=32)


class DenseNet(Config):
    downscale: Downscale = 1
    """2 works at 128x32 inside the networks."""
    stem: tuple[PositiveInt, PositiveInt] = (64, 128)
    growth: PositiveInt = 32
    block_layers: PositiveInt = 4
    blocks: PositiveInt = 4

    @property
    def bottleneck(self) -> tuple[int, int]:
        """The rows and columns of the last block."""
        shrinkage = self.downscale * 2 ** (self.blocks + 1)
        return STRIP.height // shrinkage, STRIP.width // shrinkage

    @model_validator(mode="after")
    def _leaves_a_row(self) -> Self:
        if not self.bottleneck[0]:
            raise ValueError("a strip is too small for so many blocks")
        return self


class Networks(DenseNet):
    """CUDA-GHR's own networks (Tables 4, 5, 7 and 8)."""

    appearance: PositiveInt = 16
    gaze_code: int = Field(default=8, ge=2)
    constant: PositiveInt = 512
    volume_widths: Four = (256, 128, 64, 64)
    image_widths: Four = (512, 256, 64, 32)
    discriminator_width: PositiveInt = 64


class LossWeights(Config):
    """Equation 15."""

    reconstruction: NonNegativeFloat = 200
    perceptual: NonNegativeFloat = 10
    consistency: NonNegativeFloat = 10
    adversarial: NonNegativeFloat = 5
    feature: NonNegativeFloat = 5


class BaseRecipe(Config):
    """What every method has."""

    networks: Config
    schedule: Schedule
    batch_size: PositiveInt
    """Over all processes together."""
    fewest_strips: PositiveInt = 1
    """Source subjects with fewer are left out."""
    seed: int = Field(default=0, ge=0)
    task: EstimatorRecipe = EstimatorRecipe()
    judge: EstimatorRecipe = EstimatorRecipe(
        network=EstimatorNetwork(architecture="plain", widths=(48, 96, 192, 256), depths=(2,) * 4),
        imagenet=False,
        schedule=Schedule(steps=100_000, rate=1e-3, decay="linear", warm_up=500, weight_decay=0),
        batch_size=64,
        augment=True,
        seed=1,
    )
    """Not part of training. `gaze train-estimator --judge` makes it."""
    downstream: Study = Study()

    def for_strips(self, count: int) -> Self:
        """With whatever follows from the size of the source."""
        return self


class Recipe(BaseRecipe):
    """CUDA-GHR's."""

    networks: Networks = Networks()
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
