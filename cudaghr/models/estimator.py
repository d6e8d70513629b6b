"""Networks that read gaze pitch, gaze yaw, head pitch and head yaw from an image."""

import math
import re
from functools import partial
from itertools import chain, pairwise
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import STRIP, VirtualCamera

from ..config import Config, Four
from ..data.images import Size, resized, working_size
from ..nn.batch_norm import WholeBatchNorm
from ..nn.geometry import at_least_fp32, with_yaws_negated
from ..nn.kernels.norm import InstanceNorm
from ..nn.layers import kaiming_linear
from ..nn.perceptual import VGG16_DEPTHS, vgg_stages
from ..nn.pretrained import imagenet_weights
from .siamese_net import SiameseNet

_RELU = 0.0


class EstimatorNetworkConfig(Config):
    """A network that reads gaze and head pose from a strip."""

    architecture: Literal["bottleneck", "residual", "plain", "vgg", "siamese", "siamese-plain"] = (
        "bottleneck"
    )
    """ResNet-50's blocks or ResNet-18's, a batch-norm stack for a judge, VGG's, or a small network
    that sees only local contrast, with shortcuts or without."""
    widths: Four = (64, 128, 256, 512)
    depths: Four = (3, 4, 6, 3)
    downscale: Literal[1, 2] = 1


VGG16 = EstimatorNetworkConfig(architecture="vgg", depths=VGG16_DEPTHS)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            convs = [
                _conv(inputs, width, 1),
                _conv(width, width, 3, stride),
                _conv(width, 4 * width, 1),
            ]
        else:
            convs = [_conv(inputs, width, 3, stride), _conv(width, width, 3)]
        self.convs = nn.ModuleList(convs)
        self.norms = nn.ModuleList(InstanceNorm(conv.out_channels) for conv in convs)
        self.shortcut = nn.Sequential()
        if stride > 1 or inputs != self.outputs:
            # The authors left these as batch norms, and their released weights depend on it.
            self.shortcut += nn.Sequential(
                _conv(inputs, self.outputs, 1, stride), WholeBatchNorm(self.outputs)
            )

    def forward(self, inputs: Tensor) -> Tensor:
        features = inputs
        *layers, (last_conv, last_norm) = zip(self.convs, self.norms, strict=True)
        for conv, norm in layers:
            features = norm(conv(features), _RELU)
        return last_norm(last_conv(features), _RELU, self.shortcut(inputs))


class ResNet(nn.Module):
    """The task network's trunk (Table 6). With the default configuration, ResNet-50."""

    def __init__(self, config: EstimatorNetworkConfig) -> None:
        super().__init__()
        self._bottleneck = config.architecture == "bottleneck"
        width = config.widths[0]
        self.stem = _conv(3, width, 7 if self._bottleneck else 3, 2)
        self.stem_norm = InstanceNorm(width)
        self.stages = nn.Sequential()
        for index, (inner, depth) in enumerate(zip(config.widths, config.depths, strict=True)):
            stage = nn.Sequential()
            for place in range(depth):
                stride = 2 if index and not place else 1
                block = ResidualBlock(width, inner, stride, self._bottleneck)
                stage.append(block)
                width = block.outputs
            self.stages.append(stage)
        self.outputs = width

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem_norm(self.stem(images), _RELU)
        features = self.stages(F.max_pool2d(features, 3, 1, 1) if self._bottleneck else features)
        # With channels last in the view too, the gradient comes back channels-last.
        return at_least_fp32(features.movedim(1, -1)).mean((1, 2))


class PlainNet(nn.Module):
    """A judge's trunk: no shortcuts, batch norm, and a dense layer where ResNet takes the mean."""

    def __init__(self, config: EstimatorNetworkConfig, size: Size) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for (inputs, width), depth in zip(
            pairwise([3, *config.widths]), config.depths, strict=True
        ):
            for conv in [_conv(inputs, width, 3, 2)] + [
                _conv(width, width, 3) for _ in range(depth - (inputs == 3))
            ]:
                self.layers += nn.Sequential(conv, WholeBatchNorm(width), nn.ReLU())
        rows, columns = (math.ceil(side / 16) for side in size)
        self.outputs = 2 * config.widths[-1]
        self.dense = nn.Linear(rows * columns * config.widths[-1], self.outputs)

    def forward(self, images: Tensor) -> Tensor:
        return at_least_fp32(F.relu(self.dense(self.layers(images).flatten(1))))


class VggNet(nn.Module):
    """The trunk of ST-ED's loss network. Its fifth stage is like its fourth."""

    def __init__(self, config: EstimatorNetworkConfig) -> None:
        super().__init__()
        stages = vgg_stages(
            [*config.widths, config.widths[-1]], [*config.depths, config.depths[-1]]
        )
        self.features = nn.Sequential(*chain(*stages), nn.MaxPool2d(2))
        self.outputs = 64
        self.dense = nn.ModuleList(kaiming_linear(inputs, 64) for inputs in (config.widths[-1], 64))

    def tapped(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Its output, and the first five activations."""
        taps: list[Tensor] = []
        features = images
        for layer in self.features:
            features = layer(features)
            if isinstance(layer, nn.ReLU) and len(taps) < 5:
                taps.append(features)
        features = at_least_fp32(features).mean((2, 3))
        with torch.autocast(images.device.type, enabled=False):
            for layer in self.dense:
                features = F.leaky_relu(layer(features), 0.2)
        return features, taps

    def forward(self, images: Tensor) -> Tensor:
        return self.tapped(images)[0]


class Estimator(nn.Module):
    def __init__(self, config: EstimatorNetworkConfig, crop: VirtualCamera = STRIP) -> None:
        super().__init__()
        self.size = working_size(crop, config.downscale)
        if config.architecture == "vgg" and min(self.size) < 32:
            raise GazeError("A vgg halves its input five times, so it needs sides of 32 or more.")
        self._is_siamese = self.gains_from_half = config.architecture.startswith("siamese")
        trunks: dict[str, Any] = {"plain": partial(PlainNet, size=self.size), "vgg": VggNet}
        if self._is_siamese:
            if min(self.size) < 8:
                raise GazeError("A siamese network needs sides of 8 or more.")
            plain = config.architecture == "siamese-plain"
            self.trunk: Any = SiameseNet(config.widths, config.depths, self.size, plain)
        else:
            self.trunk = trunks.get(config.architecture, ResNet)(config)
        self.head = (kaiming_linear if config.architecture == "vgg" else nn.Linear)(
            self.trunk.outputs, 4
        )

    def forward(self, images: Tensor) -> Tensor:
        return self._reading(self.trunk(resized(images, self.size)))

    def with_features(self, images: Tensor) -> Tensor:
        """Return rows of the four angles, followed by the `feature_count` that they come from."""
        features = self.trunk(resized(images, self.size))
        parts = features.unflatten(0, (2, -1)).unbind() if self._is_siamese else [features]
        return torch.cat([self._reading(features), *parts], 1)

    @property
    def feature_count(self) -> int:
        return self.trunk.outputs * (1 + self._is_siamese)

    def _reading(self, features: Tensor) -> Tensor:
        angles = self._angles(features)
        if not self._is_siamese:
            return angles
        plain, mirrored = angles.unflatten(0, (2, -1)).unbind()
        return (plain + with_yaws_negated(mirrored)) / 2

    def tapped(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A vgg's angles, and its early features."""
        features, taps = self.trunk.tapped(resized(images, self.size))
        return self._angles(features), taps

    def _angles(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # bf16 steps by 0.1 degree at 20.
            return self.head(features)


def from_torchvision_resnet(key: str) -> str:
    """A torchvision ResNet key as `Estimator` has it."""
    key = re.sub(r"^layer(\d)", lambda match: f"trunk.stages.{int(match[1]) - 1}", key)
    key = re.sub(r"\.conv(\d)", lambda match: f".convs.{int(match[1]) - 1}", key)
    key = re.sub(r"\.bn(\d)", lambda match: f".norms.{int(match[1]) - 1}", key)
    for old, new in (("conv1.", "trunk.stem."), ("bn1.", "trunk.stem_norm."), ("fc.", "head.")):
        key = key.replace(old, new)
    return key.replace("downsample", "shortcut")


def imagenet_start(architecture: str) -> dict[str, Tensor]:
    if architecture == "vgg":
        return {f"trunk.{key}": w for key, w in imagenet_weights("vgg16", "features").items()}
    # The convolutions and shortcuts. The instance norms and the last layer start fresh.
    weights = imagenet_weights("resnet50", r".*(conv|downsample)")
    return {from_torchvision_resnet(key): tensor for key, tensor in weights.items()}
