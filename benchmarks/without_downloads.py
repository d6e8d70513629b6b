"""`gaze`, with random numbers in place of ImageNet's weights. Only for timing."""

import os
from unittest.mock import patch

import torch
import torch.nn.functional as F
from gaze_cli.main import main

from cudaghr import estimator_runs
from cudaghr.models.estimator import VGG16
from cudaghr.nn import densenet, layers
from cudaghr.nn.perceptual import Perceptual, vgg_stages
from cudaghr.training.methods import cudaghr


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
    torch.manual_seed(0)
    if os.environ.get("PLAIN_LAYERS"):
        plain_layers()
    with (
        patch.object(cudaghr, "vgg16", lambda: Perceptual(vgg_stages(VGG16.widths, VGG16.depths))),
        patch.object(estimator_runs, "imagenet_start", lambda architecture: {}),
    ):
        main()
