"""Random changes to training images, which keep or mirror their labels."""

import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .images import luma

_BENDS, _LAMPS = (3, 9), (2, 6)
"""The rows and columns of the points between which bending and light vary smoothly."""


def augmented(images: Tensor, labels: Tensor, dice: Tensor, grain: Tensor) -> tuple[Tensor, Tensor]:
    """Mirroring, blur, colour and noise. `dice` is (N, 7) in 0..1, and `grain` one normal image."""
    mirror, blur, noise, brightness = dice[:, :4, None, None, None].unbind(1)
    mirrored = mirror < 0.5
    images = torch.where(mirrored, images.flip(3), images)
    pitches, yaws = labels[:, 0::2], labels[:, 1::2]
    labels = torch.stack([pitches, torch.where(mirrored[:, 0, 0], -yaws, yaws)], 2).flatten(1)
    blurred = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images.lerp(blurred, (2 * blur - 1).clamp_min(0))
    channels = images.shape[1]
    images = images * (0.8 + 0.4 * dice[:, 4 : 4 + channels, None, None]) + 0.2 * (brightness - 0.5)
    return images + 0.06 * noise * grain.permute(2, 0, 1)[:channels], labels


JITTER_DICE = 4 + 2 * math.prod(_BENDS) + 1 + math.prod(_LAMPS)


def jittered(images: Tensor, dice: Tensor) -> Tensor:
    """Return grey images with another place, size, shape and light. `dice` is (N, JITTER_DICE).

    The bending stands in for other faces, so that an estimator cannot learn its few by heart.
    """
    size = images.shape[2:]
    sizes = [2, 2, 2 * math.prod(_BENDS), 1, math.prod(_LAMPS)]
    shift, zoom, bends, gamma, lamps = (2 * dice - 1)[:, :, None, None].split(sizes, 1)
    lines = (torch.linspace(-1, 1, count, device=images.device) for count in _BENDS[::-1])
    places = torch.stack(torch.meshgrid(*lines, indexing="xy"))
    offsets = 3 * shift + 2.5 * bends.view(-1, 2, *_BENDS)  # Pixels, at a height of 64.
    across, down = (offsets * size[0] / 32).unbind(1)
    places = places * (1 + 0.07 * zoom) + torch.stack([across / size[1], down / size[0]], 1)
    grid = F.interpolate(places, size, mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    grey = F.grid_sample(luma(images), grid, padding_mode="border", align_corners=True)
    light = F.interpolate(lamps.view(-1, 1, *_LAMPS), size, mode="bilinear", align_corners=True)
    logs = ((grey + 1) / 2).clamp_min(1 / 255).log()
    return 2 * (logs * (gamma / 2).exp() + 0.35 * light).exp() - 1


def varied_pairs(
    pixels: np.ndarray, labels: np.ndarray, dice: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mirror, shift and tone both strips of each pair alike. `dice` is (N, 4) in 0..1.

    `pixels` is (2, N, H, W, 3), and `labels` is (2, M, 4) for the first M pairs.
    """
    varied, size, is_mirrored = np.empty_like(pixels), pixels.shape[3:1:-1], dice[:, 0] < 0.5
    for at, (_, across, down, gamma) in enumerate(2 * dice - 1):
        sign, first = (-1, size[0] - 1) if is_mirrored[at] else (1, 0)
        # Whole pixels, so that nothing is blurred.
        move = np.array([[sign, 0, first + 3 * across], [0, 1, 3 * down]]).round()
        tones = (255 * np.linspace(0, 1, 256) ** np.exp(0.3 * gamma)).round().astype(np.uint8)
        for strip, result in zip(pixels[:, at], varied[:, at], strict=True):
            moved = cv2.warpAffine(strip, move, size, None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
            cv2.LUT(moved, tones, result)
    signs = np.where(is_mirrored[: labels.shape[1], None], [1, -1, 1, -1], 1)
    return varied, labels * signs.astype(np.float32)
