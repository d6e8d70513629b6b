"""Training FAZE's DT-ED on pairs of strips of one person. In a joined batch, a comes before b."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from gazeprep.errors import GazeError

from ...config import Config
from ...models.methods.faze import ARCHITECTURE, DtedNetworkConfig, moved_code
from ...nn.geometry import angle_between, unit_vectors
from ...runtime.runtime import Runtime
from ..config import MethodConfig, Schedule
from ..module import Batch, Method, ParamGroup, RedirectorModule, TrainInputs, Update
from ..presets import TINY_DENSENET, short_schedule

_RATE_PER_PAIR = 5e-5
_WARM_UP_PAIRS = 1_000_000


class Weights(Config):
    reconstruction: NonNegativeFloat = 1
    gaze: NonNegativeFloat = 0.1
    consistency: NonNegativeFloat = 2
    """It rises to this over the schedule's warm-up."""


class FazeConfig(MethodConfig):
    networks: DtedNetworkConfig = DtedNetworkConfig()
    weights: Weights = Weights()
    batch_size: PositiveInt = 64
    schedule: Schedule = Schedule(optimizer="sgd", first_rate=_RATE_PER_PAIR, factor=1)
    epochs: NonNegativeFloat = 20
    """Unless 0, the schedule's steps, rate and warm-up follow from this and the batch size."""
    steady_gaze_head: bool = True
    """It keeps the rate that the rest starts at."""
    fewest_strips: PositiveInt = 400

    def for_strips(self, count: int) -> FazeConfig:
        if not self.epochs:
            return self
        if any(
            getattr(self.schedule, key) != getattr(Schedule(), key)
            for key in ("steps", "rate", "warm_up")
        ):
            raise GazeError(
                "Set epochs = 0 to give FAZE's schedule its own steps, rate or warm_up."
            )
        changes = {
            "steps": max(1, round(self.epochs * (count // self.batch_size))),
            "rate": _RATE_PER_PAIR * self.batch_size,
            "warm_up": _WARM_UP_PAIRS // self.batch_size,
        }
        return self.model_copy(
            update={"epochs": 0, "schedule": self.schedule.model_copy(update=changes)}
        )


class FazeModule(RedirectorModule):
    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        super().__init__(inputs, runtime)
        fixed = {"gaze_head": self.schedule.rate_at(0)} if self.config.steady_gaze_head else {}
        self.param_groups = {"redirector": ParamGroup(self.network, fixed_rates=fixed)}
        self._fast_losses = runtime.fast(self._losses)

    def batch(self, step: int) -> dict[str, Any]:
        weights = dict(self.config.weights)
        weights["consistency"] *= min(1, step / max(1, self.schedule.warm_up))
        return super().batch(step) | self.loss_weights(weights)

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        losses = self._fast_losses(self.images(batch["pixels"]), batch["labels"], batch["people"])
        update("redirector", self.weighted_sum(losses, batch))
        return losses

    def _losses(self, images: Tensor, labels: Tensor, people: Tensor) -> dict[str, Tensor]:
        network, count = self.network, len(labels) // 2
        codes, (input_angles, target_angles) = network.encode(images), labels.chunk(2)
        generated = network.decode(
            tuple(code[:count] for code in codes), input_angles, target_angles
        )
        gaze = angle_between(network.direction(codes[1][:count]), unit_vectors(input_angles[:, :2]))
        frontal = moved_code(codes[1], labels[:, :2], torch.zeros_like(labels[:, :2]))
        return {
            "reconstruction": F.l1_loss(generated, images[count:]),
            "gaze": gaze.mean(),
            "consistency": spread(frontal, people),
        }


def spread(codes: Tensor, people: Tensor) -> Tensor:
    """The mean, over (N, rows, 3) codes, of the angle to the farthest code of the same person."""
    units = F.normalize(codes, dim=2)
    distances = angle_between(units[:, None], units[None]).mean(2)
    return (distances * (people[:, None] == people)).amax(1).mean()


METHOD = Method(
    ARCHITECTURE,
    FazeModule,
    presets={
        "paper": FazeConfig(),
        "tiny": FazeConfig(
            networks=DtedNetworkConfig(**TINY_DENSENET, blocks=3, appearance=8, head_rows=4),
            weights=Weights(gaze=0.01, consistency=0.002),
            batch_size=6,
            schedule=short_schedule(3600, 4e-3),
            epochs=0,
            steady_gaze_head=False,
            fewest_strips=1,
        ),
    },
)
