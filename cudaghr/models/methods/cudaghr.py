"""CUDA-GHR's encoders and discriminators (Figure 2), and its authors' checkpoints."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gazeprep.geometry.camera import STRIP, VirtualCamera

from ...data.images import resized, working_size
from ...nn.densenet import PooledEncoder
from ...nn.discriminators import PatchDiscriminator
from ...nn.geometry import with_input_angles
from ..architecture import Architecture
from ..checkpoints import DENSENET_KEYS, Converted, is_weights, renamed
from ..estimator import EstimatorNetworkConfig, from_torchvision_resnet
from .cudaghr_generator import CudaGhrNetworkConfig, Generator

_PARTS = {
    "image_encoder": "redirector.appearance",
    "gaze_encoder": "redirector.gaze",
    "generator": "redirector.generator",
    "source_discriminator": "critics.source",
    "target_discriminator": "critics.target",
    "latent_discriminator": "critics.latent",
    "task_net": "estimator",
}
_CONSTANT_SHAPE = (1, 512, 4, 2, 8)
_UNUSED = r"learned_input_layer\.weight|map_3d.*instance_norm_2d|map_2d.*instance_norm_3d"
_RENAMES = {
    **DENSENET_KEYS,
    r"^encoder_\.": "trunk.",
    r"^fc_appearance": "head",
    r"^map\.6": "last",
    r"^map\.(\d)": lambda m: f"hidden.{int(m[1]) // 2}",
    r"^conv(\d)": lambda m: f"convs.{int(m[1]) - 1}",
    r"^learned_input_layer\.bias": "constant",
    r"^map_3d_0": "coarse",
    r"^map_3d_1": "fine",
    r"^map_3d_post\.(\d)": lambda m: f"mixing.{int(m[1]) // 2}",
    r"^projection_conv\.0": "projection",
    r"^projection_conv\.1": "projection_norm",
    r"^map_2d_(\d)": r"drawing.\1",
    r"^map_final": "colour",
    r"\.map_[23]d\.0": ".conv",
    r"\.adain\.adain_mlp": ".style",
    r"\.adain\.instance_norm_[23]d": ".norm",
    r"^resnet50\.(.*)": lambda m: from_torchvision_resnet(m[1]),
}


class Perceptron(nn.Module):
    """Three leaky layers as wide as the input, then a linear one. Always in full precision."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(inputs, inputs) for _ in range(3))
        self.last = nn.Linear(inputs, outputs)

    def forward(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            for layer in self.hidden:
                values = F.leaky_relu(layer(values))
            return self.last(values)


class GazeEncoder(Perceptron):
    """Starts linear over +-86 degrees. PyTorch's default start nearly always loses an axis."""

    OFFSET, DEVIATION = 1.5, 2.0

    def __init__(self, outputs: int) -> None:
        super().__init__(2, outputs)
        with torch.no_grad():
            for index, layer in enumerate(self.hidden):
                nn.init.eye_(layer.get_parameter("weight"))
                layer.get_parameter("bias").fill_(0 if index else self.OFFSET)
            nn.init.orthogonal_(self.last.weight, gain=self.DEVIATION * outputs**0.5)
            self.last.bias.copy_(-self.OFFSET * self.last.weight.sum(1))


class Discriminators(nn.Module):
    def __init__(self, config: CudaGhrNetworkConfig) -> None:
        super().__init__()
        self.source = PatchDiscriminator(config.discriminator_width)
        self.target = PatchDiscriminator(config.discriminator_width)
        self.latent = Perceptron(config.appearance + config.gaze_code, 1)


class CudaGhr(nn.Module):
    def __init__(self, config: CudaGhrNetworkConfig, crop: VirtualCamera = STRIP) -> None:
        super().__init__()
        config.bottleneck(crop)
        self.size = working_size(crop, config.downscale)
        self.appearance = PooledEncoder(config, config.appearance)
        self.gaze = GazeEncoder(config.gaze_code)
        self.generator = Generator(config, crop)

    def codes(self, appearance: Tensor, gaze: Tensor) -> Tensor:
        return torch.cat([appearance, self.gaze(gaze)], 1)

    def forward(
        self, images: Tensor, target_angles: Tensor, input_angles: Callable[[], Tensor]
    ) -> Tensor:
        labels = with_input_angles(target_angles, input_angles).flatten(0, 1)
        appearance = self.appearance(resized(images, self.size))
        codes = self.codes(appearance.repeat_interleave(target_angles.shape[1], 0), labels[:, :2])
        return self.generator(codes, labels[:, 2:])


ARCHITECTURE = Architecture(
    CudaGhrNetworkConfig,
    lambda config, crop: {"redirector": CudaGhr(config, crop), "critics": Discriminators(config)},
)


def our_name(part: str, key: str) -> str | None:
    """Return our name for one of the authors' tensors, or None for one that is never used."""
    key = key.removeprefix("module.")
    if re.match(_UNUSED, key):
        return None
    return f"{_PARTS[part]}.{renamed(key, _RENAMES)}"


def adapt(stored: Any) -> Converted | None:
    """Convert a checkpoint of the authors' trainer, or their separate task network."""
    if is_weights(stored) and any("resnet50." in key for key in stored):
        stored = {"task_net": stored}
    parts = [p for p in _PARTS if isinstance(stored, Mapping) and is_weights(stored.get(p))]
    named = ((our_name(part, key), w) for part in parts for key, w in stored[part].items())
    if not (tensors := {name: tensor for name, tensor in named if name}):
        return None
    card: dict[str, Any] = {"estimator": EstimatorNetworkConfig(), "pose_source": "faze"}
    if parts == ["task_net"]:
        return Converted("a task network", tensors, card | {"method": "estimator"})
    config, key = CudaGhrNetworkConfig(), "redirector.generator.constant"
    if key in tensors and tensors[key].numel() == math.prod(_CONSTANT_SHAPE):
        tensors[key] = tensors[key].reshape(_CONSTANT_SHAPE)
    card |= {"method": "cudaghr", "networks": config.model_dump(mode="json")}
    return Converted("CUDA-GHR with its task network", tensors, card)
