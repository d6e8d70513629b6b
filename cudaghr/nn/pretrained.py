"""ImageNet weights, under the names that our networks give them."""

import pickle
import re

import torch
from safetensors import safe_open
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.weights import find


def imagenet_weights(name: str, pattern: str) -> dict[str, Tensor]:
    """The tensors whose torchvision names match `pattern`."""
    with safe_open(find(name)[0], "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys() if re.match(pattern, key)}  # noqa: SIM118


def alexnet_weights() -> dict[str, Tensor]:
    try:
        path = find("alexnet")[0]
        return torch.load(path, "cpu", weights_only=True)
    except GazeError as error:
        raise GazeError(f"{error} Or pass --lpips vgg or --lpips none.") from None
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise GazeError(f"{path} is damaged. Delete it and try again.") from error
