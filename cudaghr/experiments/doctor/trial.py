"""A few training steps: timed, and compared with the same steps in eager fp32 on the CPU."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import repeat

import psutil
import torch
from torch import Tensor

from gazeprep.errors import GazeError

from ...runtime.runtime import Runtime
from ...training.loop import Pace
from ...training.module import TrainingModule
from ...training.run import Run
from ...training.step_runner import STEPS_BEFORE_CAPTURE, StepRunner, variant
from .stages import EAGER, fresh_module

_WARM_UP_SECONDS, _TIMED_SECONDS = 1, 4
_PLACES = 20
"""A run is sampled at so many places, since its steps do not all have the same losses."""
_MOST_OVERFLOWS = 24


@dataclass(frozen=True)
class Timing:
    steps: int
    step_seconds: float
    """The mean over the run."""
    peak_bytes: int
    checkpoint_bytes: int


@dataclass(frozen=True)
class Comparison:
    losses: dict[str, float]
    expected: dict[str, float]
    cosine: float
    """The least, over the optimizers, between the change in the weights and the expected one."""


class Trial:
    def __init__(self, stage: Run, runtime: Runtime, pace: Pace) -> None:
        self.stage, self.hardware = stage, runtime.hardware
        self._processes, self._readers = runtime.processes, pace.readers
        self._module = module = fresh_module(stage, runtime)
        # Untrained networks skip to late steps here, so they keep the first step's gentle rate.
        rate = {"rate": module.schedule.rate_at(0), "warm_up": 0, "decay": "staircase", "factor": 1}
        module.schedule = module.schedule.model_copy(update=rate)
        self._runner = StepRunner(module, pace.cuda_graphs)

    def timing(self) -> Timing:
        module, device = self._module, self.hardware.device
        if self.hardware.is_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
        alike = defaultdict(list)
        for place in range(_PLACES):
            step = (2 * place + 1) * module.schedule.steps // (2 * _PLACES)
            alike[variant(module.batch(step))].append(step)
        seconds = 0.0
        for steps in alike.values():
            warm_up = STEPS_BEFORE_CAPTURE + 1 if self.hardware.is_gpu else 1
            self._repeat(steps[0], warm_up, _WARM_UP_SECONDS)
            seconds += self._repeat(steps[0], 2, _TIMED_SECONDS) * len(steps) / _PLACES
        # Training keeps the memory that it frees, so what it holds now is its peak.
        peak = psutil.Process().memory_info().rss
        if self.hardware.is_gpu:
            peak = torch.cuda.max_memory_reserved(device)
        saved = [*module.state.state_dict().values(), *self._runner.optimizers.tensors().values()]
        return Timing(module.schedule.steps, seconds, peak, sum(t.nbytes for t in saved))

    def _repeat(self, step: int, fewest: int, seconds: float) -> float:
        """Take that step for a while, and return the seconds that one takes."""
        with self._runner.batches(repeat(step), self._readers) as batches:
            self._wait()
            start, count = time.perf_counter(), 0
            for count, batch in enumerate(batches, 1):
                self._runner.take(step, batch, logged=False)
                is_late = time.perf_counter() - start > seconds
                if self._processes.anyone(is_late and count >= fewest)[0]:
                    break
            self._wait()
            return (time.perf_counter() - start) / count

    def _wait(self) -> None:
        if self.hardware.is_gpu:
            torch.cuda.synchronize(self.hardware.device)

    def comparisons(self) -> list[Comparison]:
        """Compare the first step, with every loss, and the last, as it was timed."""
        reference = Trial(self.stage, replace(EAGER, processes=self._processes), Pace())
        places = [(0, True), (self._module.schedule.steps - 1, False)]
        unlike = {variant(self._module.batch(place[0])): place for place in reversed(places)}
        return [self._compare(reference, *place) for place in unlike.values()]

    def _compare(self, reference: Trial, step: int, logged: bool) -> Comparison:
        """Both start from the same state, because rounding grows from step to step."""
        updates = self._runner.optimizers
        for name, tensor in updates.tensors().items():
            if name.endswith((".exp_avg", ".momentum_buffer")):
                tensor.zero_()  # Momentum would hide a wrong gradient.
        for _ in range(_MOST_OVERFLOWS):
            reference._module.state.load_state_dict(self._module.state.state_dict())
            reference._runner.optimizers.restore(updates.tensors())
            scale = updates.loss_scale
            losses, changes = self._take(step, logged)
            if updates.loss_scale >= scale:
                break
        else:
            raise GazeError("Its gradients overflow at any scale. Try --precision fp32.")
        expected, wanted = reference._take(step, logged)
        cosines = [
            torch.cosine_similarity(*pair, dim=0, eps=1e-30)
            for pair in zip(changes, wanted, strict=True)
            if pair[0].any() or pair[1].any()  # A rate may be zero.
        ]
        return Comparison(losses, expected, torch.tensor([1.0, *cosines]).min().item())

    def _take(self, step: int, logged: bool) -> tuple[dict[str, float], list[Tensor]]:
        """Return the whole batch's losses, and the change in each optimizer's weights."""
        before = _weights(self._module)
        with self._runner.batches(range(step, step + 1), readers=0) as batches:
            losses = self._runner.take(step, next(batches), logged)
        changes = [new - old for new, old in zip(_weights(self._module), before, strict=True)]
        return self._runner.means(losses), changes


def _weights(module: TrainingModule) -> list[Tensor]:
    return [
        torch.cat([p.detach().flatten() for p in group.network.parameters()]).cpu().double()
        for group in module.param_groups.values()
    ]
