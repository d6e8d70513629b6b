"""A few training steps: timed, and compared with the same steps in eager fp32 on the CPU."""

import time
from collections import defaultdict
from dataclasses import dataclass

import psutil
import torch
from torch import Tensor

from gazeprep.errors import GazeError

from ..hardware import Hardware
from ..training.lesson import Lesson
from ..training.loop import Pace
from ..training.runtime import Runtime
from ..training.stepper import STEPS_BEFORE_CAPTURE, Stepper
from .stages import Stage

REFERENCE = Hardware(torch.device("cpu"))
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
    def __init__(self, stage: Stage, runtime: Runtime, pace: Pace) -> None:
        self.stage, self.hardware = stage, runtime.hardware
        self._processes, self._readers = runtime.processes, pace.readers
        self._lesson = lesson = stage.lesson(runtime)
        # Untrained networks skip to late steps here, so they keep the first step's gentle rate.
        rate = {"rate": lesson.schedule.rate_at(0), "warm_up": 0, "decay": "staircase", "factor": 1}
        lesson.schedule = lesson.schedule.model_copy(update=rate)
        self._stepper = Stepper(lesson, runtime, pace.cuda_graphs)

    def timing(self) -> Timing:
        lesson, device = self._lesson, self.hardware.device
        if self.hardware.is_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
        alike = defaultdict(list)
        for place in range(_PLACES):
            step = (2 * place + 1) * lesson.schedule.steps // (2 * _PLACES)
            alike[lesson.mode(step, logged=False)].append(step)
        seconds = 0.0
        for steps in alike.values():
            warm_up = STEPS_BEFORE_CAPTURE + 1 if self.hardware.is_gpu else 1
            self._repeat(steps[0], warm_up, _WARM_UP_SECONDS)
            seconds += self._repeat(steps[0], 2, _TIMED_SECONDS) * len(steps) / _PLACES
        # Training keeps the memory that it frees, so what it holds now is its peak.
        peak = psutil.Process().memory_info().rss
        if self.hardware.is_gpu:
            peak = torch.cuda.max_memory_reserved(device)
        saved = [*lesson.state.state_dict().values(), *self._stepper.updates.tensors().values()]
        return Timing(lesson.schedule.steps, seconds, peak, sum(t.nbytes for t in saved))

    def _repeat(self, step: int, fewest: int, seconds: float) -> float:
        """Take that step on new batches for a while, and return the seconds that one takes."""
        with self._stepper.batches(range(step, 2**62), self._readers) as batches:
            self._wait()
            start, count = time.perf_counter(), 0
            for count, batch in enumerate(batches, 1):
                self._stepper.take(step, batch, logged=False)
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
        reference = Trial(self.stage, Runtime(REFERENCE, self._processes), Pace())
        places = [(0, True), (self._lesson.schedule.steps - 1, False)]
        unlike = {self._lesson.mode(*place): place for place in places}
        return [self._compare(reference, *place) for place in unlike.values()]

    def _compare(self, reference: "Trial", step: int, logged: bool) -> Comparison:
        """Both start from the same state, because rounding grows from step to step."""
        updates = self._stepper.updates
        for name, tensor in updates.tensors().items():
            if name.endswith((".exp_avg", ".momentum_buffer")):
                tensor.zero_()  # Momentum would hide a wrong gradient.
        for _ in range(_MOST_OVERFLOWS):
            reference._lesson.state.load_state_dict(self._lesson.state.state_dict())
            reference._stepper.updates.restore(updates.tensors())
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
        before = _weights(self._lesson)
        with self._stepper.batches(range(step, step + 1), readers=0) as batches:
            losses = self._stepper.take(step, next(batches), logged)
        weight = self._processes.weight(self._lesson.batch_size) / self._processes.count
        means = self._processes.total(torch.stack(list(losses.values())) * weight)
        changes = [new - old for new, old in zip(_weights(self._lesson), before, strict=True)]
        return dict(zip(losses, means.tolist(), strict=True)), changes


def _weights(lesson: Lesson) -> list[Tensor]:
    return [
        torch.cat([p.detach().flatten() for p in learner.network.parameters()]).cpu().double()
        for learner in lesson.learners.values()
    ]
