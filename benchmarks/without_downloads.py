"""`gaze`, with random numbers in place of ImageNet's weights. Only for timing."""

import os
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
import torchvision
from gaze_cli.main import main
from safetensors.torch import save_file

from cudaghr.nn import densenet, layers, pretrained
from gazeprep import weights


@contextmanager
def random_imagenet_weights():
    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def find(name):
            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                tensors = torchvision.models.get_model(name).state_dict()
            used = {key: tensor for key, tensor in tensors.items() if "classifier" not in key}
            save_file(used, Path(scratch, name))
            return [Path(scratch, name)]

        with patch.object(weights, "find", find), patch.object(pretrained, "find", find):
            yield


def activated(features):
    return F.leaky_relu(F.instance_norm(features.contiguous()))


def plain_block(block, features):
    for conv in block:
        features = torch.cat([features, conv(activated(features))], 1)
    return activated(features) if block.activates else features


def plain_encoder(encoder, images):
    features = encoder.stem[1](activated(encoder.stem[0](images)))
    for block, down in zip(encoder.blocks, encoder.downs, strict=False):
        features = F.avg_pool2d(down(block(features)), 2)
    return encoder.blocks[-1](features)


def plain_layers() -> None:
    """A baseline: the DenseNet layer by layer, with PyTorch's own norm and memory layout."""
    densenet._activated = activated
    densenet.DenseBlock.forward, densenet.DenseEncoder.forward = plain_block, plain_encoder
    layers.channels_last = lambda tensor: tensor.contiguous()


if __name__ == "__main__":
    if os.environ.get("PLAIN_LAYERS"):
        plain_layers()
    with random_imagenet_weights():
        main()
