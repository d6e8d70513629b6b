"""Small estimator trunks that carry over to new people, because they see only local contrast."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import Four
from ..data.images import Size, luma
from ..nn.batch_norm import WholeBatchNorm
from ..nn.geometry import at_least_fp32
from ..nn.layers import channels_last

_CELL, _LEAST_DEVIATION = 8, 0.03
"""Pixels, and a deviation, below which contrast is taken for noise."""
_FEATURES = 128


def local_contrast(images: Tensor) -> Tensor:
    """Return grey images with a mean of 0 and a deviation of 1 within each three cells square."""

    def local_mean(values: Tensor) -> Tensor:
        cells = F.avg_pool2d(values, _CELL, ceil_mode=True)
        smooth = F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)
        return F.interpolate(smooth, values.shape[2:], mode="bilinear")

    grey = luma(images)
    detail = grey - local_mean(grey)
    return detail * (local_mean(detail * detail) + _LEAST_DEVIATION**2).rsqrt()


def _layer(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, WholeBatchNorm(outputs))


class _Stage(nn.Module):
    def __init__(self, entry: nn.Module, width: int, depth: int, shortcuts: bool) -> None:
        super().__init__()
        self.entry, self._shortcuts = entry, shortcuts
        self.layers = nn.ModuleList(_layer(width, width) for _ in range(depth))

    def forward(self, features: Tensor) -> Tensor:
        features = self.entry(features).relu_()
        for layer in self.layers:
            features = (features + layer(features) if self._shortcuts else layer(features)).relu_()
        return features


def _stages(stem: nn.Module, widths: Four, depths: Four, shortcuts: bool) -> nn.Sequential:
    """The stem gives a quarter of the size, and each later stage halves that."""
    entries = [stem, *(_layer(widths[at], widths[at + 1], 2) for at in range(3))]
    return nn.Sequential(
        *(_Stage(*each, shortcuts) for each in zip(entries, widths, depths, strict=True))
    )


def _cells(rows: int, columns: int) -> int:
    return math.ceil(rows // 4 / 8) * math.ceil(columns // 4 / 8)


class SiameseNet(nn.Module):
    """One ResNet reads the left half and the mirrored right half, so each eye teaches both.

    It returns the features of the N images, and then those of their mirror images.
    """

    outputs, reads_mirror = _FEATURES, True

    def __init__(self, widths: Four, depths: Four, size: Size) -> None:
        super().__init__()
        self._half = size[1] // 2
        self.stages = _stages(_layer(1, widths[0], 4, 8), widths, depths, shortcuts=True)
        self.dense = nn.Linear(_cells(size[0], self._half) * widths[-1], _FEATURES)
        self.joined = nn.Linear(2 * _FEATURES, _FEATURES)

    def forward(self, images: Tensor) -> Tensor:
        grey = local_contrast(images)
        halves = torch.cat([grey[..., : self._half], grey[..., -self._half :].flip(3)])
        features = F.relu(self.dense(self.stages(channels_last(halves)).flatten(1)))
        left, right = at_least_fp32(features).unflatten(0, (2, -1)).unbind()
        both = torch.cat([torch.cat([left, right], 1), torch.cat([right, left], 1)])
        with torch.autocast(images.device.type, enabled=False):
            return F.relu(self.joined(both))


class MirroredNet(nn.Module):
    """A judge's trunk, which has no shortcuts and reads the whole image.

    Once trained, it also returns the features of the mirror images, as `SiameseNet` does.
    """

    outputs = _FEATURES

    def __init__(self, widths: Four, depths: Four, size: Size) -> None:
        super().__init__()
        first = math.ceil(widths[0] / 2)
        stem = nn.Sequential(_layer(1, first, 2, 4), nn.ReLU(), _layer(first, widths[0], 2, 4))
        self.stages = _stages(stem, widths, depths, shortcuts=False)
        self.dense = nn.Linear(_cells(*size) * widths[-1], _FEATURES)

    @property
    def reads_mirror(self) -> bool:
        return not self.training

    def forward(self, images: Tensor) -> Tensor:
        grey = local_contrast(images)
        if self.reads_mirror:
            grey = torch.cat([grey, grey.flip(3)])
        return at_least_fp32(F.relu(self.dense(self.stages(channels_last(grey)).flatten(1))))
