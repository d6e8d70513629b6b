"""Using a trained model."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.runtime.machine import return_freed_memory

from ..data.datasets import Strips
from ..data.images import equalize_all, to_images, to_pixels
from ..models.bundle import Bundle, ModelLike, digest, short_hash
from ..runtime.hardware import Hardware, a_core_each, is_large
from .flow import enlarged, moved

_LARGE_CHUNK, _SMALL_CHUNK, _GPU_CHUNK = 16, 32, 128
"""Strips at a time. A network on a CPU is fastest while its features stay in the cache."""
_TIDY_SECONDS = 10


class _Chunk(NamedTuple):
    rows: slice
    pixels: np.ndarray
    images: Tensor


def load(path: ModelLike, precision: str | None = None, device: str | None = None) -> Model:
    """Load a run folder, a weights file or a Hugging Face repository as a `Model`.

    `precision` is `fp32`, `bf16` or `fp16`, and `device` is `cpu`, `cuda` or `cuda:N`. By default
    both are the fastest that are safe. A loaded model comes back as it is, unless they are given.
    """
    if isinstance(path, str | os.PathLike):
        return Model.of(Bundle.read(path), precision, device, str(path))
    if precision or device:
        return Model.of(path.bundle, precision, device, str(path))
    return cast(Model, path)


class Model:
    """A trained model, ready to use. Its `card` says which crop it takes and what it can do.

    Pixels are uint8 RGB crops, of shape (N, 64, 256, 3) for strips. Angles are (pitch, yaw) in
    radians, with up and image left positive. Pass `equalized=True` for pixels that already are.
    """

    def __init__(self, bundle: Bundle, hardware: Hardware, name: str | None = None) -> None:
        self.bundle, self.card, self.hardware = bundle, bundle.card, hardware
        self.name, self.is_large = name or self.card.method, is_large(bundle)
        cpu_chunk = _LARGE_CHUNK if self.is_large else _SMALL_CHUNK
        self._chunk, self._tidied = _GPU_CHUNK if hardware.is_gpu else cpu_chunk, time.monotonic()
        self._networks = bundle.for_inference(hardware.device, hardware.dtype)

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        precision: str | None = None,
        device: str | None = None,
        name: str | None = None,
    ) -> Model:
        return cls(bundle, Hardware.for_networks(bundle, device, precision, False), name)

    def __str__(self) -> str:
        return self.name

    @property
    def fingerprint(self) -> str:
        """A text that changes with the weights, the card or the precision."""
        return short_hash(
            [digest(self.bundle), self.card.model_dump_json(), self.hardware.precision]
        )

    def estimate(self, pixels: ArrayLike, equalized: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the gaze and the head pose of each strip, as two (N, 2) arrays."""
        labels = self._run(lambda chunk: self._networks.estimate(chunk.images), pixels, equalized)
        return tuple(np.hsplit(labels.reshape(-1, 4).astype(np.float32), 2))  # type: ignore[return-value]

    def gaze_codes(self, pixels: ArrayLike, equalized: bool = False) -> np.ndarray:
        """Return the code that calibration reads gaze from, one row for each strip."""
        self.card.require("calibrate")
        return self._run(
            lambda chunk: self._networks.redirector.gaze_code(chunk.images), pixels, equalized
        )

    def readings(self, pixels: ArrayLike, equalized: bool = False) -> np.ndarray:
        """Return the task network's four uncalibrated angles, followed by its last features."""
        self.card.require("estimate")
        read = self._networks.estimator.with_features
        return self._run(lambda chunk: read(chunk.images), pixels, equalized)

    def redirect(
        self,
        pixels: ArrayLike,
        gaze: ArrayLike | None = None,
        head: ArrayLike | None = None,
        equalized: bool = False,
    ) -> np.ndarray:
        """Return the same people with another gaze or head pose, as the network draws them.

        Each is one (pitch, yaw) for all strips, or (N, 2). None keeps the strip's own.
        The result is equalized if `card.equalized` is.
        """
        count = len(self._strips(pixels))
        wanted = np.hstack(
            [checked_angles(gaze, "gaze", count), checked_angles(head, "head", count)]
        )
        return self.variants(pixels, wanted[:, None], equalized)[:, 0]

    def variants(
        self,
        pixels: ArrayLike,
        wanted: np.ndarray,
        equalized: bool = False,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return (N, K) strips for (N, K, 4) labels, reading each input once. NaN keeps an angle.

        `own` gives the inputs' (N, 4) labels, in place of the task network's estimate.
        """
        self.card.require("gaze")
        if not np.isnan(wanted[..., 2:]).all():
            self.card.require("head")
        networks, crop, count = self._networks, self.card.virtual_camera, wanted.shape[1]

        def draw(chunk: _Chunk) -> Tensor:
            images, rows = chunk.images, chunk.rows
            input_angles = partial(self._input_angles, chunk, own)
            drawn = networks.redirector(images, images.new_tensor(wanted[rows]), input_angles)
            return to_pixels(drawn, crop).unflatten(0, (-1, count))

        def move(chunk: _Chunk) -> np.ndarray:
            pairs = zip(chunk.pixels, self._fields(chunk, wanted[:, 0, :2], own), strict=True)
            return np.array([moved(strip, *enlarged(f, strip.shape)) for strip, f in pairs])

        has_flow = "flow" in self.card.abilities and not self.hardware.is_gpu
        work = move if has_flow and count == 1 and np.isnan(wanted[..., 2:]).all() else draw
        drawn = self._run(work, pixels, equalized, count).astype(np.uint8, copy=False)
        return drawn.reshape(-1, count, crop.height, crop.width, 3)

    def flow(
        self,
        pixels: ArrayLike,
        gaze: ArrayLike,
        equalized: bool = False,
        input_angles: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the flow and the residual that give strips another gaze, if the model has them.

        The flow is (N, H, W, 2): the pixels, across and down, from each place to its source. Sample
        a strip there and add the (N, H, W, 3) residual, in grey levels, to get its new picture.
        `input_angles` gives the strips' (N, 4) labels, in place of the task network's estimate.
        """
        self.card.require("flow")
        strips = self._strips(pixels)
        asked, shape = checked_angles(gaze, "gaze", len(strips)), strips.shape[1:]
        flow, residual = (np.empty((*strips.shape[:3], n), np.float32) for n in (2, 3))
        found = self._run(lambda chunk: self._fields(chunk, asked, input_angles), strips, equalized)
        for row, fields in enumerate(found):
            flow[row], residual[row] = enlarged(fields, shape)
        return flow, residual

    def _fields(self, chunk: _Chunk, gaze: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        start, end = self._input_angles(chunk, given), chunk.images.new_tensor(gaze[chunk.rows])
        fields = self._networks.redirector.flow(
            chunk.images, start, end.where(~end.isnan(), start[:, :2])
        )
        fields[:, 2:] *= 127.5
        return fields.cpu().numpy()

    def _input_angles(self, chunk: _Chunk, given: np.ndarray | None) -> Tensor:
        if given is None:
            return self._networks.task_angles(chunk.images)
        return chunk.images.new_tensor(given[chunk.rows])

    def _run(
        self,
        work: Callable[[_Chunk], Tensor | np.ndarray],
        pixels: ArrayLike,
        equalized: bool,
        outputs: int = 1,
    ) -> np.ndarray:
        hardware, strips, results = self.hardware, self._strips(pixels), np.empty(0)
        size = max(1, self._chunk // outputs)
        parts = [slice(start, start + size) for start in range(0, len(strips), size)]

        def run(rows: slice) -> np.ndarray:
            taken = equalize_all(strips[rows], self.card.equalized and not equalized)
            with torch.inference_mode(), hardware.autocast():
                images = to_images(torch.from_numpy(taken).to(hardware.device))
                found = work(_Chunk(rows, taken, images))
            return found.cpu().numpy() if isinstance(found, Tensor) else found

        tasks = 0 if self.is_large or hardware.is_gpu else len(parts)
        with hardware.working(repeats=False), a_core_each(tasks) as threads:
            for rows, found in zip(parts, threads.map(run, parts), strict=True):
                if not rows.start:
                    results = np.empty((len(strips), *found.shape[1:]), found.dtype)
                results[rows] = found
                if time.monotonic() > self._tidied + _TIDY_SECONDS:
                    return_freed_memory()
                    self._tidied = time.monotonic()
        return results

    def _strips(self, pixels: ArrayLike) -> np.ndarray:
        strips, crop = np.asarray(pixels), self.card.virtual_camera
        if strips.dtype != np.uint8 or strips.shape[1:] != (crop.height, crop.width, 3):
            raise GazeError(
                f"Pixels must be uint8 RGB of shape (N, {crop.height}, {crop.width}, 3), "
                f"not {strips.dtype} of shape {strips.shape}."
            )
        return strips

    def estimate_all(self, strips: Strips) -> np.ndarray:
        """Return (N, 4) labels for a dataset, which need not fit in memory."""
        return np.vstack([np.hstack(self.estimate(p, strips.equalized)) for p in strips.batches()])


def checked_angles(
    values: ArrayLike | None, name: str, count: int, limit: float = np.pi / 2
) -> np.ndarray:
    """Return (count, 2) angles, where NaN stands for the strip's own."""
    if values is None:
        return np.full((count, 2), np.nan, np.float32)
    angles = np.asarray(values, np.float32)
    if angles.shape not in ((2,), (1, 2), (count, 2)):
        raise GazeError(f"{name} must have shape (2,) or ({count}, 2), not {angles.shape}.")
    if not (np.abs(angles) <= limit).all():
        raise GazeError(
            f"{name} must be finite and within {limit:.2f}. Angles are radians, not degrees."
        )
    return np.broadcast_to(angles, (count, 2))
