"""One optimizer for each learner, and their state as plain tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..config import Schedule
from ..hardware import Hardware
from .lesson import Learner, Lesson
from .runtime import Runtime

_SCALER = "loss_scale"


def _optimizer(learner: Learner, schedule: Schedule, hardware: Hardware) -> torch.optim.Optimizer:
    """Its first group follows the schedule. Rates are tensors, so that a CUDA graph sees them."""
    rates = {"": 0.0, **learner.fixed_rates}
    groups: dict[str, dict] = {
        child: {"params": [], "lr": torch.tensor(rate, device=hardware.device)}
        for child, rate in rates.items()
    }
    for key, parameter in learner.network.named_parameters():
        groups.get(key.partition(".")[0], groups[""])["params"].append(parameter)
    shared: dict[str, Any] = {
        "params": groups.values(),
        "weight_decay": schedule.weight_decay,
        "fused": True,
    }
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(**shared, momentum=schedule.beta1, nesterov=schedule.beta1 > 0)
    return torch.optim.Adam(
        **shared, betas=(schedule.beta1, schedule.beta2), capturable=hardware.is_gpu
    )


class Updates:
    def __init__(self, lesson: Lesson, runtime: Runtime) -> None:
        hardware, schedule = runtime.hardware, lesson.schedule
        self._learners = lesson.learners
        self._weight = runtime.processes.weight(lesson.batch_size)
        self._scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )
        self._optimizers = {
            name: _optimizer(learner, schedule, hardware)
            for name, learner in lesson.learners.items()
        }

    def set_rate(self, rate: float) -> None:
        for name, optimizer in self._optimizers.items():
            optimizer.param_groups[0]["lr"].fill_(rate * self._learners[name].rate)

    def __call__(self, name: str, loss: Tensor) -> None:
        self._scaler.scale(loss * self._weight).backward()
        self._scaler.step(self._optimizers[name])
        self._scaler.update()
        self._optimizers[name].zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            f"{name}.{key}.{kind}": value
            for name, optimizer in self._optimizers.items()
            for key, parameter in self._learners[name].network.named_parameters()
            for kind, value in optimizer.state[parameter].items()
        }
        if self._scaler.is_enabled():
            tensors[_SCALER] = torch.tensor(self._scaler.get_scale())
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for place, tensor in tensors.items():
            if place != _SCALER:
                name, *key, kind = place.split(".")
                parameter = self._learners[name].network.get_parameter(".".join(key))
                # The fused kernel walks memory, so the moments need their parameter's layout.
                like = tensor if kind == "step" else parameter
                restored = torch.empty_like(like, device=parameter.device).copy_(tensor)
                self._optimizers[name].state[parameter][kind] = restored
        if self._scaler.is_enabled() and _SCALER in tensors:
            self._scaler.load_state_dict(
                self._scaler.state_dict() | {"scale": float(tensors[_SCALER])}
            )
