"""`warp`: a redirector that moves the input's own pixels, in two stages.

The head stage turns the whole strip by a smooth flow, and takes what the turn reveals from the
mirror image. The eye stage then gives a fine flow and a residual. A change of gaze needs only that.
"""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import STRIP, VirtualCamera

from ...config import NetworkConfig
from ...data.images import luma, resized, working_size
from ...nn.geometry import with_input_angles
from ...nn.layers import channels_last
from ...nn.unet import GatedUNet
from ..architecture import Architecture

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=5)]
_HEAD_PIXELS, _EYE_PIXELS = 8, 4
"""How far each stage's flow reaches for an output of 1."""


class WarpNetworkConfig(NetworkConfig):
    downscale: Literal[1] = 1
    patch: Literal[2, 4] = 4
    """The side of the eye stage's patches. The head stage's are twice as large."""
    eye_widths: Widths = (32, 64, 96)
    head_widths: Widths = (48, 64, 96)
    depth: PositiveInt = 1
    """Blocks at each level, on the way down and again on the way up."""
    head_stage: bool = True
    mirror: bool = True
    residual: bool = True
    """Each of these three can be switched off, to measure what it adds."""


class Warped(NamedTuple):
    images: Tensor
    turned: Tensor
    """The images after the head stage."""
    moved: Tensor
    """The same without that stage's gain, so these have exactly the input's light."""
    flow: Tensor
    """The eye stage's, in pixels, before it is enlarged."""
    mixing: Tensor
    """How evenly the image and its mirror image are mixed, from 0 to 1. An even mix is a ghost."""


def _standardized(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return grey images with a mean of 0 and a deviation of 1, and the deviation that they had."""
    grey = luma(images)
    grey = grey - grey.mean((2, 3), keepdim=True)
    spread = (grey.square().mean((2, 3), keepdim=True) + 1e-3).sqrt()
    return grey / spread, spread


def sampled(images: Tensor, flow: Tensor) -> Tensor:
    """Return each pixel from `flow` pixels away, bilinearly. The border repeats."""
    rows, columns = images.shape[2:]
    across, down = (
        torch.arange(side, dtype=flow.dtype, device=flow.device) for side in (columns, rows)
    )
    centres = torch.meshgrid(
        (2 * across + 1) / columns - 1, (2 * down + 1) / rows - 1, indexing="xy"
    )
    steps = torch.stack([torch.full_like(centres[0], 2 / side) for side in (columns, rows)])
    grid = torch.addcmul(torch.stack(centres), flow, steps).movedim(1, 3)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _enlarged(values: Tensor, images: Tensor) -> Tensor:
    return F.interpolate(values, images.shape[2:], mode="bilinear")


class Warp(nn.Module):
    gains_from_half = True

    def __init__(self, config: WarpNetworkConfig, crop: VirtualCamera = STRIP) -> None:
        super().__init__()
        self.config, self.size, patch = config, working_size(crop), config.patch
        multiple = patch * 2 ** max(len(config.eye_widths) - 1, len(config.head_widths))
        if any(side % multiple for side in self.size):
            raise GazeError(
                f"These networks need a crop whose sides are multiples of {multiple}, "
                f"and not {crop.width}x{crop.height}."
            )
        # For each patch, on a 2x2 grid: a flow, a shade and two tints.
        self.eyes = GatedUNet(3, 4 * 5, patch, config.eye_widths, config.depth, self.size)
        # A model that learns from grey strips then ignores colour, and so keeps it.
        self.eyes.stem.weight.data[:, 1:] = 0
        if config.head_stage:  # Two flows, the mirror image's share and a gain, on a 2x2 grid.
            self.head = GatedUNet(2, 4 * 6, 2 * patch, config.head_widths, config.depth, self.size)

    def forward(
        self, images: Tensor, target_angles: Tensor, input_angles: Callable[[], Tensor]
    ) -> Tensor:
        own, count = input_angles(), target_angles.shape[1]
        end = with_input_angles(target_angles, lambda: own).flatten(0, 1)
        if count > 1:
            images, own = images.repeat_interleave(count, 0), own.repeat_interleave(count, 0)
        if not images.is_cpu or torch.compiler.is_compiling() or not (own == end).all(1).any():
            return self.warped(images, own, end).images
        # No change gives the input exactly, and a fifth of an evaluation's requests ask for none.
        results, rows = resized(images, self.size).clone(), (own != end).any(1)
        if rows.any():
            results[rows] = self.warped(images[rows], own[rows], end[rows]).images
        return results

    def flow(self, images: Tensor, input_angles: Tensor, gaze: Tensor) -> Tensor:
        """Return the eye stage's fields for a change to (N, 2) `gaze`."""
        end = torch.cat([gaze, input_angles[:, 2:]], 1)
        return self._fields(images, *_standardized(images), input_angles, end)

    def warped(self, images: Tensor, start: Tensor, end: Tensor) -> Warped:
        """Take images from their own (N, 4) angles to others."""
        images, mixing = resized(images, self.size).contiguous(), images.new_zeros(())
        grey, spread = _standardized(images)
        moved = before = images
        if (rows := self._turning(start, end)) is not None:
            *turned, mixed = self._turned(images[rows], grey[rows], start[rows], end[rows])
            images, moved = (
                each if isinstance(rows, slice) else before.index_copy(0, rows, each)
                for each in turned
            )
            grey, mixing = grey + luma(images - before) / spread, mixed.sum() / images.shape[0]
        fields = self._fields(images, grey, spread, start, end)
        flow, residual = _enlarged(fields, images).split([2, 3], 1)
        return Warped(sampled(images, flow).add_(residual), images, moved, fields[:, :2], mixing)

    def _fields(
        self, images: Tensor, grey: Tensor, spread: Tensor, start: Tensor, end: Tensor
    ) -> Tensor:
        """Five planes at a lower resolution: the flow across and down, and the residual's RGB."""
        red, green, blue = images.split(1, 1)
        seen = torch.cat([grey, (red - green).div_(spread), (blue - green).div_(spread)], 1)
        # Grey strips get no tint. A perceptual loss would reward one, faint and false.
        colour = (20 * seen[:, 1:, ::8, ::8].abs().mean((1, 2, 3), keepdim=True)).tanh()
        outputs = F.pixel_shuffle(self.eyes(channels_last(seen), start, end, end - start), 2)
        strength = torch.cat([torch.ones_like(colour), colour, colour], 1) * (spread / 2)
        shade, red, blue = (outputs[:, 2:] * (strength * self.config.residual)).split(1, 1)
        paint = [shade + red, shade - red - blue, shade + blue]
        return torch.cat([_EYE_PIXELS * outputs[:, :2], *paint], 1)

    def _turning(self, start: Tensor, end: Tensor) -> Tensor | slice | None:
        """The rows that need the head stage. For the others it would change nothing."""
        if not self.config.head_stage:
            return None
        if torch.compiler.is_compiling() or (self.training and not start.is_cpu):
            return slice(None)  # A graph has fixed shapes, and a step must not wait for a GPU.
        turns = (start[:, 2:] != end[:, 2:]).any(1)
        turns[0] |= self.training  # Every process has to have a gradient for every weight.
        return turns.nonzero()[:, 0] if turns.any() else None

    def _turned(
        self, images: Tensor, standard: Tensor, start: Tensor, end: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        turn = F.pad(end[:, 2:] - start[:, 2:], (2, 0))
        both = channels_last(torch.cat([standard, standard.flip(3)], 1))
        coarse = F.pixel_shuffle(self.head(both, start, end, turn), 2)
        flow, mirror_flow, share, gain = _enlarged(coarse, images).split([2, 2, 1, 1], 1)
        turned = sampled(images, _HEAD_PIXELS * flow)
        most = (4 * turn.abs().sum(1)).tanh()[:, None, None, None] * self.config.mirror
        share = (2 * share - 1).sigmoid()
        if self.config.mirror:
            turned = turned.lerp(sampled(images.flip(3), _HEAD_PIXELS * mirror_flow), most * share)
        mixed = (4 * most * share * (1 - share)).mean((1, 2, 3))
        return torch.addcmul(turned, turned + 1, gain, value=0.3), turned, mixed


ARCHITECTURE = Architecture(
    WarpNetworkConfig,
    lambda config, crop: {"redirector": Warp(config, crop)},
    abilities=("gaze", "head", "flow"),
)
