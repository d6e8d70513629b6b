"""One step of CUDA-GHR (section 3). In every joined batch, the source comes before the target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import Networks, Recipe
from ..geometry import label_errors
from ..images import tiled, to_images, to_pixels
from ..model_file import Bundle
from ..networks.discriminators import GENERATED, REAL, Critics, cross_entropy
from ..networks.layers import frozen, placed
from ..networks.perceptual import Perceptual, random_features, vgg16
from ..networks.redirector import Redirector
from ..presets import PRESETS
from ..training.lesson import Batch, Learner, Lesson, Update
from ..training.runtime import Runtime
from ..training.strips import LabelledStrips, Shuffled, Strips
from .method import Materials, Method

DOMAINS = ("source", "target")
LOSSES = ("reconstruction", "perceptual", "consistency", "adversarial", "feature")
TARGET, SOURCE = 0, 1
_SAMPLES = 6


@dataclass(frozen=True)
class Mode:
    unread: tuple[str, ...]
    """The domains with strips that the task network has not read yet."""
    trained: tuple[str, ...] = LOSSES
    """The losses with a weight."""
    measured: tuple[str, ...] = LOSSES
    """Those, and the rest when the step is logged."""


class CudaGhr(Lesson[Mode]):
    def __init__(
        self,
        recipe: Recipe,
        bundle: Bundle,
        perceptual: Perceptual,
        source: LabelledStrips,
        target: Strips,
        runtime: Runtime,
    ) -> None:
        device, dtype = runtime.hardware.device, runtime.hardware.dtype
        self.schedule, self.batch_size = recipe.schedule, recipe.batch_size
        self._recipe, self._bundle, self._runtime = recipe, bundle, runtime
        self._source, self._strips = source, {"source": source, "target": target}
        self._orders = {
            domain: Shuffled(len(self._strips[domain]), self.batch_size, (recipe.seed, stream))
            for stream, domain in enumerate(DOMAINS)
        }
        self._redirector = placed(bundle.redirector, device)
        self._critics = placed(bundle.critics, device)
        self._task = frozen(bundle.estimator, device, dtype)
        self._perceptual = frozen(perceptual, device, dtype)
        self._dtype = self._redirector.generator.constant.dtype
        self.learners = {
            "critics": Learner(self._critics, recipe.discriminator_rate),
            "redirector": Learner(self._redirector),
        }
        # The task network's reading of each real strip, kept from the first epoch. It is part of
        # the checkpoint, which only ever resumes with the same network and files.
        self._readings = nn.Module()
        for domain, strips in self._strips.items():
            table = torch.zeros(len(strips), 4, dtype=self._dtype, device=device)
            self._readings.register_buffer(domain, table)
        self.state = nn.ModuleDict(
            {"redirector": self._redirector, "critics": self._critics, "readings": self._readings}
        )
        self._fast_read = runtime.fast(self._read)
        self._fast_draw = runtime.learning(self._redirector, self._draw)
        self._fast_critics_loss = runtime.learning(self._critics, self._critics_loss)
        self._fast_fooling = runtime.fast(self._fooling)
        self._fast_perceptual = runtime.frozen_loss(self._perceptual, self._perceptual)
        self._fast_misreading = runtime.frozen_loss(self._misreading, self._task)

    def batch(self, step: int) -> dict[str, np.ndarray]:
        share, batch = self._runtime.processes.share(self.batch_size), {}
        for domain, strips in self._strips.items():
            batch[f"{domain}_indices"] = indices = self._orders[domain].indices(step)
            batch[f"{domain}_pixels"] = strips.pixels(indices[share])
        batch["labels"] = self._source.labels[batch["source_indices"][share]]
        batch["weights"] = np.array(list(self._weights(step).values()), np.float32)
        return batch

    def _weights(self, step: int) -> dict[str, float]:
        weights = {name: getattr(self._recipe.weights, name) for name in LOSSES}
        return weights | {"consistency": self._recipe.consistency_at(step)}

    def mode(self, step: int, logged: bool) -> Mode:
        trained = tuple(name for name, weight in self._weights(step).items() if weight)
        unread = tuple(domain for domain in DOMAINS if self._orders[domain].is_new(step))
        return Mode(unread, trained, LOSSES if logged else trained)

    def step(self, batch: Batch, mode: Mode, update: Update) -> dict[str, Tensor]:
        pixels = torch.cat([batch["source_pixels"], batch["target_pixels"]])
        real = to_images(pixels, self._redirector.downscale, self._dtype)
        readings = self._readings_of(batch, mode.unread)
        # One forward pass serves both updates: the first changes none of the weights in it.
        codes, drawn = self._fast_draw(real, batch["labels"].to(self._dtype), readings)
        rebuilt = drawn[: len(real)]
        critics_loss = self._fast_critics_loss(real, rebuilt.detach(), codes.detach())
        update("critics", critics_loss)

        losses = {"reconstruction": len(DOMAINS) * F.l1_loss(rebuilt, real)}
        if "perceptual" in mode.measured:
            with torch.set_grad_enabled("perceptual" in mode.trained):
                losses["perceptual"] = len(DOMAINS) * self._fast_perceptual(rebuilt, real)
        if "consistency" in mode.measured:
            with torch.set_grad_enabled("consistency" in mode.trained):
                losses["consistency"] = self._consistency(drawn, readings)
        self._critics.requires_grad_(False)
        losses["adversarial"], losses["feature"] = self._fast_fooling(rebuilt, codes)
        self._critics.requires_grad_(True)
        weights = dict(zip(LOSSES, batch["weights"], strict=True))
        update("redirector", torch.stack([weights[name] * losses[name] for name in losses]).sum())
        return losses | {"discriminators": critics_loss}

    @torch.no_grad()
    def _readings_of(self, batch: Batch, unread: tuple[str, ...]) -> Tensor:
        processes, found = self._runtime.processes, []
        for domain in DOMAINS:
            table, indices = self._readings.get_buffer(domain), batch[f"{domain}_indices"]
            if domain in unread:
                fresh = self._fast_read(batch[f"{domain}_pixels"])
                table.index_copy_(0, indices, processes.joined(fresh, self.batch_size))
            found.append(table.index_select(0, indices[processes.share(self.batch_size)]))
        return torch.cat(found)

    def _read(self, pixels: Tensor) -> Tensor:
        return self._task(to_images(pixels, self._task.config.downscale, self._dtype))

    def _draw(self, real: Tensor, labels: Tensor, readings: Tensor) -> tuple[Tensor, Tensor]:
        """Both domains' codes, and four batches of images: the source, the target, and the target
        with the source's gaze and then with its head pose.
        """
        count, pseudo = len(labels), readings[len(labels) :]
        appearance = self._redirector.appearance(real)
        gazes = torch.cat([labels[:, :2], pseudo[:, :2], labels[:, :2]])
        codes = self._redirector.codes(torch.cat([appearance, appearance[count:]]), gazes)
        heads = torch.cat([labels[:, 2:], pseudo[:, 2:], pseudo[:, 2:], labels[:, 2:]])
        each = torch.arange(3 * count, device=real.device)
        which = torch.cat([each, each[count : 2 * count]])
        return codes[: 2 * count], self._redirector.generator(codes, heads, which)

    def _critics_loss(self, real: Tensor, rebuilt: Tensor, codes: Tensor) -> Tensor:
        source, target = self._critics.latent(codes).chunk(2)
        total = cross_entropy(source, SOURCE) + cross_entropy(target, TARGET)
        critics = (self._critics.source, self._critics.target)
        for critic, *images in zip(critics, real.chunk(2), rebuilt.chunk(2), strict=True):
            on_real, on_rebuilt = critic(torch.cat(images)).chunk(2)
            total = total + cross_entropy(on_real, REAL) + cross_entropy(on_rebuilt, GENERATED)
        return total / 2

    def _fooling(self, rebuilt: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The adversarial and the feature loss."""
        source, target = rebuilt.chunk(2)
        adversarial = cross_entropy(self._critics.source(source), REAL)
        adversarial = adversarial + cross_entropy(self._critics.target(target), REAL)
        source, target = self._critics.latent(codes).chunk(2)
        return adversarial, (cross_entropy(source, TARGET) + cross_entropy(target, SOURCE)) / 2

    def _consistency(self, drawn: Tensor, readings: Tensor) -> Tensor:
        """Equations 8 and 9: the sum of eight mean angles, in degrees."""
        source, target = readings.chunk(2)
        new_gaze = torch.cat([source[:, :2], target[:, 2:]], 1)
        new_head = torch.cat([target[:, :2], source[:, 2:]], 1)
        wanted = torch.cat([readings, new_gaze, new_head])
        return len(wanted) / len(source) * self._fast_misreading(drawn, wanted)

    def _misreading(self, drawn: Tensor, wanted: Tensor) -> Tensor:
        return label_errors(self._task(drawn), wanted).sum(1).mean()

    @torch.no_grad()
    def picture(self) -> np.ndarray:
        """Columns: source, rebuilt, target, rebuilt, with the source's gaze, with its head pose."""
        hardware = self._runtime.hardware
        arrays = [strips.pixels(strips.spread(_SAMPLES)) for strips in self._strips.values()]
        pixels = torch.from_numpy(np.concatenate(arrays)).to(hardware.device)
        labels = torch.from_numpy(self._source.labels[self._source.spread(_SAMPLES)])
        real = to_images(pixels, self._redirector.downscale, self._dtype)
        with hardware.autocast():
            _, drawn = self._draw(real, labels.to(real), self._read(pixels))
        source, *target = np.split(to_pixels(drawn).cpu().numpy(), 4)
        return tiled(np.stack([arrays[0], source, arrays[1], *target], 1))

    def export(self, path: Path, steps: int) -> None:
        self._bundle.save(path, steps)


def _networks(settings: Mapping[str, Any]) -> dict[str, nn.Module]:
    config = Networks(**settings)
    return {"redirector": Redirector(config), "critics": Critics(config)}


def _prepare(recipe: Recipe, materials: Materials) -> Callable[[Runtime], Lesson]:
    features = vgg16() if recipe.perceptual_network == "vgg16" else random_features()
    return partial(CudaGhr, recipe, materials.bundle, features, materials.source, materials.target)


METHOD = Method(PRESETS, _networks, _prepare, uses_target=True)
