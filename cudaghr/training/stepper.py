"""Feeding a lesson's steps: batches read ahead, and on a GPU each step as one CUDA graph."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.workers import thread_workers

from .lesson import Batch, Lesson
from .runtime import Runtime
from .updates import Updates

STEPS_BEFORE_CAPTURE = 3
"""These compile, choose cuDNN's algorithms and make Adam's state, which capture forbids."""
_GPU_READERS = 4


class Stepper:
    def __init__(self, lesson: Lesson, runtime: Runtime, captures: bool) -> None:
        self.updates = Updates(lesson, runtime)
        self._lesson, self._hardware = lesson, runtime.hardware
        self._captures = captures and self._hardware.is_gpu
        if self._captures and (runtime.processes.count > 1 or self._hardware.precision == "fp16"):
            raise GazeError("--cuda-graphs needs a single process, and bf16 or fp32.")
        self._inputs: dict[str, Tensor] = {}
        self._taken: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, dict[str, Tensor]]] = {}

    @contextmanager
    def batches(self, steps: range, readers: int | None = None) -> Iterator[Iterator[Batch]]:
        """Steps are taken inside this. With 0 `readers`, nothing is read ahead."""
        if readers is None:
            readers = _GPU_READERS if self._hardware.is_gpu else 1
        device = self._hardware.device
        # CUDA cannot capture its default stream, and warm-up has to use the one that it captures.
        stream = torch.cuda.Stream(device) if self._captures else None
        if stream:
            torch.cuda.synchronize(device)
        with (
            thread_workers(readers) as threads,
            self._hardware.working(repeats=True),
            torch.cuda.stream(stream) if stream else nullcontext(),
        ):
            arrays = threads.map(self._lesson.batch, steps)
            yield ({name: torch.from_numpy(a) for name, a in batch.items()} for batch in arrays)
        if stream:
            stream.synchronize()

    def take(self, step: int, batch: Batch, logged: bool) -> dict[str, Tensor]:
        self.updates.set_rate(self._lesson.schedule.rate_at(step))
        mode = self._lesson.mode(step, logged)
        if self._hardware.is_gpu:
            batch = self._upload(batch)
        self._taken[mode] += 1
        if not self._captures or self._taken[mode] <= STEPS_BEFORE_CAPTURE:
            return self._step(batch, mode)
        if mode not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            # Modes never run together, so they can share their memory.
            pool = next((other.pool() for other, _ in self._graphs.values()), None)
            stream = torch.cuda.current_stream()
            with self.updates.capturable(), torch.cuda.graph(graph, pool, stream):
                self._graphs[mode] = graph, self._step(batch, mode)
        graph, losses = self._graphs[mode]
        graph.replay()
        return losses

    def _step(self, batch: Batch, mode: Hashable) -> dict[str, Tensor]:
        losses = self._lesson.step(batch, mode, self.updates)
        return {name: loss.detach() for name, loss in losses.items()}

    def _upload(self, batch: Batch) -> Batch:
        """Always to the same addresses, which a graph has recorded."""
        for name, tensor in batch.items():
            if name not in self._inputs:
                self._inputs[name] = torch.empty_like(tensor, device=self._hardware.device)
            self._inputs[name].copy_(tensor.pin_memory(), non_blocking=True)
        return self._inputs
