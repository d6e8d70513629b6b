"""Between strips (uint8, channels last) and the networks' images (-1..1, NCHW)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.store.dataset import equalize

Size = tuple[int, int]
"""Rows and columns."""


def working_size(crop: VirtualCamera, downscale: int = 1) -> Size:
    return crop.height // downscale, crop.width // downscale


def resized(images: Tensor, size: Size) -> Tensor:
    """Go between a crop's size and its half. Halving bilinearly is the mean of each 2x2 block."""
    rows, columns = images.shape[2:]
    if (rows, columns) == size:
        return images
    if size not in ((rows // 2, columns // 2), (2 * rows, 2 * columns)):
        raise GazeError(
            f"A picture of {columns}x{rows} does not fit networks for {size[1]}x{size[0]}."
        )
    return F.interpolate(images, size, mode="bilinear")


def to_images(
    pixels: Tensor, size: Size | None = None, dtype: torch.dtype = torch.float32
) -> Tensor:
    """This rounds once, to fp32, as the authors' loader does."""
    images = pixels.permute(0, 3, 1, 2).to(torch.float32, copy=True)
    return (resized(images, size) if size else images).sub_(127.5).div_(127.5).to(dtype)


def to_pixels(images: Tensor, crop: VirtualCamera) -> Tensor:
    levels = (resized(images.float(), working_size(crop)) + 1).mul_(127.5).round_().clamp_(0, 255)
    return torch.stack(levels.to(torch.uint8).unbind(1), 3)


def luma(images: Tensor) -> Tensor:
    """Return (N, 1, H, W) grey images, by the weights of BT.601."""
    red, green, blue = images.split(1, 1)
    return green.lerp(red, 0.299 / 0.886).lerp(blue, 0.114)


def tiled(pictures: np.ndarray, gap: int = 2) -> np.ndarray:
    """(rows, columns, height, width, 3) as one picture with white lines between."""
    padded = np.pad(pictures, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=255)
    return np.vstack([np.hstack(row) for row in padded])[:-gap, :-gap]


def equalize_all(strips: np.ndarray, wanted: bool = True) -> np.ndarray:
    """Return a copy of (N, H, W, 3) strips, each of them equalized if that is `wanted`."""
    return np.array([equalize(strip) for strip in strips] if wanted else strips)
