"""Between strips (uint8, channels last) and the networks' images (-1..1, NCHW)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gazeprep.camera import STRIP


def image_size(downscale: int) -> tuple[int, int]:
    return STRIP.height // downscale, STRIP.width // downscale


def resized(images: Tensor, downscale: int) -> Tensor:
    """Between the two working sizes. Halving bilinearly is the mean of each 2x2 block."""
    size = image_size(downscale)
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear")


def to_images(pixels: Tensor, downscale: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """From equalized strips. It rounds once, to fp32, as the authors' loader does."""
    return ((resized(pixels.permute(0, 3, 1, 2).float(), downscale) - 127.5) / 127.5).to(dtype)


def to_pixels(images: Tensor) -> Tensor:
    levels = (resized(images.float(), 1) + 1) * 127.5
    return levels.round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def tiled(pictures: np.ndarray, gap: int = 2) -> np.ndarray:
    """(rows, columns, height, width, 3) as one picture with white lines between."""
    padded = np.pad(pictures, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=255)
    return np.vstack([np.hstack(row) for row in padded])[:-gap, :-gap]
