"""A U-Net that is told a change of angles, and whose output is exactly zero when that is."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.images import Size
from .geometry import at_least_fp32

_CODE = 64
_ANGLE_GAIN, _CHANGE_GAIN = 3, 8
"""Per radian. They bring the usual angles, and the usual changes of gaze, near to 1."""


class ModulatedBlock(nn.Module):
    """A residual convolution whose input is scaled and shifted by a code (FiLM)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv, self.modulation = nn.Conv2d(width, width, 3, 1, 1), nn.Linear(_CODE, 2 * width)
        self.modulation.weight.data *= 0.3

    def forward(self, features: Tensor, code: Tensor) -> Tensor:
        scale, shift = self.modulation(code)[..., None, None].chunk(2, 1)
        return self.conv(torch.addcmul(shift, features, 1 + scale).relu_()).add_(features)


class GatedUNet(nn.Module):
    """It reads patches of `patch` pixels a side, and gives `outputs` values for each patch.

    There is no normalization, so one image never affects another.
    """

    def __init__(
        self, inputs: int, outputs: int, patch: int, widths: Sequence[int], depth: int, size: Size
    ) -> None:
        super().__init__()
        top, steps = widths[0], list(pairwise(widths))
        self.stem = nn.Conv2d(inputs, top, patch, patch)
        # Normalization puts each part of the face in nearly the same place every time.
        self.position = nn.Parameter(torch.zeros(1, top, size[0] // patch, size[1] // patch))
        self.code = nn.Sequential(
            nn.Linear(12, _CODE), nn.SiLU(), nn.Linear(_CODE, _CODE), nn.SiLU()
        )
        self.encoder, self.decoder = (
            nn.ModuleList(ModulatedBlock(width) for width in widths for _ in range(depth))
            for _ in range(2)
        )
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in steps)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.context = nn.Linear(widths[-1], widths[-1])
        self.last, self.gate = nn.Conv2d(top, top, 3, 1, 1), nn.Linear(8, top, bias=False)
        self.output = nn.Linear(top, outputs, bias=False)
        nn.init.zeros_(self.output.weight)
        self._depth = depth

    def forward(self, images: Tensor, start: Tensor, end: Tensor, change: Tensor) -> Tensor:
        """The angles are (N, 4). The output is zero where `change` is, and is never in half."""
        code = self.code(_ANGLE_GAIN * torch.cat([start, end, end - start], 1))
        features, skips = self.stem(images), []
        features += self.position.to(features.dtype)
        for level in range(len(self.down) + 1):
            if level:
                skips.append(features)
                features = self.down[level - 1](features)
            features = self._blocks(self.encoder, level, features, code)
        features += self.context(F.relu(features).mean((2, 3)))[..., None, None]
        for level in reversed(range(len(self.down) + 1)):
            if level < len(self.up):
                features = F.interpolate(self.up[level](features), scale_factor=2).add_(skips.pop())
            features = self._blocks(self.decoder, level, features, code)
        features = at_least_fp32(self.last(F.relu(features)).relu_())
        with torch.autocast(images.device.type, enabled=False):  # bf16 steps by 1/8 pixel at 16.
            gate = self.gate(_CHANGE_GAIN * torch.cat([change, change.abs()], 1)).tanh()
            weights = gate[:, None] * self.output.weight
            return (weights @ features.flatten(2)).unflatten(2, features.shape[2:])

    def _blocks(self, blocks: nn.ModuleList, level: int, features: Tensor, code: Tensor) -> Tensor:
        for at in range(self._depth):
            features = blocks[level * self._depth + at](features, code)
        return features
