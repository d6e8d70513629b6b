"""ImageNet weights, under the names that our networks give them."""

import pickle
import re
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.weights import find


def imagenet_file(name: str) -> Path:
    return find(name)[0]


def imagenet_weights(name: str, pattern: str) -> dict[str, Tensor]:
    """The tensors whose torchvision names match `pattern`."""
    with safe_open(imagenet_file(name), "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys() if re.match(pattern, key)}  # noqa: SIM118


def alexnet_weights() -> dict[str, Tensor]:
    try:
        path = imagenet_file("alexnet")
        return torch.load(path, "cpu", weights_only=True)
    except GazeError as error:
        raise GazeError(f"{error} Or pass --lpips vgg or --lpips none.") from None
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise GazeError(f"{path} is damaged. Delete it and try again.") from error


def from_torchvision_resnet(key: str) -> str:
    """A torchvision ResNet key as `Estimator` has it."""
    key = re.sub(r"^layer(\d)", lambda match: f"trunk.stages.{int(match[1]) - 1}", key)
    key = re.sub(r"\.conv(\d)", lambda match: f".convs.{int(match[1]) - 1}", key)
    key = re.sub(r"\.bn(\d)", lambda match: f".norms.{int(match[1]) - 1}", key)
    for old, new in (("conv1.", "trunk.stem."), ("bn1.", "trunk.stem_norm."), ("fc.", "head.")):
        key = key.replace(old, new)
    return key.replace("downsample", "shortcut")


def imagenet_start(architecture: str) -> dict[str, Tensor]:
    if architecture == "vgg":
        return {f"trunk.{key}": w for key, w in imagenet_weights("vgg16", "features").items()}
    return resnet50_start()


def resnet50_start() -> dict[str, Tensor]:
    """Convolutions and shortcuts. The instance norms and the last layer start fresh."""
    weights = imagenet_weights("resnet50", r".*(conv|downsample)")
    return {from_torchvision_resnet(key): tensor for key, tensor in weights.items()}
