"""Comparing a result with a real photo that was taken at another moment."""

import torch
import torch.nn.functional as F
from torch import Tensor

_DARKEST = 1.2
"""Images start at -1. The rest keeps a ratio of two black pixels from deciding a gain."""


def relit(images: Tensor, like: Tensor) -> Tensor:
    """Return `images` in the light of `like`: each channel gets a gain that slopes evenly.

    That covers exposure, white balance and a lamp to one side, and can explain no detail.
    """
    wanted, found = (F.avg_pool2d(each, 8) + _DARKEST for each in (like, images))
    margin = found.shape[3] // 8  # A turned head leaves the background there.
    logs = (wanted.clamp_min(0.1) / found).log().narrow(3, margin, found.shape[3] - 2 * margin)
    field = logs.mean((2, 3), keepdim=True)
    for axis, shape in ((2, (-1, 1)), (3, (1, -1))):
        ramp, cells = (_centred(each, axis).view(shape) for each in (images, logs))
        cells = 8 * cells
        slope = (logs * cells).mean((2, 3), keepdim=True) / cells.square().mean()
        field = field + slope * ramp
    return (images + _DARKEST) * field.exp() - _DARKEST


def _centred(values: Tensor, axis: int) -> Tensor:
    side = values.shape[axis]
    return torch.arange(side, dtype=values.dtype, device=values.device) - (side - 1) / 2


def structure_error(first: Tensor, second: Tensor, weights: Tensor) -> Tensor:
    """One minus SSIM's term for contrast and structure, in windows of 8 pixels.

    The images are grey, with a deviation near 1.
    """

    def windows(values: Tensor) -> Tensor:
        return F.avg_pool2d(F.avg_pool2d(values, 4), 2, 1)

    mean, other_mean = windows(first), windows(second)
    variances = windows(first * first + second * second) - mean**2 - other_mean**2
    differences = windows((first - second) ** 2) - (mean - other_mean) ** 2
    return (differences / (variances + 0.02) * windows(weights)).mean()


def roughness(field: Tensor) -> Tensor:
    """The total variation of (N, C, H, W) values."""
    return field.diff(dim=2).abs().mean() + field.diff(dim=3).abs().mean()
