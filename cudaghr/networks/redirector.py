"""CUDA-GHR's encoders and generator (Figure 2)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..config import Networks
from ..images import resized
from .densenet import PooledEncoder
from .discriminators import GazeEncoder
from .generator import Generator


class Redirector(nn.Module):
    def __init__(self, config: Networks) -> None:
        super().__init__()
        self.downscale = config.downscale
        self.appearance = PooledEncoder(config, config.appearance)
        self.gaze = GazeEncoder(config.gaze_code)
        self.generator = Generator(config)

    def codes(self, appearance: Tensor, gaze: Tensor) -> Tensor:
        return torch.cat([appearance, self.gaze(gaze)], 1)

    def forward(self, images: Tensor, wanted: Tensor, own: Callable[[], Tensor]) -> Tensor:
        """Each image with each of its (N, K, 4) `wanted` angles, as N * K images."""
        labels = with_own(wanted, own).flatten(0, 1)
        appearance = self.appearance(resized(images, self.downscale)).repeat_interleave(
            wanted.shape[1], 0
        )
        return self.generator(self.codes(appearance, labels[:, :2]), labels[:, 2:])


def with_own(wanted: Tensor, own: Callable[[], Tensor]) -> Tensor:
    """NaN stands for the image's own angle. Those (N, 4) are asked for only if there is one."""
    kept = wanted.isnan()
    is_needed = torch.compiler.is_exporting() or kept.any()
    return torch.where(kept, own()[:, None], wanted) if is_needed else wanted
