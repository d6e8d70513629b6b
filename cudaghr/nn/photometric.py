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
    ratios = (F.avg_pool2d(like, 8) + _DARKEST).clamp_min(0.1) / (
        F.avg_pool2d(images, 8) + _DARKEST
    )
    logs = ratios.log()
    field = logs.mean((2, 3), keepdim=True)
    for shape, side in (((-1, 1), images.shape[2]), ((1, -1), images.shape[3])):
        ramp = torch.arange(side, dtype=images.dtype, device=images.device)
        ramp = (ramp - (side - 1) / 2).view(shape)
        cells = ramp.flatten().view(-1, 8).mean(1).view(shape)
        slope = (logs * cells).mean((2, 3), keepdim=True) / cells.square().mean()
        field = field + slope * ramp
    return (images + _DARKEST) * field.exp() - _DARKEST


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
