"""Instance norm for channels-last features, joined with what surrounds it.

PyTorch's own goes through channels-first memory, and takes as long as the convolutions do.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...runtime.compiling import fusable
from ..geometry import at_least_fp32
from ..layers import channels_last

EPSILON = 1e-5
LEAK = 0.01
LINEAR = 1.0
"""The slope of no activation."""
_LARGE_IMAGE = 2**15
"""Values. Below this, a call for each image costs more than it saves."""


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
    if torch.compiler.is_exporting():  # ONNX has an operator for it.
        scale, shift = (terms[(..., *[None] * len(space))] for terms in (scale, shift))
        outputs = F.instance_norm(_leaky(features, before), eps=EPSILON) * scale + shift
        return _leaky(outputs if residual is None else outputs + residual, after)
    is_eager_cpu = features.is_cpu and not torch.compiler.is_compiling()
    if is_eager_cpu and not torch.is_grad_enabled() and features[0].numel() >= _LARGE_IMAGE:
        return _image_by_image(_leaky(features, before), scale, shift, residual, after)
    added = None if residual is None else _rows(residual)
    rows = _InstanceNorm.apply(_rows(features), scale, shift, added, before, after)
    return rows.unflatten(1, space[:-1]).movedim(-1, 1)


class InstanceNorm(nn.Module):
    """With a learned scale and shift."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor, after: float, residual: Tensor | None = None) -> Tensor:
        return instance_norm(features, self.weight, self.bias, after=after, residual=residual)


def _image_by_image(
    features: Tensor, scale: Tensor, shift: Tensor, residual: Tensor | None, after: float
) -> Tensor:
    """On one image, PyTorch's batch norm is this norm, and as fast as a compiled kernel."""
    features = channels_last(features)  # The kernel assumes that both have one dense layout.
    outputs = torch.empty_like(features)
    for index, image in enumerate(features.split(1)):
        output = outputs[index : index + 1]
        terms = scale[index], shift[index]
        moments = {"save_mean": scale.new_empty(0), "save_invstd": scale.new_empty(0)}
        torch.ops.aten.native_batch_norm.out(
            image, *terms, None, None, True, 0, EPSILON, out=output, **moments
        )
        if residual is not None:
            output += residual[index]
        if after != LINEAR:
            F.leaky_relu_(output, after)
    return outputs


def _rows(features: Tensor) -> Tensor:
    """(N, rows, columns, C), which is how channels-last features lie in memory already."""
    return features.movedim(1, -1).flatten(1, -3).contiguous()


def _total(values: Tensor) -> Tensor:
    """Row by row, so that a kernel which walks a few channels at a time stays in the cache."""
    return values.sum(2, keepdim=True).sum(1, keepdim=True)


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
    first, positions = values[:, :1, :1], rows.shape[1] * rows.shape[2]
    values = values - first
    mean = _total(values) / positions
    variance = _total(values * values) / positions - mean * mean
    inverse = (variance.clamp_min(0) + EPSILON).rsqrt()
    gain = inverse * scale[:, None, None]
    outputs = values.mul_(gain).add_(shift[:, None, None] - mean * gain)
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
) -> tuple[Tensor, Tensor, Tensor]:
    inner = at_least_fp32(_leaky_gradient(gradient, outputs, after))
    centred = _leaky(at_least_fp32(rows), before) - mean
    to_shift = _total(inner)
    to_scale = _total(inner * centred) * inverse
    positions = rows.shape[1] * rows.shape[2]
    to_rows = centred.mul_(-to_scale * inverse / positions).add_(inner).sub_(to_shift / positions)
    to_rows = _leaky_gradient(
        to_rows.mul_(inverse * scale[:, None, None]).to(rows.dtype), rows, before
    )
    return to_rows, to_scale[:, 0, 0], to_shift[:, 0, 0]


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
        rows, outputs, scale, mean, inverse = (tensor.detach() for tensor in ctx.saved_tensors)
        before, after, has_residual = ctx.options
        gradient, to_added = gradients[0].contiguous(), None
        if has_residual:
            gradient = to_added = _leaky_gradient(gradient, outputs, after)
            after = LINEAR
        to_inputs = _backward(gradient, rows, outputs, scale, mean, inverse, before, after)
        return *to_inputs, to_added, None, None
