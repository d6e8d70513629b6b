"""LPIPS (Zhang et al. 2018), from the lpips package, on a backbone with ImageNet weights."""

import warnings
from importlib.resources import files

import numpy as np
import torch

from gazeprep.errors import GazeError

from ..data.images import to_images
from ..nn.layers import placed
from ..nn.pretrained import alexnet_weights, imagenet_weights
from ..runtime.hardware import Hardware

BACKBONES = ("alex", "vgg")


class Lpips:
    def __init__(self, backbone: str, hardware: Hardware) -> None:
        if backbone not in BACKBONES:
            raise GazeError(f"--lpips {backbone} is not one of {', '.join(BACKBONES)} and none.")
        weights = alexnet_weights() if backbone == "alex" else imagenet_weights("vgg16", "features")
        import lpips

        with warnings.catch_warnings(action="ignore"):  # It calls torchvision in an old way.
            network = lpips.LPIPS(net=backbone, pretrained=False, pnet_rand=True, verbose=False)
        # This file is part of the lpips package, like the code that was just imported. Its format
        # is from before PyTorch 1.6, which the newest PyTorch refuses to read as weights only.
        with (files("lpips") / f"weights/v0.1/{backbone}.pth").open("rb") as file:
            network.load_state_dict(torch.load(file, "cpu", weights_only=False), strict=False)
        # Its slices keep torchvision's numbers for the layers.
        keys = network.net.state_dict()
        network.net.load_state_dict({k: weights[f"features.{k.partition('.')[2]}"] for k in keys})
        self._network, self._hardware = placed(network, hardware.device), hardware

    @torch.no_grad()
    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance of each pair of equalized strips."""
        hardware = self._hardware
        images = (to_images(torch.from_numpy(p).to(hardware.device)) for p in (first, second))
        with hardware.working(repeats=False), hardware.autocast():
            return self._network(*images).float().flatten().cpu().numpy()
