"""What the loop needs from a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from ..config import Schedule

Batch = Mapping[str, Tensor]
Update = Callable[[str, Tensor], None]
"""Takes one optimizer step for the named learner, down the gradient of a loss."""
Mode = TypeVar("Mode", bound=Hashable)


@dataclass(frozen=True)
class Learner:
    """Parameters that share an optimizer."""

    network: nn.Module
    rate: float = 1
    """As a multiple of the schedule's."""
    fixed_rates: Mapping[str, float] = field(default_factory=dict)
    """For those of the network's children that do not follow the schedule."""


class Lesson(ABC, Generic[Mode]):
    schedule: Schedule
    batch_size: int
    learners: dict[str, Learner]
    state: nn.Module
    """Every tensor that training changes, optimizers apart."""

    @abstractmethod
    def batch(self, step: int) -> dict[str, np.ndarray]:
        """This process's input. It runs ahead, in threads, and depends on `step` alone."""

    @abstractmethod
    def mode(self, step: int, logged: bool) -> Mode:
        """Whatever changes which operations a step runs. Each mode gets its own CUDA graph."""

    @abstractmethod
    def step(self, batch: Batch, mode: Mode, update: Update) -> dict[str, Tensor]:
        """Learn from a batch and return the unweighted losses, never waiting for the device."""

    @abstractmethod
    def export(self, path: Path, steps: int) -> None:
        """Write the model file, if there is a model after so many steps."""

    def review(self, steps: int) -> dict[str, float]:
        """Slower measurements that are due after so many steps. Every process takes part."""
        return {}

    def picture(self) -> np.ndarray | None:
        """RGB samples of what the networks draw now."""
        return None
