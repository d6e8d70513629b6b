"""Instance norm for channels-last features, joined with what surrounds it.

PyTorch's own goes through channels-first memory, and takes as long as the convolutions do.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fusion import fusable
from ..geometry import at_least_fp32

EPSILON = 1e-5
LEAK = 0.01
LINEAR = 1.0
"""The slope of no activation."""


def instance_norm(
    features: Tensor,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    *,
    before: float = LINEAR,
    after: float = LINEAR,
    residual: Tensor | None = None,
) -> Tensor:
    """leaky(norm(leaky(features, before)) * scale + shift + residual, after).

    `features` is (N, C, ...). `scale` and `shift` are (C,) or (N, C).
    """
    count, channels, *space = features.shape
    if scale is None or shift is None:
        scale = at_least_fp32(features.new_ones(channels))
        shift = torch.zeros_like(scale)
    scale, shift = (terms.expand(count, channels).contiguous() for terms in (scale, shift))
    added = None if residual is None else _rows(residual)
    rows = _InstanceNorm.apply(_rows(features), scale, shift, added, before, after)
    return rows.unflatten(1, space).movedim(-1, 1)


class InstanceNorm(nn.Module):
    """With a learned scale and shift."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor, after: float, residual: Tensor | None = None) -> Tensor:
        return instance_norm(features, self.weight, self.bias, after=after, residual=residual)


def _rows(features: Tensor) -> Tensor:
    """(N, positions, C), which is how channels-last features lie in memory already."""
    return features.movedim(1, -1).flatten(1, -2).contiguous()


def _leaky(values: Tensor, slope: float) -> Tensor:
    return values if slope == LINEAR else F.leaky_relu(values, slope)


def _leaky_gradient(gradient: Tensor, values: Tensor, slope: float) -> Tensor:
    if slope == LINEAR:
        return gradient
    return torch.ops.aten.leaky_relu_backward(gradient, values, slope, False)


@fusable
def _forward(
    rows: Tensor, scale: Tensor, shift: Tensor, added: Tensor | None, before: float, after: float
) -> tuple[Tensor, Tensor, Tensor]:
    values = _leaky(at_least_fp32(rows), before)
    # Moments about each channel's first value take one pass, and do not cancel as raw ones can.
    first = values[:, :1]
    values = values - first
    mean = values.mean(1, keepdim=True)
    variance = (values * values).mean(1, keepdim=True) - mean * mean
    inverse = (variance.clamp_min(0) + EPSILON).rsqrt()
    gain = inverse * scale[:, None]
    outputs = values.mul_(gain).add_(shift[:, None] - mean * gain)
    if added is not None:
        outputs += added
    return _leaky(outputs, after).to(rows.dtype), mean + first, inverse


@fusable
def _backward(
    gradient: Tensor,
    rows: Tensor,
    outputs: Tensor,
    scale: Tensor,
    mean: Tensor,
    inverse: Tensor,
    before: float,
    after: float,
    has_residual: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    passed = _leaky_gradient(gradient, outputs, after)
    inner = at_least_fp32(passed)
    centred = _leaky(at_least_fp32(rows), before) - mean
    to_shift = inner.sum(1, keepdim=True)
    to_scale = (inner * centred).sum(1, keepdim=True) * inverse
    positions = rows.shape[1]
    to_rows = centred.mul_(-to_scale * inverse / positions).add_(inner).sub_(to_shift / positions)
    to_rows = _leaky_gradient(to_rows.mul_(inverse * scale[:, None]).to(rows.dtype), rows, before)
    return to_rows, to_scale[:, 0], to_shift[:, 0], passed if has_residual else None


class _InstanceNorm(torch.autograd.Function):
    """Written out, the gradient takes half the passes of autograd's and stores no activation."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        scale: Tensor,
        shift: Tensor,
        added: Tensor | None,
        before: float,
        after: float,
    ) -> Tensor:
        # Detached, so that frozen and learning networks share one compiled variant.
        tensors = rows.detach(), scale.detach(), shift.detach()
        outputs, *moments = _forward(
            *tensors, None if added is None else added.detach(), before, after
        )
        ctx.save_for_backward(rows, outputs, scale, *moments)
        ctx.options = before, after, added is not None
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        saved = [tensor.detach() for tensor in ctx.saved_tensors]
        return *_backward(gradients[0].contiguous(), *saved, *ctx.options), None, None
