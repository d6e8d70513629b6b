"""Turning a volume of features by a head pose."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import at_least_fp32, rotation_matrices


class VolumeRotation(nn.Module):
    """Trilinear sampling with zeros outside and corners not aligned, as `grid_sample` does it.

    Whole channel vectors are fetched at once, where `grid_sample` goes channel by channel.
    """

    centres: Tensor
    sides: Tensor
    strides: Tensor

    def __init__(self, depth: int, height: int, width: int) -> None:
        super().__init__()
        axes = [(2 * torch.arange(side) + 1) / side - 1 for side in (depth, height, width)]
        z, y, x = torch.meshgrid(axes, indexing="ij")
        buffers = {
            "centres": torch.stack([x, y, z]).flatten(1),
            "sides": torch.tensor([width, height, depth]).view(3, 1),
            "strides": torch.tensor([1, width, width * height]).view(3, 1),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, volumes: Tensor, which: Tensor, angles: Tensor) -> Tensor:
        """Output i is `volumes[which[i]]` turned by `angles[i]`."""
        _, channels, *space = volumes.shape
        rows = at_least_fp32(volumes.movedim(1, -1)).reshape(-1, channels)
        index, weights = self._corners(which, angles)
        # On a GPU the gradient of `embedding_bag` waits for the host, and in ONNX it is a loop.
        if rows.is_cuda or torch.compiler.is_compiling() or torch.compiler.is_exporting():
            corners = rows.index_select(0, index.flatten()).view(-1, 8, channels)
            turned = (corners * weights[..., None]).sum(1)
        else:
            turned = F.embedding_bag(index, rows, per_sample_weights=weights, mode="sum")
        return turned.to(volumes.dtype).view(-1, *space, channels).movedim(-1, 1)

    def _corners(self, which: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        turned = (rotation_matrices(angles)[..., None] * self.centres).sum(2)
        position = ((turned + 1) * self.sides - 1) / 2
        around = torch.stack([position.floor(), position.floor() + 1])
        shares = (1 - (position - around).abs()) * ((around >= 0) & (around < self.sides))
        offsets = around.long().clamp_min(0).minimum(self.sides - 1) * self.strides
        x, y, z = offsets.unbind(2)
        index = x[:, None, None] + y[:, None] + (z + which[:, None] * self.centres.shape[1])
        x, y, z = shares.unbind(2)
        weights = x[:, None, None] * y[:, None] * z
        return index.reshape(8, -1).T.contiguous(), weights.reshape(8, -1).T.contiguous()
