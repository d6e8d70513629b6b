"""How alike two uint8 (N, H, W, 3) batches of strips are: LPIPS, PSNR and SSIM."""

import warnings
from importlib.resources import files

import cv2
import numpy as np
import torch
from torch import Tensor

from gazeprep.errors import GazeError

from ..data.images import to_images
from ..nn.layers import placed
from ..nn.pretrained import alexnet_weights, imagenet_weights
from ..runtime.hardware import Hardware

BACKBONES = ("alex", "vgg")
_HIGHEST_PSNR = 60
_WINDOW, _SIGMA, _C1, _C2 = 11, 1.5, (0.01 * 255) ** 2, (0.03 * 255) ** 2


def psnr(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Decibels for each pair. They are capped, so that one exact copy cannot decide a mean."""
    squared = np.square(first.astype(np.float32) - second).mean((1, 2, 3))
    return -10 * np.log10(np.maximum(squared / 255**2, 10 ** (-_HIGHEST_PSNR / 10)))


def ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """SSIM of each pair, with the settings of Wang et al. (2004), as the mean over R, G and B."""
    return np.array([_ssim(a, b) for a, b in zip(first, second, strict=True)])


def _ssim(first: np.ndarray, second: np.ndarray) -> float:
    def local_mean(values: np.ndarray) -> np.ndarray:
        edge = _WINDOW // 2
        return cv2.GaussianBlur(values, (_WINDOW, _WINDOW), _SIGMA)[edge:-edge, edge:-edge]

    x, y = first.astype(np.float32), second.astype(np.float32)
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = local_mean(x * y) - product, local_mean(x * x + y * y) - squares
    luminance = (2 * product + _C1) / (squares + _C1)
    return float(np.mean(luminance * (2 * covariance + _C2) / (variances + _C2)))


class Lpips:
    """The lpips package's network (Zhang et al. 2018), in two halves, to reuse its features."""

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
    def features(self, strips: np.ndarray) -> list[Tensor]:
        from lpips import normalize_tensor

        network, hardware = self._network, self._hardware
        images = to_images(torch.from_numpy(strips).to(hardware.device))
        with hardware.working(repeats=False), hardware.autocast():
            return [normalize_tensor(each) for each in network.net(network.scaling_layer(images))]

    @torch.no_grad()
    def distance(self, first: list[Tensor], second: list[Tensor]) -> np.ndarray:
        """The distance of each pair of strips, from their `features`."""
        layers = zip(self._network.lins, first, second, strict=True)
        with self._hardware.working(repeats=False), self._hardware.autocast():
            first_layer, *others = (weigh((a - b) ** 2).mean((1, 2, 3)) for weigh, a, b in layers)
        return sum(others, first_layer).float().cpu().numpy()
