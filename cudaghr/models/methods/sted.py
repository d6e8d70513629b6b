"""ST-ED's encoder and decoder (Zheng et al. 2020), on strips and with linear angles."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import STRIP, VirtualCamera

from ...data.images import resized, working_size
from ...nn.densenet import DenseDecoder, DenseEncoder, DenseNetConfig
from ...nn.discriminators import PatchDiscriminator
from ...nn.geometry import (
    at_least_fp32,
    plane_rotations,
    rotation_matrices,
    turned,
    with_input_angles,
)
from ..architecture import Architecture

ANGLES = 12
FACTOR_OF_ANGLE = [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 7, 7]
"""Four discovered factors of one angle, two of two, then the head, then gaze."""
_VECTOR_ROWS = 4 * 2 + 4 * 3


class StedNetworkConfig(DenseNetConfig):
    blocks: PositiveInt = 5
    appearance: PositiveInt = 1024
    columns: PositiveInt = 16
    """Vectors in each factor's embedding."""
    discriminator_width: PositiveInt = 64

    @property
    def embedding(self) -> int:
        return self.appearance + _VECTOR_ROWS * self.columns


def labels_in(angles: Tensor) -> Tensor:
    """Gaze and head, in the order of labels."""
    return torch.cat([angles[..., 10:], angles[..., 8:10]], -1)


class Sted(nn.Module):
    def __init__(self, config: StedNetworkConfig, crop: VirtualCamera = STRIP) -> None:
        super().__init__()
        self.config, self.size = config, working_size(crop, config.downscale)
        area = math.prod(bottleneck := config.bottleneck(crop))
        if config.embedding % area:
            raise GazeError(f"appearance + 20 * columns must fill whole maps of {bottleneck}.")
        self.trunk = DenseEncoder(config)
        width = self.trunk.width * area
        self.angles = nn.Sequential(
            nn.Linear(width, 8 * ANGLES), nn.LeakyReLU(), nn.Linear(8 * ANGLES, ANGLES)
        )
        for parameter in self.angles[2].parameters():
            nn.init.zeros_(parameter)
        self.embeddings = nn.Sequential(
            nn.Linear(width, width), nn.LeakyReLU(), nn.Linear(width, config.embedding)
        )
        self.decoder = DenseDecoder(config, config.embedding // area, bottleneck)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 12) angles, and the embeddings of all nine factors, flattened."""
        features = self.trunk(resized(images, self.size)).flatten(1)
        # For so few rows, casting these wide layers' weights costs more than the products do.
        with torch.autocast(images.device.type, enabled=False):
            features = at_least_fp32(features)
            return self.angles(features), self.embeddings(features)

    def moved(self, embeddings: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """R(end) R(start)^T E for each factor but appearance."""
        columns = self.config.columns
        appearance, flat, solid = embeddings.split(
            [self.config.appearance, 8 * columns, 12 * columns], 1
        )
        flat = turned(
            flat.unflatten(1, (4, 2, -1)), *(plane_rotations(a[:, :4]) for a in (start, end))
        )
        turns = (rotation_matrices(a[:, 4:].unflatten(1, (4, 2))) for a in (start, end))
        solid = turned(solid.unflatten(1, (4, 3, -1)), *turns)
        return torch.cat([appearance, flat.flatten(1), solid.flatten(1)], 1)

    def redirected(self, images: Tensor, target_angles: Tensor) -> Tensor:
        """The decoder's input, for (N, K, 4) `target_angles`."""
        angles, embeddings = self.encode(images)
        labels = with_input_angles(target_angles, lambda: labels_in(angles)).flatten(0, 1)
        angles, embeddings = (
            part.repeat_interleave(target_angles.shape[1], 0) for part in (angles, embeddings)
        )
        return self.moved(
            embeddings, angles, torch.cat([angles[:, :8], labels[:, 2:], labels[:, :2]], 1)
        )

    def forward(
        self, images: Tensor, target_angles: Tensor, input_angles: Callable[[], Tensor]
    ) -> Tensor:
        """It goes by its own reading of each image, so it never asks for `input_angles`."""
        return self.decoder(self.redirected(images, target_angles))


def unlikeness(first: Tensor, second: Tensor) -> Tensor:
    return 1 - F.cosine_similarity(first, second).mean()


ARCHITECTURE = Architecture(
    StedNetworkConfig,
    lambda config, crop: {
        "critics": PatchDiscriminator(config.discriminator_width, batch_norm=True),
        "redirector": Sted(config, crop),
    },
)
