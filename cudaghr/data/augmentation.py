"""Random changes to training images, which keep or mirror their labels."""

import torch
import torch.nn.functional as F
from torch import Tensor


def augmented(images: Tensor, labels: Tensor, dice: Tensor, grain: Tensor) -> tuple[Tensor, Tensor]:
    """Mirroring, blur, colour and noise. `dice` is (N, 7) in 0..1, and `grain` one normal image."""
    mirror, blur, noise, brightness = dice[:, :4, None, None, None].unbind(1)
    mirrored = mirror < 0.5
    images = torch.where(mirrored, images.flip(3), images)
    pitches, yaws = labels[:, 0::2], labels[:, 1::2]
    labels = torch.stack([pitches, torch.where(mirrored[:, 0, 0], -yaws, yaws)], 2).flatten(1)
    blurred = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images.lerp(blurred, (2 * blur - 1).clamp_min(0))
    images = images * (0.8 + 0.4 * dice[:, 4:, None, None]) + 0.2 * (brightness - 0.5)
    return images + 0.06 * noise * grain.permute(2, 0, 1), labels
