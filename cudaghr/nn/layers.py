"""Unusual layers, and preparing a network that no longer learns."""

import copy
from abc import ABC, abstractmethod
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Precomputes(nn.Module, ABC):
    @abstractmethod
    def precompute(self, dtype: torch.dtype) -> None:
        """Keep what depends on the weights alone. A parent's turn comes before its children's."""


class UpsampledConv(Precomputes):
    """Nearest upsampling by 2 and then a "same" convolution, as one transposed convolution.

    Neighbouring taps read the same input value, so their weights are added beforehand. That is
    8/27 of the work for a 3x3x3 kernel, and 25/64 for a 4x4 one.
    """

    def __init__(self, conv: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        self.weight, self.bias = conv.weight, conv.bias
        self.fixed_kernel: Tensor | None = None

    def precompute(self, dtype: torch.dtype) -> None:
        self.fixed_kernel = self.kernel().to(dtype)

    def kernel(self) -> Tensor:
        axes = range(2, self.weight.ndim)
        kernel = self.weight.transpose(0, 1).flip(list(axes))
        for axis in axes:
            edge = torch.zeros_like(kernel.narrow(axis, 0, 1))
            kernel = torch.cat([kernel, edge], axis) + torch.cat([edge, kernel], axis)
        return channels_last(kernel)

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.kernel() if self.fixed_kernel is None else self.fixed_kernel
        convolve = F.conv_transpose3d if kernel.ndim == 5 else F.conv_transpose2d
        size = self.weight.shape[-1]
        return convolve(features, kernel, self.bias, 2, size // 2, 1 - size % 2)


def kaiming_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def channels_last(tensor: Tensor) -> Tensor:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.ndim)
    return tensor.contiguous(memory_format=layout) if layout else tensor


def placed[Network: nn.Module](network: Network, device: torch.device) -> Network:
    for parameter in network.to(device).parameters():
        parameter.data = channels_last(parameter.data)
    return network


def frozen[Network: nn.Module](
    network: Network, device: torch.device, dtype: torch.dtype
) -> Network:
    """A copy that does once whatever depends on the weights alone. It runs under autocast."""
    network = copy.deepcopy(network).eval()
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (conv, norm) in enumerate(pairwise(list(layers))):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layers[index], layers[index + 1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    for module in placed(network.requires_grad_(False), device).modules():
        if isinstance(module, Precomputes):
            module.precompute(dtype)
        elif isinstance(module, nn.Conv2d | nn.Conv3d | nn.ConvTranspose2d):
            module.to(dtype)
    return network
