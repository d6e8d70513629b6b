"""FAZE's DenseNet encoder and decoder, which all three methods are built from."""

from collections.abc import Callable
from typing import cast

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import VirtualCamera

from ..config import NetworkConfig
from ..data.images import Size, working_size
from .geometry import at_least_fp32
from .kernels.norm import LEAK, instance_norm
from .layers import channels_last


class DenseNetConfig(NetworkConfig):
    stem: tuple[PositiveInt, PositiveInt] = (64, 128)
    growth: PositiveInt = 32
    block_layers: PositiveInt = 4
    blocks: PositiveInt = 4

    def bottleneck(self, crop: VirtualCamera) -> Size:
        """Return the rows and columns of the last block, for a crop that the blocks can halve."""
        shrinkage = self.downscale * 2 ** (self.blocks + 1)
        if crop.height % shrinkage or crop.width % shrinkage:
            raise GazeError(
                f"These networks need a crop whose sides are multiples of {shrinkage}, and not "
                f"{crop.width}x{crop.height}. Change --crop, or networks.blocks with --config."
            )
        return working_size(crop, shrinkage)


def _activated(features: Tensor) -> Tensor:
    return instance_norm(features, after=LEAK)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    return conv


def _doubling(inputs: int, outputs: int) -> nn.ConvTranspose2d:
    conv = nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    return conv


class DenseBlock(nn.ModuleList):
    def __init__(self, width: int, config: DenseNetConfig, activates: bool) -> None:
        """`activates` says that the block's output goes through the norm and the activation."""
        growth = config.growth
        super().__init__(_conv(width + n * growth, growth, 3) for n in range(config.block_layers))
        self.activates = activates

    def forward(self, features: Tensor) -> Tensor:
        # The norm has no parameters and is per channel, so each channel needs it only once.
        plain, ready, width = [features], [_activated(features)], features.shape[1]
        kernels = [cast(Tensor, conv.weight) for conv in self.children()]
        # Every layer reads the wide input. One convolution does that for all, with no copy of it.
        joined = channels_last(torch.cat([kernel[:, :width] for kernel in kernels]))
        shares = F.conv2d(ready[0], joined, padding=1).chunk(len(kernels), 1)
        plain.append(shares[0])
        for kernel, share in zip(kernels[1:], shares[1:], strict=True):
            ready.append(_activated(plain[-1]))
            plain.append(share + F.conv2d(torch.cat(ready[1:], 1), kernel[:, width:], padding=1))
        return torch.cat([*ready, _activated(plain[-1])] if self.activates else plain, 1)


def _blocks(first: int, config: DenseNetConfig) -> tuple[nn.ModuleList, list[int]]:
    """The blocks, and the width after each."""
    widths = [first + n * config.block_layers * config.growth for n in range(config.blocks + 1)]
    blocks = (DenseBlock(width, config, width != widths[-2]) for width in widths[:-1])
    return nn.ModuleList(blocks), widths[1:]


class DenseEncoder(nn.Module):
    def __init__(self, config: DenseNetConfig) -> None:
        super().__init__()
        self.stem = nn.ModuleList([_conv(3, config.stem[0], 3, 2), _conv(*config.stem, 3, 2)])
        self.blocks, (*widths, self.width) = _blocks(config.stem[1], config)
        self.downs = nn.ModuleList(_conv(width, width, 1) for width in widths)

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem[1](_activated(self.stem[0](images)))
        for block, down in zip(self.blocks, self.downs, strict=False):
            # Pooling commutes with a 1x1 convolution, and leaves it a quarter of the work.
            features = down(F.avg_pool2d(block(features), 2))
        return self.blocks[-1](features)


class PooledEncoder(nn.Module):
    """An image as one short code."""

    def __init__(
        self,
        config: DenseNetConfig,
        outputs: int,
        linear: Callable[[int, int], nn.Linear] = nn.Linear,
    ) -> None:
        super().__init__()
        self.trunk = DenseEncoder(config)
        self.head = linear(self.trunk.width, outputs)

    def forward(self, images: Tensor) -> Tensor:
        features = at_least_fp32(self.trunk(images).movedim(1, -1)).mean((1, 2))
        with torch.autocast(images.device.type, enabled=False):
            return self.head(features)


class DenseDecoder(nn.Module):
    """From codes that are flattened feature maps. Nothing limits its output."""

    def __init__(self, config: DenseNetConfig, maps: int, size: Size) -> None:
        super().__init__()
        self._shape = (maps, *size)
        self.blocks, (*widths, last) = _blocks(maps, config)
        for weight in self.blocks.parameters():  # The authors' are transposed, and start so.
            nn.init.kaiming_normal_(weight, mode="fan_out")
        self.ups = nn.ModuleList(_doubling(width, width) for width in widths)
        narrow, wide = config.stem
        self.tail = nn.ModuleList(
            [_doubling(last, wide), _doubling(wide, narrow), _conv(narrow, 3, 3)]
        )

    def forward(self, codes: Tensor) -> Tensor:
        features = codes.unflatten(1, self._shape).contiguous(memory_format=torch.channels_last)
        if torch.is_autocast_enabled(codes.device.type):  # Or the first block would join in fp32.
            features = features.to(torch.get_autocast_dtype(codes.device.type))
        for block, up in zip(self.blocks, self.ups, strict=False):
            features = up(block(features))
        first, second, colour = self.tail
        features = _activated(first(self.blocks[-1](features)))
        return at_least_fp32(colour(_activated(second(features))))
