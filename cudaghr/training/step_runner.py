"""Taking steps: batches are read ahead, and on a GPU each step can be one CUDA graph."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.runtime.workers import thread_workers

from .module import Batch, TrainingModule
from .optimizers import Optimizers

STEPS_BEFORE_CAPTURE = 3
"""These compile, choose cuDNN's algorithms and make Adam's state, which capture forbids."""
_GPU_READERS = 4


def variant(batch: Batch) -> Hashable:
    """Return a batch's values that are not arrays, which decide what operations its step runs."""
    return tuple(value for value in batch.values() if not isinstance(value, np.ndarray))


class StepRunner:
    def __init__(self, module: TrainingModule, captures: bool = False) -> None:
        runtime = module.runtime
        self.optimizers = Optimizers(module, runtime)
        self._module, self._hardware = module, runtime.hardware
        self._captures = captures and self._hardware.is_gpu
        if self._captures and (runtime.processes.count > 1 or self._hardware.precision == "fp16"):
            raise GazeError("--cuda-graphs needs a single process, and bf16 or fp32.")
        self._inputs: dict[str, Tensor] = {}
        self._taken: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, dict[str, Tensor]]] = {}

    @contextmanager
    def batches(
        self, steps: Iterable[int], readers: int | None = None
    ) -> Iterator[Iterator[Batch]]:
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
            yield threads.map(self._module.batch, steps)
        if stream:
            stream.synchronize()

    def take(self, step: int, batch: Batch, logged: bool) -> dict[str, Tensor]:
        self.optimizers.set_rate(self._module.schedule.rate_at(step))
        mode, batch = (variant(batch), logged), self.on_device(batch) | {"logged": logged}
        self._taken[mode] += 1
        if not self._captures or self._taken[mode] <= STEPS_BEFORE_CAPTURE:
            return self._step(batch)
        if mode not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            # The graphs never run together, so they can share their memory.
            pool = next((other.pool() for other, _ in self._graphs.values()), None)
            stream = torch.cuda.current_stream()
            with self.optimizers.capturable(), torch.cuda.graph(graph, pool, stream):
                self._graphs[mode] = graph, self._step(batch)
        graph, losses = self._graphs[mode]
        graph.replay()
        return losses

    def _step(self, batch: Batch) -> dict[str, Tensor]:
        losses = self._module.step(batch, self.optimizers)
        return {name: loss.detach() for name, loss in losses.items()}

    def on_device(self, batch: Batch) -> dict[str, Any]:
        """On a GPU, arrays always go to the same addresses, which a graph has recorded."""
        tensors = {k: torch.from_numpy(v) for k, v in batch.items() if isinstance(v, np.ndarray)}
        if not self._hardware.is_gpu:
            return {**batch, **tensors}
        for name, tensor in tensors.items():
            if name not in self._inputs:
                self._inputs[name] = torch.empty_like(tensor, device=self._hardware.device)
            self._inputs[name].copy_(tensor.pin_memory(), non_blocking=True)
        return {**batch, **self._inputs}

    def means(self, losses: Mapping[str, Tensor]) -> dict[str, float]:
        """Return each loss over the whole batch, of all processes."""
        processes = self._module.runtime.processes
        weight = processes.weight(self._module.batch_size) / processes.count
        means = processes.total(torch.stack(list(losses.values())) * weight)
        return dict(zip(losses, means.tolist(), strict=True))
