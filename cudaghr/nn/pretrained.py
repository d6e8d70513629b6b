"""ImageNet weights, under the names that our networks give them."""

import pickle
import re
from itertools import pairwise
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from gazeprep.errors import GazeError
from gazeprep.weights import find


def imagenet_weights(name: str, pattern: str) -> dict[str, Tensor]:
    """The tensors whose torchvision names match `pattern`."""
    with safe_open(find(name)[0], "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys() if re.match(pattern, key)}  # noqa: SIM118


def imagenet_resnet(name: str) -> Any:
    """Return torchvision's ResNet of that name, with its batch norms folded away."""
    weights = imagenet_weights(name, "")
    import torchvision

    with torch.device("meta"):  # Random weights would take time, and move the caller's seed.
        resnet = torchvision.models.get_model(name)
    resnet.load_state_dict(weights, assign=True)
    for block in list(resnet.eval().modules()):
        for conv, norm in pairwise(list(block.named_children())):
            if isinstance(norm[1], nn.BatchNorm2d):
                block.add_module(conv[0], fuse_conv_bn_eval(conv[1], norm[1]))
                block.add_module(norm[0], nn.Identity())
    return resnet


def alexnet_weights() -> dict[str, Tensor]:
    try:
        path = find("alexnet")[0]
        return torch.load(path, "cpu", weights_only=True)
    except GazeError as error:
        raise GazeError(f"{error} Or pass --lpips vgg or --lpips none.") from None
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise GazeError(f"{path} is damaged. Delete it and try again.") from error
