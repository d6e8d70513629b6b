"""Training a network to read gaze and head pose: the task network (appendix B), or a judge."""

import copy
import math
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ...data.augmentation import JITTER_DICE, augmented, jittered
from ...data.datasets import LabelledStrips
from ...data.images import to_images
from ...data.samplers import ShuffledSampler
from ...models.estimator import imagenet_start
from ...nn.geometry import label_errors
from ...nn.layers import placed
from ...runtime.runtime import Runtime
from ..module import Batch, ParamGroup, TrainingModule, TrainInputs, Update

_AUGMENTATION_STREAM = 2


class EstimatorModule(TrainingModule):
    def __init__(self, inputs: TrainInputs, runtime: Runtime) -> None:
        super().__init__(inputs, runtime)
        best, self._val = self.bundle.estimator, cast(LabelledStrips, inputs.others)
        if self.config.imagenet:
            best.load_state_dict(imagenet_start(self.config.network.architecture), strict=False)
        self._order = ShuffledSampler(len(self.source), self.batch_size, (self.config.seed, 0))
        self._network = placed(copy.deepcopy(best), self.device)
        self.param_groups = {"estimator": ParamGroup(self._network)}
        self.state["best"] = best
        # Degrees. No error reaches this, so the first validation always sets a best.
        self.state.register_buffer("best_error", torch.tensor(1000.0))
        self._fast_errors = runtime.fast(self._errors)

    def batch(self, step: int) -> dict[str, Any]:
        indices = self._order.indices(step)[self.share]
        batch = {"pixels": self.source.pixels(indices), "labels": self.source.labels[indices]}
        if self.config.augment:
            rng = np.random.default_rng([self.config.seed, _AUGMENTATION_STREAM, step])
            batch["dice"] = rng.random((self.batch_size, 7), np.float32)[self.share]
            batch["grain"] = rng.standard_normal((*self._network.size, 3), np.float32)
            if self.config.augment == "strong":
                batch["jitter"] = rng.random((self.batch_size, JITTER_DICE), np.float32)[self.share]
        return batch

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        gaze, head = self._fast_errors({k: v for k, v in batch.items() if k != "logged"}).mean(0)
        update("estimator", gaze + head)
        return {"gaze_error": gaze, "head_error": head}

    def _errors(self, batch: Batch) -> Tensor:
        images, labels = to_images(batch["pixels"], self._network.size), batch["labels"]
        if "jitter" in batch:
            images = jittered(images, batch["jitter"])
        if "dice" in batch:
            images, labels = augmented(images, labels, batch["dice"], batch["grain"])
        return label_errors(self._network(images.expand(-1, 3, -1, -1)), labels)

    def validate(self, steps: int) -> dict[str, float]:
        if steps % self.config.validate_every and steps != self.schedule.steps:
            return {}
        each = {
            number: self._validation_errors(np.arange(start, end))
            for number, (start, end) in enumerate(pairwise(self._val.starts), 1)
            if end > start
        }
        # Each source counts the same, or a large one alone would choose the weights.
        names = next(iter(each.values()), ())
        errors = {name: fmean(own[name] for own in each.values()) for name in names}
        best, total = self.state.get_buffer("best_error"), math.fsum(errors.values())
        if total <= best:  # With nobody to validate on, this keeps the last weights.
            best.fill_(total)
            self.bundle.estimator.load_state_dict(self._network.state_dict())
        for number, own in each.items() if len(self._val.parts) > 1 else ():
            errors |= {f"{name}_source_{number}": error for name, error in own.items()}
        return errors

    @torch.no_grad()
    def _validation_errors(self, rows: np.ndarray) -> dict[str, float]:
        hardware, processes = self.runtime.hardware, self.runtime.processes
        mine = rows[processes.rank :: processes.count]
        total = torch.zeros(2, device=hardware.device)
        self._network.eval()
        for start in range(0, len(mine), self.batch_size):
            indices = mine[start : start + self.batch_size]
            arrays = {"pixels": self._val.pixels(indices), "labels": self._val.labels[indices]}
            batch = {name: torch.from_numpy(a).to(hardware.device) for name, a in arrays.items()}
            with hardware.autocast():
                total += self._errors(batch).sum(0)
        self._network.train()
        gaze, head = (processes.total(total) / len(rows)).tolist()
        return {"val_gaze_error": gaze, "val_head_error": head}

    def export(self, path: Path, steps: int) -> None:
        """Only at the end: a half-trained judge or task network would spoil results silently."""
        if steps == self.schedule.steps:
            self.bundle.save(path, steps)
