"""ImageNet weights, checked against their hashes."""

import hashlib
import pickle
import re
import sys
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from gazeprep import manifests
from gazeprep.errors import GazeError
from gazeprep.files import models_folder


def imagenet_file(name: str) -> Path:
    """`resnet50` or `vgg16`: from $GAZE_MODELS if it is there, else through the Hub's cache."""
    facts = manifests.load("models")[name]
    folder = models_folder()
    path = folder / f"{name}.safetensors" if folder else None
    if not (path and path.exists()):
        path = _download(name, facts["repository"])
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != facts["sha256"]:
            raise GazeError(f"{path} is not {facts['repository']}. Delete it and try again.")
    return path


def _download(name: str, repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    try:
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(repository, "model.safetensors")
        )
    except Exception as error:  # The Hub passes on the errors of whichever HTTP client it uses.
        raise GazeError(
            f"The ImageNet weights {repository} could not be downloaded ({type(error).__name__}). "
            f"Save https://huggingface.co/{repository}/resolve/main/model.safetensors as "
            f"{name}.safetensors in a folder, and set GAZE_MODELS to that folder."
        ) from error


def imagenet_weights(name: str, pattern: str) -> dict[str, Tensor]:
    """The tensors whose torchvision names match `pattern`."""
    with safe_open(imagenet_file(name), "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys() if re.match(pattern, key)}  # noqa: SIM118


def alexnet_weights() -> dict[str, Tensor]:
    """From $GAZE_MODELS or torch's cache, else from PyTorch's server. Its name holds its hash."""
    url, folder = manifests.load("models")["alexnet"]["url"], models_folder()
    try:
        with redirect_stdout(sys.stderr):  # It announces a download, which would spoil --json.
            return torch.hub.load_state_dict_from_url(
                url, str(folder) if folder else None, "cpu", check_hash=True, weights_only=True
            )
    except (OSError, RuntimeError, EOFError, HTTPException, pickle.UnpicklingError) as error:
        raise GazeError(
            f"AlexNet's weights for LPIPS could not be loaded ({type(error).__name__}). Save {url} "
            "in a folder and set GAZE_MODELS to it, or pass --lpips vgg or --lpips none."
        ) from error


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
