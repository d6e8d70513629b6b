"""One optimizer for each group, and their state as plain tensors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ..runtime.hardware import Hardware
from ..runtime.runtime import Runtime
from .config import Schedule
from .module import ParamGroup, TrainingModule

_SCALER = "loss_scale"


def _optimizer(group: ParamGroup, schedule: Schedule, hardware: Hardware) -> torch.optim.Optimizer:
    """Its first group follows the schedule. Rates are tensors, so that a CUDA graph sees them."""
    rates = {"": 0.0, **group.fixed_rates}
    groups: dict[str, dict] = {
        child: {"params": [], "lr": torch.tensor(rate, device=hardware.device)}
        for child, rate in rates.items()
    }
    for key, parameter in group.network.named_parameters():
        groups.get(key.partition(".")[0], groups[""])["params"].append(parameter)
    shared: dict[str, Any] = {"weight_decay": schedule.weight_decay, "fused": True}
    beta = schedule.beta1
    if schedule.optimizer == "adam":
        return torch.optim.Adam(groups.values(), **shared, betas=(beta, schedule.beta2))
    optimizer = torch.optim.SGD(groups.values(), momentum=beta, nesterov=beta > 0, **shared)
    # PyTorch's own momentum starts uninitialized, and stays so if the first step overflows.
    for parameter in group.network.parameters() if beta else ():
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


class Optimizers:
    def __init__(self, module: TrainingModule, runtime: Runtime) -> None:
        hardware, schedule = runtime.hardware, module.schedule
        self._groups, self._processes = module.param_groups, runtime.processes
        for group in self._groups.values():  # Every process starts alike.
            runtime.processes.copy_first(list(group.network.parameters()))
        self._weight = runtime.processes.weight(module.batch_size)
        self._scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )
        self._optimizers = {
            name: _optimizer(group, schedule, hardware)
            for name, group in module.param_groups.items()
        }

    def set_rate(self, rate: float) -> None:
        for name, optimizer in self._optimizers.items():
            optimizer.param_groups[0]["lr"].fill_(rate * self._groups[name].rate)

    def __call__(self, name: str, loss: Tensor) -> None:
        self._scaler.scale(loss * self._weight).backward()
        # DistributedDataParallel would mix this with batch norm's exchanges, in an order that
        # depends on whether a process compiles. A compiled phase has nothing to overlap it with.
        parameters = self._groups[name].network.parameters()
        self._processes.average([p.grad for p in parameters if p.grad is not None])
        self._scaler.step(self._optimizers[name])
        self._scaler.update()
        self._optimizers[name].zero_grad()

    @property
    def loss_scale(self) -> float:
        """This falls when fp16 overflows and an update is skipped."""
        return self._scaler.get_scale()

    @contextmanager
    def capturable(self) -> Iterator[None]:
        """Fused Adam needs this flag only in a CUDA graph, and warns of it elsewhere."""
        groups = [group for each in self._optimizers.values() for group in each.param_groups]
        for group in groups:
            group["capturable"] = True
        yield
        for group in groups:
            group["capturable"] = False

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            f"{name}.{key}.{kind}": value
            for name, optimizer in self._optimizers.items()
            for key, parameter in self._groups[name].network.named_parameters()
            for kind, value in optimizer.state[parameter].items()
        }
        if self._scaler.is_enabled():
            tensors[_SCALER] = torch.tensor(self.loss_scale)
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for place, tensor in tensors.items():
            if place != _SCALER:
                name, *key, kind = place.split(".")
                parameter = self._groups[name].network.get_parameter(".".join(key))
                # The fused kernel walks memory, so the moments need their parameter's layout.
                like = tensor if kind == "step" else parameter
                restored = torch.empty_like(like, device=parameter.device).copy_(tensor)
                self._optimizers[name].state[parameter][kind] = restored
        if self._scaler.is_enabled() and _SCALER in tensors:
            self._scaler.load_state_dict(
                self._scaler.state_dict() | {"scale": float(tensors[_SCALER])}
            )
