"""Batch norm that gives the same result on any number of processes."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed import _functional_collectives as collectives

from .geometry import at_least_fp32


def _summed(values: Tensor) -> Tensor:
    group: Any = dist.group.WORLD
    return collectives.wait_tensor(collectives.all_reduce(values.contiguous(), "sum", group))


class _SumOverProcesses(torch.autograd.Function):
    """Only the functional collectives can be compiled, and older ones have no gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return _summed(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _summed(gradients[0])


class WholeBatchNorm(nn.BatchNorm2d):
    """Batch norm over every process's share. PyTorch's SyncBatchNorm refuses CPUs."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and dist.is_initialized()):
            return super().forward(features)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        values = at_least_fp32(features).movedim(1, -1)
        sums = [
            terms.sum((0, 1, 2)) for terms in (torch.ones_like(values), values, values * values)
        ]
        count, total, squares = _SumOverProcesses.apply(torch.stack(sums))
        mean = total / count
        variance = (squares / count - mean * mean).clamp_min(0)
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        outputs = (values - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias
        return outputs.to(features.dtype).movedim(-1, 1)
