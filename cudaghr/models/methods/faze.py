"""FAZE's disentangling transforming encoder-decoder (Park et al. 2019), and its checkpoints."""

import copy
import math
from collections.abc import Callable
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from gazeprep.geometry.camera import STRIP, VirtualCamera

from ...data.images import resized, working_size
from ...nn.densenet import DenseDecoder, DenseNetConfig, PooledEncoder
from ...nn.geometry import rotation_matrices, turned, with_input_angles
from ...nn.layers import kaiming_linear
from ..architecture import Architecture
from ..checkpoints import Converted, dense_weights, is_weights, renamed

_DTED = {
    "^fc_enc": "encoder.head",
    "^fc_dec": "expand",
    "^gaze1": "gaze_head.0",
    "^gaze2": "gaze_head.2",
}


class DtedNetworkConfig(DenseNetConfig):
    appearance: PositiveInt = 64
    gaze_rows: PositiveInt = 2
    head_rows: PositiveInt = 16
    normalize: Literal["columns", "rows"] = "columns"
    """Which way a code of rows x 3 gets unit length (supplement C.1)."""
    decoder_maps: PositiveInt = 32


class Dted(nn.Module):
    def __init__(self, config: DtedNetworkConfig, crop: VirtualCamera = STRIP) -> None:
        super().__init__()
        self.config, self.size = config, working_size(crop, config.downscale)
        bottleneck = config.bottleneck(crop)
        self._sizes = [config.appearance, 3 * config.gaze_rows, 3 * config.head_rows]
        self.encoder = PooledEncoder(config, sum(self._sizes), kaiming_linear)
        self.expand = kaiming_linear(sum(self._sizes), config.decoder_maps * math.prod(bottleneck))
        self.decoder = DenseDecoder(config, config.decoder_maps, bottleneck)
        self.gaze_head = nn.Sequential(
            kaiming_linear(self._sizes[1], 64), nn.ReLU(), kaiming_linear(64, 3)
        )

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Appearance, then the gaze code and the head code, each (N, rows, 3)."""
        appearance, *codes = self.encoder(resized(images, self.size)).split(self._sizes, 1)
        axis = 1 if self.config.normalize == "columns" else 2
        gaze, head = (F.normalize(code.unflatten(1, (-1, 3)), dim=axis) for code in codes)
        return appearance, gaze, head

    def decode(
        self, codes: tuple[Tensor, ...], input_angles: Tensor, target_angles: Tensor
    ) -> Tensor:
        appearance, gaze, head = codes
        moved = [
            moved_code(gaze, input_angles[:, :2], target_angles[:, :2]),
            moved_code(head, input_angles[:, 2:], target_angles[:, 2:]),
        ]
        return self.decoder(self.expand(torch.cat([appearance, *(m.flatten(1) for m in moved)], 1)))

    def gaze_code(self, images: Tensor) -> Tensor:
        return self.encode(images)[1].flatten(1)

    def personal_head(self) -> nn.Module:
        """Return a network from the gaze code to a direction, for calibration to fill."""
        first, _, second = copy.deepcopy(self.gaze_head)
        return nn.Sequential(first, nn.SELU(), second)

    def direction(self, gaze_code: Tensor) -> Tensor:
        with torch.autocast(gaze_code.device.type, enabled=False):
            return F.normalize(self.gaze_head(gaze_code.flatten(1)))

    def forward(
        self, images: Tensor, target_angles: Tensor, input_angles: Callable[[], Tensor]
    ) -> Tensor:
        """It cannot tell an image's head pose, so it always asks for `input_angles`."""
        start, count = input_angles(), target_angles.shape[1]
        *codes, starts = (
            part.repeat_interleave(count, 0) for part in (*self.encode(images), start)
        )
        return self.decode(
            tuple(codes), starts, with_input_angles(target_angles, lambda: start).flatten(0, 1)
        )


def moved_code(code: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """Z R(start) R(end)^T, for a code whose rows are vectors."""
    return turned(code.mT, rotation_matrices(start), rotation_matrices(end)).mT


ARCHITECTURE = Architecture(
    DtedNetworkConfig,
    lambda config, crop: {"redirector": Dted(config, crop)},
    ("gaze", "head", "calibrate"),
)


def adapt(stored: Any) -> Converted | None:
    """Convert the authors' DT-ED, which comes with no task network."""
    if not (is_weights(stored) and "fc_enc.weight" in stored):
        return None
    weights = dense_weights(stored, "encoder.trunk")
    tensors = {f"redirector.{renamed(key, _DTED)}": tensor for key, tensor in weights.items()}
    networks = DtedNetworkConfig().model_dump(mode="json")
    return Converted(
        "FAZE's DT-ED", tensors, {"method": "faze", "networks": networks, "pose_source": "faze"}
    )
