"""Training a network to read gaze and head pose: the task network (appendix B), or a judge."""

import copy
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import EstimatorRecipe
from ..geometry import label_errors
from ..images import image_size, to_images
from ..model_file import Bundle
from ..networks.layers import placed
from ..training.lesson import Batch, Learner, Lesson, Update
from ..training.runtime import Runtime
from ..training.strips import LabelledStrips, Shuffled

_AUGMENTATION_STREAM = 2


class EstimatorLesson(Lesson[None]):
    def __init__(
        self,
        recipe: EstimatorRecipe,
        bundle: Bundle,
        train: LabelledStrips,
        val: LabelledStrips,
        runtime: Runtime,
    ) -> None:
        self.schedule, self.batch_size = recipe.schedule, recipe.batch_size
        self._recipe, self._bundle, self._runtime = recipe, bundle, runtime
        self._train, self._val = train, val
        self._order = Shuffled(len(train), self.batch_size, (recipe.seed, 0))
        self._network = placed(copy.deepcopy(bundle.estimator), runtime.hardware.device)
        self.learners = {"estimator": Learner(self._network)}
        self.state = nn.ModuleDict({"estimator": self._network, "best": bundle.estimator})
        # Degrees. No error reaches this, so the first review always sets a best.
        self.state.register_buffer("best_error", torch.tensor(1000.0))
        self._fast_errors = runtime.learning(self._network, self._errors)

    def batch(self, step: int) -> dict[str, np.ndarray]:
        share = self._runtime.processes.share(self.batch_size)
        indices = self._order.indices(step)[share]
        batch = {"pixels": self._train.pixels(indices), "labels": self._train.labels[indices]}
        if self._recipe.augment:
            rng = np.random.default_rng([self._recipe.seed, _AUGMENTATION_STREAM, step])
            batch["dice"] = rng.random((self.batch_size, 7), np.float32)[share]
            size = image_size(self._recipe.network.downscale)
            batch["grain"] = rng.standard_normal((*size, 3), np.float32)
        return batch

    def mode(self, step: int, logged: bool) -> None:
        return None

    def step(self, batch: Batch, mode: None, update: Update) -> dict[str, Tensor]:
        gaze, head = self._fast_errors(dict(batch)).mean(0)
        update("estimator", gaze + head)
        return {"gaze_error": gaze, "head_error": head}

    def _errors(self, batch: Batch) -> Tensor:
        images, labels = to_images(batch["pixels"], self._recipe.network.downscale), batch["labels"]
        if "dice" in batch:
            images, labels = augmented(images, labels, batch["dice"], batch["grain"])
        return label_errors(self._network(images), labels)

    def review(self, steps: int) -> dict[str, float]:
        if steps % self._recipe.validate_every and steps != self.schedule.steps:
            return {}
        errors = self._validation_errors() if len(self._val) else {}
        best, total = self.state.get_buffer("best_error"), math.fsum(errors.values())
        if total <= best:  # With nobody to validate on, this keeps the last weights.
            best.fill_(total)
            self._bundle.estimator.load_state_dict(self._network.state_dict())
        return errors

    @torch.no_grad()
    def _validation_errors(self) -> dict[str, float]:
        hardware, processes = self._runtime.hardware, self._runtime.processes
        mine = np.arange(len(self._val))[processes.rank :: processes.count]
        total = torch.zeros(2, device=hardware.device)
        self._network.eval()
        for start in range(0, len(mine), self.batch_size):
            indices = mine[start : start + self.batch_size]
            arrays = {"pixels": self._val.pixels(indices), "labels": self._val.labels[indices]}
            batch = {name: torch.from_numpy(a).to(hardware.device) for name, a in arrays.items()}
            with hardware.autocast():
                total += self._errors(batch).sum(0)
        self._network.train()
        gaze, head = (processes.total(total) / len(self._val)).tolist()
        return {"val_gaze_error": gaze, "val_head_error": head}

    def export(self, path: Path, steps: int) -> None:
        """Only at the end: a half-trained judge or task network would spoil results silently."""
        if steps == self.schedule.steps:
            self._bundle.save(path, steps)


def augmented(images: Tensor, labels: Tensor, dice: Tensor, grain: Tensor) -> tuple[Tensor, Tensor]:
    """Mirroring, blur, colour and noise. `dice` is (N, 7) in 0..1, and `grain` one normal image."""
    mirror, blur, noise, brightness = dice[:, :4, None, None, None].unbind(1)
    mirrored = mirror < 0.5
    images = torch.where(mirrored, images.flip(3), images)
    pitches, yaws = labels[:, 0::2], labels[:, 1::2]
    labels = torch.stack([pitches, torch.where(mirrored[:, 0, 0], -yaws, yaws)], 2).flatten(1)
    blurred = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images.lerp(blurred, (2 * blur - 1).clamp_min(0))
    images = images * (0.8 + 0.4 * dice[:, 4:, None, None]) + 0.2 * (brightness - 0.5)
    return images + 0.06 * noise * grain.permute(2, 0, 1), labels
