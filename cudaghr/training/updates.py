"""One Adam for each learner, and their state as plain tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor

from .lesson import Lesson
from .runtime import Runtime

_SCALER = "loss_scale"


class Updates:
    def __init__(self, lesson: Lesson, runtime: Runtime) -> None:
        hardware, schedule = runtime.hardware, lesson.schedule
        self._learners = lesson.learners
        self._weight = runtime.processes.weight(lesson.batch_size)
        self._scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )
        self._adams = {
            name: torch.optim.Adam(
                learner.network.parameters(),
                # A tensor, so that a captured CUDA graph follows the schedule.
                lr=torch.zeros((), device=hardware.device),
                betas=(schedule.beta1, schedule.beta2),
                weight_decay=schedule.weight_decay,
                fused=True,
                capturable=hardware.is_gpu,
            )
            for name, learner in lesson.learners.items()
        }

    def set_rate(self, rate: float) -> None:
        for name, adam in self._adams.items():
            adam.param_groups[0]["lr"].fill_(rate * self._learners[name].rate)

    def __call__(self, name: str, loss: Tensor) -> None:
        self._scaler.scale(loss * self._weight).backward()
        self._scaler.step(self._adams[name])
        self._scaler.update()
        self._adams[name].zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            f"{name}.{key}.{kind}": value
            for name, adam in self._adams.items()
            for key, parameter in self._learners[name].network.named_parameters()
            for kind, value in adam.state[parameter].items()
        }
        if self._scaler.is_enabled():
            tensors[_SCALER] = torch.tensor(self._scaler.get_scale())
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for name, adam in self._adams.items():
            for key, parameter in self._learners[name].network.named_parameters():
                state = adam.state[parameter]
                state["step"] = tensors[f"{name}.{key}.step"].to(parameter.device, copy=True)
                # The fused kernel walks memory, so the moments need their parameter's layout.
                for kind in ("exp_avg", "exp_avg_sq"):
                    state[kind] = torch.empty_like(parameter).copy_(tensors[f"{name}.{key}.{kind}"])
        if self._scaler.is_enabled() and _SCALER in tensors:
            self._scaler.load_state_dict(
                self._scaler.state_dict() | {"scale": float(tensors[_SCALER])}
            )
