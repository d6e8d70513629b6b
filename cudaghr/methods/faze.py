"""Training FAZE's DT-ED on pairs of strips of one person. In a joined batch, a comes before b."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from gazeprep.errors import GazeError

from ..config import BaseRecipe, Config, Schedule
from ..geometry import angle_between, unit_vectors
from ..images import tiled, to_images, to_pixels
from ..networks.dted import Dted, DtedNetworks, moved_code
from ..networks.layers import placed
from ..presets import TINY_DENSENET, estimators_of, short_schedule
from ..training.lesson import Batch, Learner, Lesson, Update
from ..training.runtime import Runtime
from ..training.strips import SamePerson
from .method import Materials, Method

_RATE_PER_PAIR = 5e-5
_WARM_UP_PAIRS = 1_000_000


class Weights(Config):
    reconstruction: NonNegativeFloat = 1
    gaze: NonNegativeFloat = 0.1
    consistency: NonNegativeFloat = 2
    """It rises to this over the schedule's warm-up."""


class FazeRecipe(BaseRecipe):
    networks: DtedNetworks = DtedNetworks()
    weights: Weights = Weights()
    batch_size: PositiveInt = 64
    schedule: Schedule = Schedule(optimizer="sgd", first_rate=_RATE_PER_PAIR, factor=1)
    epochs: NonNegativeFloat = 20
    """Unless 0, the schedule's steps, rate and warm-up follow from this and the batch size."""
    steady_gaze_head: bool = True
    """It keeps the rate that the rest starts at."""
    fewest_strips: PositiveInt = 400

    def for_strips(self, count: int) -> "FazeRecipe":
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


class Faze(Lesson[None]):
    def __init__(self, recipe: FazeRecipe, materials: Materials, runtime: Runtime) -> None:
        self.schedule, self.batch_size = recipe.schedule, recipe.batch_size
        self._recipe, self._bundle, self._runtime = recipe, materials.bundle, runtime
        self._source = materials.source
        self._pairs = SamePerson(self._source, self.batch_size, (recipe.seed, 0))
        self._network: Dted = placed(self._bundle.redirector, runtime.hardware.device)
        fixed = {"gaze_head": self.schedule.rate_at(0)} if recipe.steady_gaze_head else {}
        self.learners = {"redirector": Learner(self._network, fixed_rates=fixed)}
        self.state = nn.ModuleDict({"redirector": self._network})
        self._fast_losses = runtime.learning(self._network, self._losses)

    def batch(self, step: int) -> dict[str, np.ndarray]:
        indices = self._pairs.indices(step)[
            :, self._runtime.processes.share(self.batch_size)
        ].ravel()
        risen = min(1, step / max(1, self.schedule.warm_up))
        return {
            "pixels": self._source.pixels(indices),
            "labels": self._source.labels[indices],
            "people": self._source.owners[indices],
            "weights": np.array(
                [w for _, w in self._recipe.weights] * np.array([1, 1, risen]), np.float32
            ),
        }

    def mode(self, step: int, logged: bool) -> None:
        return None

    def step(self, batch: Batch, mode: None, update: Update) -> dict[str, Tensor]:
        losses = self._fast_losses(batch["pixels"], batch["labels"], batch["people"])
        update("redirector", (losses * batch["weights"]).sum())
        return dict(zip(Weights.model_fields, losses, strict=True))

    def _losses(self, pixels: Tensor, labels: Tensor, people: Tensor) -> Tensor:
        network, count = self._network, len(labels) // 2
        images = to_images(pixels, network.config.downscale)
        codes, (own, wanted) = network.encode(images), labels.chunk(2)
        drawn = network.decode(tuple(code[:count] for code in codes), own, wanted)
        gaze = angle_between(network.direction(codes[1][:count]), unit_vectors(own[:, :2]))
        frontal = moved_code(codes[1], labels[:, :2], torch.zeros_like(labels[:, :2]))
        return torch.stack([F.l1_loss(drawn, images[count:]), gaze.mean(), spread(frontal, people)])

    @torch.no_grad()
    def picture(self) -> np.ndarray:
        """Columns: a, a with b's angles, b."""
        indices, device = self._pairs.samples(), self._runtime.hardware.device
        first, second = (self._source.pixels(some) for some in indices)
        own, wanted = torch.from_numpy(self._source.labels[indices]).to(device)
        drawn = self._network(
            to_images(torch.from_numpy(first).to(device), 1), wanted[:, None], lambda: own
        )
        return tiled(np.stack([first, to_pixels(drawn).cpu().numpy(), second], 1))

    def export(self, path: Path, steps: int) -> None:
        self._bundle.save(path, steps)


def spread(codes: Tensor, people: Tensor) -> Tensor:
    """The mean, over (N, rows, 3) codes, of the angle to the farthest code of the same person."""
    units = F.normalize(codes, dim=2)
    distances = angle_between(units[:, None], units[None]).mean(2)
    return (distances * (people[:, None] == people)).amax(1).mean()


METHOD = Method(
    presets={
        "paper": FazeRecipe(**estimators_of("paper")),
        "tiny": FazeRecipe(
            **estimators_of("tiny"),
            networks=DtedNetworks(**TINY_DENSENET, blocks=3, appearance=8, head_rows=4),
            weights=Weights(gaze=0.01, consistency=0.002),
            batch_size=6,
            schedule=short_schedule(3600, 4e-3),
            epochs=0,
            steady_gaze_head=False,
            fewest_strips=1,
        ),
    },
    networks=lambda settings: {"redirector": Dted(DtedNetworks(**settings))},
    prepare=lambda recipe, materials: partial(Faze, recipe, materials),
    uses_target=False,
)
