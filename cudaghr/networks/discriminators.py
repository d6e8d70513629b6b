"""The image discriminator (Table 7) and the small perceptrons (Tables 4 and 5)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import Networks
from ..geometry import at_least_fp32
from .batch_norm import WholeBatchNorm
from .norm import instance_norm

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


class Perceptron(nn.Module):
    """Three leaky layers as wide as the input, then a linear one. Always in full precision."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(inputs, inputs) for _ in range(3))
        self.last = nn.Linear(inputs, outputs)

    def forward(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            for layer in self.hidden:
                values = F.leaky_relu(layer(values))
            return self.last(values)


class GazeEncoder(Perceptron):
    """Starts linear over +-86 degrees. PyTorch's default start nearly always loses an axis."""

    OFFSET, DEVIATION = 1.5, 2.0

    def __init__(self, outputs: int) -> None:
        super().__init__(2, outputs)
        with torch.no_grad():
            for index, layer in enumerate(self.hidden):
                nn.init.eye_(layer.get_parameter("weight"))
                layer.get_parameter("bias").fill_(0 if index else self.OFFSET)
            nn.init.orthogonal_(self.last.weight, gain=self.DEVIATION * outputs**0.5)
            self.last.bias.copy_(-self.OFFSET * self.last.weight.sum(1))


class Critics(nn.Module):
    def __init__(self, config: Networks) -> None:
        super().__init__()
        self.source = PatchDiscriminator(config.discriminator_width)
        self.target = PatchDiscriminator(config.discriminator_width)
        self.latent = Perceptron(config.appearance + config.gaze_code, 1)
