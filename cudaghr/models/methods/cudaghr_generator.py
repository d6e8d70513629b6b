"""The generator (Table 8): a learned volume, styled, turned by the head pose, and projected."""

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import STRIP, VirtualCamera

from ...config import Four
from ...data.images import working_size
from ...nn.densenet import DenseNetConfig
from ...nn.geometry import at_least_fp32
from ...nn.kernels.norm import LEAK, InstanceNorm, instance_norm
from ...nn.kernels.rotation import VolumeRotation
from ...nn.layers import Precomputes, UpsampledConv, channels_last

_CONSTANT_DEPTH, _UPSAMPLING = 4, 32


class CudaGhrNetworkConfig(DenseNetConfig):
    """The sizes of CUDA-GHR's networks (Tables 4, 5, 7 and 8)."""

    appearance: PositiveInt = 16
    gaze_code: int = Field(default=8, ge=2)
    constant: PositiveInt = 512
    volume_widths: Four = (256, 128, 64, 64)
    image_widths: Four = (512, 256, 64, 32)
    discriminator_width: PositiveInt = 64


class StyledConv(nn.Module):
    """Convolution, leaky ReLU, instance norm, then a scale and a shift from the code (AdaIN)."""

    def __init__(self, conv: UpsampledConv | nn.Conv2d, code: int) -> None:
        super().__init__()
        self.conv = conv
        self.norm = InstanceNorm(len(conv.weight))
        self.style = nn.Linear(code, 2 * len(conv.weight))

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        return self.styled(self.conv(features), codes)

    def styled(self, convolved: Tensor, codes: Tensor) -> Tensor:
        with torch.autocast(codes.device.type, enabled=False):
            shift, spread = self.style(codes).chunk(2, 1)
        scale = F.softplus(spread)
        return instance_norm(
            convolved, self.norm.weight * scale, self.norm.bias * scale + shift, before=LEAK
        )


class Generator(Precomputes):
    def __init__(self, config: CudaGhrNetworkConfig, crop: VirtualCamera = STRIP) -> None:
        super().__init__()
        code = config.appearance + config.gaze_code
        step = _UPSAMPLING * config.downscale
        if crop.height % step or crop.width % step:
            raise GazeError(f"CUDA-GHR needs a crop whose sides are multiples of {step}.")
        sides = [_CONSTANT_DEPTH // config.downscale, *working_size(crop, step)]
        coarse, fine, mixed, last = config.volume_widths
        projected, small, medium, large = config.image_widths
        self.constant = nn.Parameter(torch.rand(1, config.constant, *sides) * 2 - 1)
        self.coarse = StyledConv(UpsampledConv(nn.Conv3d(config.constant, coarse, 3)), code)
        self.fine = StyledConv(UpsampledConv(nn.Conv3d(coarse, fine, 3)), code)
        self.rotation = VolumeRotation(*(4 * side for side in sides))
        self.mixing = nn.ModuleList(
            [nn.Conv3d(fine, mixed, 3, 1, 1), nn.Conv3d(mixed, last, 3, 1, 1)]
        )
        self.projection = nn.Conv2d(last * 4 * sides[0], projected, 1)
        self.projection_norm = InstanceNorm(projected)
        self.drawing = nn.ModuleList(
            [
                StyledConv(nn.Conv2d(projected, small, 4), code),
                StyledConv(UpsampledConv(nn.Conv2d(small, medium, 4)), code),
                StyledConv(UpsampledConv(nn.Conv2d(medium, large, 4)), code),
            ]
        )
        self.colour = UpsampledConv(nn.Conv2d(large, 3, 4))
        self.fixed_start: Tensor | None = None

    def precompute(self, dtype: torch.dtype) -> None:
        self.fixed_start = self.start()

    def start(self) -> Tensor:
        """The first convolution sees the same constant for every image.

        They would all share its rounding error too, so it keeps full precision.
        """
        with torch.autocast(self.constant.device.type, enabled=False):
            return self.coarse.conv(self.constant)

    def forward(self, codes: Tensor, heads: Tensor, which: Tensor | None = None) -> Tensor:
        """Image i has `heads[i]` and `codes[which[i]]`. Images with one code share its volume."""
        if which is None:
            which = torch.arange(codes.shape[0], device=codes.device)
        start = self.start() if self.fixed_start is None else self.fixed_start
        volumes = self.coarse.styled(start.expand(codes.shape[0], *start.shape[1:]), codes)
        volumes = self.rotation(self.fine(volumes, codes), which, heads)
        for conv in self.mixing:
            volumes = F.leaky_relu(conv(volumes), LEAK, inplace=True)
        # Channel and depth merge, channel first.
        features = volumes.permute(0, 3, 4, 1, 2).flatten(3).movedim(-1, 1)
        features = self.projection_norm(self.projection(features), LEAK)
        features, codes = channels_last(F.pad(features, (1, 2, 1, 2))), codes.index_select(0, which)
        for layer in self.drawing:
            features = layer(features, codes)
        return at_least_fp32(self.colour(features)).tanh()
