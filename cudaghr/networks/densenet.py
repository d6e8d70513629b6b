"""FAZE's DenseNet encoder, which CUDA-GHR uses for appearance."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .norm import LEAK, instance_norm


def _activated(features: Tensor) -> Tensor:
    return instance_norm(features, after=LEAK)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    return conv


class DenseEncoder(nn.Module):
    def __init__(self, stem: tuple[int, int], growth: int, layers: int, blocks: int = 4) -> None:
        super().__init__()
        self.stem = nn.ModuleList([_conv(3, stem[0], 3, 2), _conv(*stem, 3, 2)])
        widths = [stem[1] + block * layers * growth for block in range(blocks + 1)]
        self.blocks = nn.ModuleList(
            nn.ModuleList(_conv(width + layer * growth, growth, 3) for layer in range(layers))
            for width in widths[:-1]
        )
        self.downs = nn.ModuleList(_conv(width, width, 1) for width in widths[1:-1])
        self.width = widths[-1]

    def forward(self, images: Tensor) -> Tensor:
        fresh = self.stem[1](_activated(self.stem[0](images)))
        for index, block in enumerate(self.blocks):
            # The norm has no parameters and is per channel, so each channel needs it only once.
            plain, ready = [fresh], []
            for conv in block.children():
                ready.append(_activated(plain[-1]))
                plain.append(conv(torch.cat(ready, 1)))
            if index < len(self.downs):
                # Pooling commutes with a 1x1 convolution, and leaves it a quarter of the work.
                pooled = F.avg_pool2d(torch.cat([*ready, _activated(plain[-1])], 1), 2)
                fresh = self.downs[index](pooled)
        return torch.cat(plain, 1)
