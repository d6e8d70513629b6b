"""The training loop. Running it again on the same folder carries on."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.progress import progress_bar
from gazeprep.runtime.machine import on_stop_signals

from ..tensor_files import read_tensors, under, write_tensors
from .module import TrainingModule
from .run_folder import Log, RunFolder
from .step_runner import StepRunner
from .validator import Validator

SAVE_SECONDS = 300
_VALIDATIONS, _MOST_STEPS_UNVALIDATED = 20, 1000


class Stopped(GazeError):
    """A signal ended the run, after it had saved."""

    def __init__(self, steps: int) -> None:
        super().__init__(f"Stopped and saved at step {steps}. The same line carries on.")


@dataclass(frozen=True)
class Pace:
    """How often a run logs and saves, and how it feeds its steps. None of it changes the result.

    `readers` is the number of threads that read batches ahead.
    """

    log_every: int = 100
    save_every: int | None = None
    """Steps. A run also saves every five minutes, at its end, and when it is told to stop."""
    readers: int | None = None
    cuda_graphs: bool = False
    """Replay each step as one CUDA graph. Only for one process, and not in fp16."""
    progress: bool = True

    def __post_init__(self) -> None:
        if self.log_every < 1 or (self.save_every is not None and self.save_every < 1):
            raise GazeError("--log-every and --save-every must be at least 1.")

    def saves_at(self, steps: int, until: int) -> bool:
        return steps == until or steps % (self.save_every or until) == 0


class TrainingLoop:
    def __init__(
        self, module: TrainingModule, folder: RunFolder, pace: Pace, validator: Validator | None
    ) -> None:
        self._validator = validator
        self._module, self._runtime, self._folder, self._pace = module, module.runtime, folder, pace
        self._runner = StepRunner(module, pace.cuda_graphs)
        self._log: Log | None = None
        self.steps, self.seconds = 0, 0.0
        if folder.checkpoint.exists():
            tensors, facts = read_tensors(folder.checkpoint)
            module.state.load_state_dict(under("state.", tensors))
            self._runner.optimizers.restore(under("optimizer.", tensors))
            self.steps, self.seconds = facts["steps"], facts["seconds"]
        self._saved_steps = self.steps

    def run(self, until: int) -> None:
        processes, pace = self._runtime.processes, self._pace
        with ExitStack() as stack:
            if processes.writes:
                self._log = stack.enter_context(closing(Log(self._folder, self.steps)))
                if self.steps:  # A crash can come between the checkpoint and the model.
                    self._export(self._log, with_picture=self.steps >= until)
            shown = pace.progress and processes.writes and self.steps < until
            bar = stack.enter_context(
                progress_bar(self._folder.path.name, until, "step", shown, self.steps)
            )
            batches = stack.enter_context(
                self._runner.batches(range(self.steps, until), pace.readers)
            )
            signalled = stack.enter_context(stop_requests())
            saved_at = time.monotonic()
            origin = saved_at - self.seconds
            # Any loss that is not finite stays in this sum, so a GPU is asked only now and then.
            running = torch.zeros((), device=self._runtime.hardware.device)
            for batch in batches:
                steps = self.steps + 1
                logged = steps % pace.log_every == 0 or steps in (1, until)
                losses = self._runner.take(self.steps, batch, logged)
                self.steps = steps
                running += torch.stack(list(losses.values())).sum()
                stops, due = processes.anyone(
                    signalled.is_set(), time.monotonic() - saved_at > SAVE_SECONDS
                )
                saves = stops or due or pace.saves_at(steps, until)
                if logged or saves or not self._runtime.hardware.is_gpu:
                    self._require_finite([processes.total(running.clone())])
                values = self._runner.means(losses) if logged else {}
                values |= self._module.validate(steps) | self._validated(until)
                self.seconds = time.monotonic() - origin
                if values and self._log:
                    rate = self._module.schedule.rate_at(steps - 1)
                    self._log.record(steps, {"seconds": self.seconds, "rate": rate, **values})
                    bar.set_postfix({k: f"{v:.3g}" for k, v in list(values.items())[:3]}, False)
                bar.update()
                if saves:
                    self._save(with_picture=not stops)
                    saved_at = time.monotonic()
                if stops:
                    raise Stopped(steps)
        processes.wait()

    def _validated(self, until: int) -> dict[str, float]:
        every = min(_MOST_STEPS_UNVALIDATED, math.ceil(self._module.schedule.steps / _VALIDATIONS))
        is_due = self.steps % every == 0 or self.steps == until
        validator = self._validator if self._log and is_due else None
        return validator(self._runtime.hardware) if validator else {}

    def _require_finite(self, tensors: list[Tensor]) -> None:
        if all(math.isfinite(tensor.abs().max()) for tensor in tensors):
            return
        kept = f"The checkpoint of step {self._saved_steps} is intact" if self._saved_steps else ""
        raise GazeError(
            f"The loss or a weight is not finite at step {self.steps}, so training stopped. "
            f"{kept or 'Nothing was saved'}. Try --precision fp32, or a lower schedule.rate."
        )

    def _save(self, with_picture: bool) -> None:
        state, moments = self._module.state.state_dict(), self._runner.optimizers.tensors()
        self._require_finite([*state.values(), *moments.values()])
        if self._log:
            tensors = {f"state.{name}": tensor for name, tensor in state.items()}
            tensors |= {f"optimizer.{name}": tensor for name, tensor in moments.items()}
            # The step is also the position in the schedule and in the order of the strips.
            facts = {"steps": self.steps, "seconds": self.seconds}
            write_tensors(self._folder.checkpoint, tensors, facts)
            self._export(self._log, with_picture)
        self._saved_steps = self.steps
        self._runtime.processes.wait()

    def _export(self, log: Log, with_picture: bool) -> None:
        self._module.export(self._folder.model, self.steps)
        if with_picture and (picture := self._module.picture()) is not None:
            log.picture(self.steps, picture)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM wait for the end of the step. A second Ctrl-C does not."""
    requested, interrupts = threading.Event(), []

    def request(number: int, _frame: object) -> None:
        interrupts.append(number)
        requested.set()
        # torchrun passes the terminal's Ctrl-C on, so its processes get two for the first.
        if interrupts.count(signal.SIGINT) > 1 + torch.distributed.is_initialized():
            raise KeyboardInterrupt

    with on_stop_signals(request):
        yield requested
