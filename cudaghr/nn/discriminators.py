"""A discriminator of image patches, and its loss."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from .batch_norm import WholeBatchNorm
from .geometry import at_least_fp32
from .kernels.norm import instance_norm

REAL, GENERATED = 0, 1


def cross_entropy(logits: Tensor, label: int) -> Tensor:
    return F.softplus(at_least_fp32(-logits if label else logits)).mean()


class PatchDiscriminator(nn.Module):
    def __init__(self, width: int, batch_norm: bool = False) -> None:
        """ST-ED's has batch norm where CUDA-GHR's has instance norm."""
        super().__init__()
        self.norms = nn.ModuleList(WholeBatchNorm(n * width) for n in (2, 4, 8) if batch_norm)
        widths = pairwise([3, width, 2 * width, 4 * width, 8 * width, 1])
        self.convs = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 4, 2 if index < 3 else 1, 1, bias=index in (0, 4))
            for index, (inputs, outputs) in enumerate(widths)
        )

    def forward(self, images: Tensor) -> Tensor:
        first, *middle, last = self.convs
        features = F.leaky_relu(first(images), 0.2)
        for index, conv in enumerate(middle):
            if self.norms:
                features = F.leaky_relu(self.norms[index](conv(features)), 0.2)
            else:
                features = instance_norm(conv(features), after=0.2)
        return last(features)
