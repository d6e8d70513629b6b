"""`gaze`, with random numbers in place of ImageNet's weights. Only for timing."""

from unittest.mock import patch

import torch
from gaze_cli.main import main

from cudaghr import estimator_runs, runs
from cudaghr.networks.perceptual import Perceptual, untrained_vgg16


def random_vgg16() -> Perceptual:
    torch.manual_seed(0)
    network = Perceptual(untrained_vgg16())
    for conv in network.modules():
        if isinstance(conv, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(conv.weight)
    return network


if __name__ == "__main__":
    with (
        patch.object(runs, "vgg16", random_vgg16),
        patch.object(estimator_runs, "resnet50_start", dict),
    ):
        main()
