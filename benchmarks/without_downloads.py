"""`gaze`, with random numbers in place of ImageNet's weights. Only for timing."""

import os
from unittest.mock import patch

import torch
import torch.nn.functional as F
from gaze_cli.main import main

from cudaghr import estimator_runs
from cudaghr.config import VGG16
from cudaghr.methods import cudaghr
from cudaghr.networks import densenet, layers
from cudaghr.networks.perceptual import Perceptual, vgg_stages


def plain_layers() -> None:
    """PyTorch's own instance norm and memory layout, for a baseline."""
    densenet._activated = lambda features: F.leaky_relu(F.instance_norm(features.contiguous()))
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
