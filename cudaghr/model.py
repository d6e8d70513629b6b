"""Using a trained model."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gazeprep.camera import STRIP
from gazeprep.dataset import equalize
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.machine import keep_freed_memory, return_freed_memory

from .geometry import angles_of
from .hardware import Hardware, is_large
from .images import to_images, to_pixels
from .model_file import Bundle
from .networks.layers import frozen

_SHAPE = (STRIP.height, STRIP.width, 3)
_MAX_ANGLE = np.pi / 2
_LARGE_CHUNK, _SMALL_CHUNK, _GPU_CHUNK = 16, 32, 128
"""Strips at a time. A network on a CPU is fastest while its features stay in the cache."""
_TIDY_SECONDS = 10


def load(path: AnyPath, precision: str | None = None, device: str | None = None) -> "Model":
    """A run folder, a weights file or a Hub repository. By default in the fastest safe way."""
    return Model.of(Bundle.read(path), precision, device)


class Model:
    """Pixels are uint8 (N, 64, 256, 3) RGB strips. Angles are (pitch, yaw) in radians."""

    def __init__(self, bundle: Bundle, hardware: Hardware) -> None:
        keep_freed_memory()
        self.card, self.hardware, self.is_large = bundle.card, hardware, is_large(bundle)
        cpu_chunk = _LARGE_CHUNK if self.is_large else _SMALL_CHUNK
        self._chunk, self._tidied = _GPU_CHUNK if hardware.is_gpu else cpu_chunk, time.monotonic()
        self._networks: dict[str, Any] = {
            name: frozen(network, hardware.device, hardware.dtype)
            for name, network in bundle.named_children()
            if name != "critics"
        }

    @classmethod
    def of(cls, bundle: Bundle, precision: str | None = None, device: str | None = None) -> "Model":
        return cls(bundle, Hardware.choose(device, precision, False, is_large(bundle)))

    def estimate(self, pixels: ArrayLike, equalized: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Gaze and head pose, each (N, 2). Say so if the strips are `equalized` already.

        A calibrated model gives its person's gaze, and NaN for the head if it has no task network.
        """
        strips = _strips(pixels)
        labels = np.empty((len(strips), 4), np.float32)

        def read(images: Tensor, _: slice) -> Tensor:
            if not self.card.personal:
                return self._read(images)
            codes = self._gaze_codes(images)
            with torch.autocast(images.device.type, enabled=False):
                gaze = angles_of(self._networks["personal"](codes))
            head = self._read(images)[:, 2:] if self.card.estimator else gaze * torch.nan
            return torch.cat([gaze, head], 1)

        self._fill(labels, read, strips, equalized)
        return labels[:, :2], labels[:, 2:]

    def gaze_codes(self, pixels: ArrayLike, equalized: bool = False) -> np.ndarray:
        """FAZE's normalized gaze code of each strip, flattened."""
        if self.card.method != "faze":
            raise GazeError(f"Only FAZE has a gaze code, and this model is {self.card.method}.")
        strips, network = _strips(pixels), self._networks["redirector"]
        codes = np.empty((len(strips), 3 * network.config.gaze_rows), np.float32)
        self._fill(codes, lambda images, _: self._gaze_codes(images), strips, equalized)
        return codes

    def _gaze_codes(self, images: Tensor) -> Tensor:
        return self._networks["redirector"].encode(images)[1].flatten(1)

    def _read(self, images: Tensor) -> Tensor:
        self.card.require_estimator("This model")
        return self._networks["estimator"](images)

    def redirect(
        self,
        pixels: ArrayLike,
        gaze: ArrayLike | None = None,
        head: ArrayLike | None = None,
        equalized: bool = False,
    ) -> np.ndarray:
        """The same people with another gaze or head pose: one pair for all strips, or (N, 2).

        None keeps that factor. The result is what the network draws, which is equalized.
        """
        strips = _strips(pixels)
        wanted = np.hstack(
            [checked_angles(gaze, "gaze", len(strips)), checked_angles(head, "head", len(strips))]
        )
        return self.variants(strips, wanted[:, None], equalized)[:, 0]

    def variants(
        self,
        pixels: ArrayLike,
        wanted: np.ndarray,
        equalized: bool = False,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """(N, K) strips for (N, K, 4) labels, reading each input once. NaN keeps an angle.

        `own` gives the inputs' (N, 4) labels, in place of the task network's estimate.
        """
        self.card.require_redirector("This model")
        strips, count = _strips(pixels), wanted.shape[1]

        def draw(images: Tensor, rows: slice) -> Tensor:
            labels = images.new_tensor(wanted[rows])
            given = (
                partial(self._read, images)
                if own is None
                else partial(images.new_tensor, own[rows])
            )
            return to_pixels(self._networks["redirector"](images, labels, given)).unflatten(
                0, (-1, count)
            )

        drawn = np.empty((len(strips), count, *_SHAPE), np.uint8)
        self._fill(drawn, draw, strips, equalized)
        return drawn

    def _fill(
        self,
        results: np.ndarray,
        work: Callable[[Tensor, slice], Tensor],
        strips: np.ndarray,
        equalized: bool,
    ) -> None:
        hardware = self.hardware
        size = max(1, self._chunk // results.shape[1]) if results.ndim > 2 else self._chunk
        with torch.no_grad(), hardware.working(repeats=False), hardware.autocast():
            for start in range(0, len(strips), size):
                rows = slice(start, start + size)
                chunk = np.array(
                    [strip if equalized else equalize(strip) for strip in strips[rows]]
                )
                images = to_images(torch.from_numpy(chunk).to(hardware.device), 1)
                results[rows] = work(images, rows).cpu().numpy()
                if time.monotonic() > self._tidied + _TIDY_SECONDS:
                    return_freed_memory()
                    self._tidied = time.monotonic()


def _strips(pixels: ArrayLike) -> np.ndarray:
    strips = np.asarray(pixels)
    if strips.dtype != np.uint8 or strips.shape[1:] != _SHAPE:
        raise GazeError(
            f"Pixels must be uint8 RGB of shape (N, {', '.join(map(str, _SHAPE))}), "
            f"not {strips.dtype} of shape {strips.shape}."
        )
    return strips


def checked_angles(values: ArrayLike | None, name: str, count: int) -> np.ndarray:
    """(count, 2), where NaN stands for the strip's own."""
    if values is None:
        return np.full((count, 2), np.nan, np.float32)
    angles = np.asarray(values, np.float32)
    if angles.shape not in ((2,), (1, 2), (count, 2)):
        raise GazeError(f"{name} must have shape (2,) or ({count}, 2), not {angles.shape}.")
    if not (np.abs(angles) <= _MAX_ANGLE).all():
        raise GazeError(f"{name} must be finite and within pi/2. Angles are radians, not degrees.")
    return np.broadcast_to(angles, (count, 2))
