"""What the training loop needs from a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.datasets import LabelledStrips, Strips
from ..data.images import tiled, to_images, to_pixels, working_size
from ..data.samplers import PairSampler
from ..models.architecture import Architecture
from ..models.bundle import Bundle
from ..models.estimator import Estimator
from ..nn.layers import placed
from ..runtime.runtime import Runtime
from .config import MethodConfig

Batch = Mapping[str, Any]
Update = Callable[[str, Tensor], None]
"""This takes one optimizer step for the named group, down the gradient of a loss."""


@dataclass(frozen=True)
class TrainInputs:
    config: Any
    bundle: Bundle
    source: LabelledStrips
    others: Strips
    """For a redirector, the target's seen subjects. For an estimator, those that validate it."""
    helpers: Mapping[str, Estimator] = field(default_factory=dict)
    """The trained estimators that `config.helpers` names."""


@dataclass(frozen=True)
class ParamGroup:
    """Parameters that share an optimizer. `rate` is a multiple of the schedule's."""

    network: nn.Module
    rate: float = 1
    fixed_rates: Mapping[str, float] = field(default_factory=dict)
    """These are for the network's children that do not follow the schedule."""


class TrainingModule(ABC):
    """One thing to train: its batches and its step. The loop does everything else."""

    param_groups: dict[str, ParamGroup]

    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        self.config, self.bundle, self.source = inputs.config, inputs.bundle, inputs.source
        self.schedule, self.batch_size = self.config.schedule, self.config.batch_size
        self.runtime, self.device = runtime, runtime.hardware.device
        self.share = runtime.processes.share(self.batch_size)
        """This process's part of each batch."""

    @cached_property
    def state(self) -> nn.ModuleDict:
        """Every tensor that training changes, apart from the optimizers'."""
        return nn.ModuleDict({name: group.network for name, group in self.param_groups.items()})

    @abstractmethod
    def batch(self, step: int) -> dict[str, Any]:
        """Return this process's input. This runs ahead in threads, and depends on `step` alone.

        Arrays reach `step` as tensors on the device. Other values must be hashable, and reach it
        as they are, beside `logged`, which says whether the step's losses will be recorded.
        """

    @abstractmethod
    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        """Learn from a batch and return the unweighted losses, never waiting for the device."""

    def export(self, path: Path, steps: int) -> None:
        """Write the model file, if there is a model after so many steps."""
        self.bundle.save(path, steps)

    def validate(self, steps: int) -> dict[str, float]:
        """Return any slower measurements that are due. Every process takes part."""
        return {}

    def picture(self) -> np.ndarray | None:
        """Return RGB samples of what the networks draw now."""
        return None


class RedirectorModule(TrainingModule):
    """The training of a redirection method. A subclass needs only a `step(batch, update)`.

    `self.network` is the redirector. By default a batch holds pairs of strips of one person, as
    `pixels` and `labels` in which all the first strips come before their partners. `step` calls
    `update("redirector", loss)` and returns its losses by name.
    """

    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        super().__init__(inputs, runtime)
        self.network, self.target = placed(self.bundle.redirector, self.device), inputs.others
        self.param_groups = {"redirector": ParamGroup(self.network)}
        self.pairs = PairSampler(self.source, self.batch_size, (self.config.seed, 0))

    def batch(self, step: int) -> dict[str, Any]:
        rows, source = self.pairs.indices(step)[:, self.share].ravel(), self.source
        return {
            "pixels": source.pixels(rows),
            "labels": source.labels[rows],
            "people": source.owners[rows],
        }

    def loss_weights(self, weights: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Return weights as part of a batch, so that they can change without compiling again."""
        return {f"{name} weight": np.array(weight, np.float32) for name, weight in weights.items()}

    def weighted_sum(self, losses: Mapping[str, Tensor], batch: Batch) -> Tensor:
        return torch.stack([batch[f"{name} weight"] * loss for name, loss in losses.items()]).sum()

    def images(self, pixels: Tensor) -> Tensor:
        """Turn uint8 strips into images from -1 to 1, at the size that the networks work at."""
        size = working_size(self.bundle.card.virtual_camera, self.config.networks.downscale)
        return to_images(pixels, size, next(self.network.parameters()).dtype)

    @torch.no_grad()
    def picture(self) -> np.ndarray:
        """The columns are a strip, that strip with its partner's angles, and the partner."""
        rows = self.pairs.samples()
        first, second = map(self.source.pixels, rows)
        input_angles, target_angles = torch.from_numpy(self.source.labels[rows]).to(self.device)
        images = to_images(torch.from_numpy(first).to(self.device))
        generated = to_pixels(
            self.network(images, target_angles[:, None], lambda: input_angles),
            self.source.file.crop,
        )
        return tiled(np.stack([first, generated.cpu().numpy(), second], 1))


@dataclass(frozen=True)
class Method:
    """A redirection method: its networks, its training, and its settings by preset name.

    The first preset is the default. One named `tiny`, `small` or `columbia` gets the task
    network and judge of that name.
    """

    architecture: Architecture
    module: type[RedirectorModule]
    presets: Mapping[str, MethodConfig]
    uses_target: bool = False
    ablations: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The parts that `gaze ablate` leaves out in turn, each with the settings that do so."""
    needs_init: tuple[str, ...] = ()
    """The presets that start from a trained model."""


def without_losses(*names: str) -> dict[str, dict[str, Any]]:
    """Return ablations that each set one of a method's `weights` to zero."""
    return {name: {"weights": {name: 0}} for name in names}
