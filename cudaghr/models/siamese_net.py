"""A small estimator's trunk that sees only local contrast, and so carries over to new people."""

import math
from itertools import pairwise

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
    return detail * local_mean(detail * detail).add_(_LEAST_DEVIATION**2).rsqrt_()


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


class SiameseNet(nn.Module):
    """One trunk reads the left half and the mirrored right half, so each eye teaches both.

    It returns the features of the N images, and then those of their mirror images. The `plain`
    trunk is a judge's: it sees half the resolution, and has no shortcuts.
    """

    outputs = _FEATURES

    def __init__(self, widths: Four, depths: Four, size: Size, plain: bool) -> None:
        super().__init__()
        self._half = size[1] // 2
        # Either stem gives a quarter of the size, and each later stage halves that.
        if plain:
            stem = nn.Sequential(nn.AvgPool2d(2), *_layer(1, widths[0], 2, 6))
        else:
            stem = _layer(1, widths[0], 4, 8)
        entries = [stem, *(_layer(*each, 2) for each in pairwise(widths))]
        for level, entry in enumerate(entries[1:]):
            # Across one column any stride gives the same result, but with a stride of 2 oneDNN
            # leaves part of the bf16 weight gradient unwritten. A 60x36 eye gets that narrow.
            if self._half // 4 <= 2**level:
                entry.get_submodule("0").stride = (2, 1)  # type: ignore[assignment]
        self.stages = nn.Sequential(
            *(_Stage(*each, not plain) for each in zip(entries, widths, depths, strict=True))
        )
        cells = math.prod(math.ceil(side // 4 / 8) for side in (size[0], self._half))
        self.dense = nn.Linear(cells * widths[-1], _FEATURES)
        self.joined = nn.Linear(2 * _FEATURES, _FEATURES)

    def halves(self, images: Tensor) -> Tensor:
        """Return the N left halves, and then the N mirrored right ones."""
        grey = local_contrast(images)
        # The cells start at the left, so at other widths a mirror image has others.
        mirror = local_contrast(images.flip(3)) if images.shape[3] % _CELL else grey.flip(3)
        return channels_last(torch.cat([grey[..., : self._half], mirror[..., : self._half]]))

    def forward(self, images: Tensor) -> Tensor:
        features = F.relu(self.dense(self.stages(self.halves(images)).flatten(1)))
        left, right = at_least_fp32(features).unflatten(0, (2, -1)).unbind()
        both = torch.cat([torch.cat([left, right], 1), torch.cat([right, left], 1)])
        with torch.autocast(images.device.type, enabled=False):
            return F.relu(self.joined(both))
