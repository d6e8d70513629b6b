"""The frozen networks of the perceptual loss (equation 6)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.compiling import fusable
from .geometry import at_least_fp32
from .layers import channels_last
from .pretrained import imagenet_resnet, imagenet_weights

VGG16_WIDTHS, VGG16_DEPTHS = (64, 128, 256, 512), (2, 2, 3, 3)
_RANDOM_WIDTHS = (3, 16, 32, 32, 64)


@fusable
def _squared_error(first: Tensor, second: Tensor) -> Tensor:
    return F.mse_loss(at_least_fp32(first), at_least_fp32(second))


def squared_error(first: Tensor, second: Tensor) -> Tensor:
    return _squared_error(first.movedim(1, -1).flatten(), second.movedim(1, -1).flatten())


class Perceptual(nn.Module):
    """Compares two batches at the end of each stage."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, stages: list[nn.Sequential]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self.requires_grad_(False)

    def forward(self, drawn: Tensor, real: Tensor) -> Tensor:
        # The authors feed 0..2 where ImageNet had 0..1, and the loss's weight assumes it.
        drawn, real = ((images + 1 - self.mean) / self.deviation for images in (drawn, real))
        errors = []
        for stage in self.stages:
            drawn, real = stage(drawn), stage(real)
            errors.append(squared_error(drawn, real))
        return torch.stack(errors).sum()


def vgg16() -> Perceptual:
    """VGG-16 to relu1_2, relu2_2, relu3_3 and relu4_3, with ImageNet weights."""
    stages = vgg_stages(VGG16_WIDTHS, VGG16_DEPTHS)
    layers = nn.Sequential(*(layer for stage in stages for layer in stage))
    weights = imagenet_weights("vgg16", r"features\.(1?\d|21)\.")
    layers.load_state_dict({key.removeprefix("features."): w for key, w in weights.items()})
    return Perceptual(stages)


def vgg_stages(widths: Sequence[int], depths: Sequence[int]) -> list[nn.Sequential]:
    """Joined, their layers have torchvision's numbers."""
    stages, inputs = [], 3
    for index, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        stages.append(nn.Sequential(*[nn.MaxPool2d(2)] * bool(index)))
        for _ in range(depth):
            conv, inputs = nn.Conv2d(inputs, width, 3, padding=1), width
            nn.init.kaiming_normal_(conv.weight)
            conv.get_parameter("bias").data.zero_()
            stages[-1] += nn.Sequential(conv, nn.ReLU(inplace=True))
    return stages


def random_features() -> Perceptual:
    """Four seeded stride-2 convolutions: a perceptual loss with nothing to download."""
    rng, stages = np.random.RandomState(0), []  # The one generator whose stream never changes.
    for inputs, outputs in pairwise(_RANDOM_WIDTHS):
        conv = nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False)
        values = rng.normal(0, (2 / (9 * inputs)) ** 0.5, conv.weight.shape)
        conv.weight.data.copy_(torch.from_numpy(values))
        stages.append(nn.Sequential(conv, nn.ReLU(inplace=True)))
    return Perceptual(stages)


class ResNetDistance(nn.Module):
    """Compares images by ImageNet ResNet-18's features, as far as `layer3`.

    It costs a tenth of VGG-16, and is not the network that LPIPS or identity is measured with.
    """

    def __init__(self) -> None:
        super().__init__()
        net = imagenet_resnet("resnet18")
        stem, first = nn.Sequential(net.conv1, net.bn1, net.relu), [net.maxpool, net.layer1]
        self.stages = nn.ModuleList([stem, nn.Sequential(*first), net.layer2, net.layer3])

    def forward(self, drawn: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distance place by place, and that between the features' means.

        Where a detail's place is in doubt, the first rewards a blur and the second does not.
        The images have a mean near 0 and a deviation near 1.
        """
        drawn, real, placed, pooled = channels_last(drawn), channels_last(real), [], []
        for stage in self.stages:
            drawn, real = stage(drawn), stage(real)
            a, b = drawn.movedim(1, -1), real.movedim(1, -1)
            dot, first, second = (at_least_fp32(each.sum(-1)) for each in (a * b, a * a, b * b))
            placed.append(1 - (dot * (first * second + 1e-6).rsqrt()).mean())
            if len(placed) > 1:  # The stem's features are large, and say little of texture.
                mean, real_mean = (at_least_fp32(each.mean((1, 2))) for each in (a, b))
                pooled.append(((mean - real_mean).abs().sum(1) / real_mean.sum(1)).mean())
        return torch.stack(placed).mean(), torch.stack(pooled).mean()
