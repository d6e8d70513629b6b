"""A run from its plan to its end: the folder, the hardware, the processes and the loop."""

import sys
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gazeprep.errors import GazeError

from ..models.bundle import Bundle
from ..models.estimator import Estimator
from ..runtime.hardware import Hardware, can_compile, pick_device, supports
from ..runtime.processes import Processes, joined_processes
from ..runtime.runtime import Runtime
from ..tensor_files import steps_in
from .loop import Pace, TrainingLoop
from .module import TrainingModule, TrainInputs
from .run_folder import RunFolder
from .validator import Validator

TASK = "task"


@dataclass(frozen=True)
class Options:
    """Where and how to train: the device, the precision, and whether to use `torch.compile`.

    None is the fastest safe choice, and on resuming it is the choice that was made at first.
    `overwrite` lets a run replace another's folder. `dry_run` only resolves the settings.
    """

    device: str | None = None
    precision: str | None = None
    compile: bool | None = None
    pace: Pace = field(default_factory=Pace)
    overwrite: bool = False
    dry_run: bool = False

    def processes(self) -> Processes:
        return joined_processes(pick_device(self.device))


@dataclass(frozen=True)
class Outcome:
    folder: Path
    config: dict[str, Any]
    steps: int = 0
    last: dict[str, float] = field(default_factory=dict)
    """The last line of metrics.jsonl."""


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    identity: dict[str, Any]
    """Everything that decides the result. A folder is resumed only by an equal one."""
    paths: dict[str, str]
    until: int
    module: type[TrainingModule]
    inputs: TrainInputs
    needs: dict[str, Run] = field(default_factory=dict)
    """The estimators to train first: the method's helpers, and `task` for its task network."""

    def destination(self, options: Options) -> RunFolder:
        return self.folder.destination(self.identity, self.until, options.overwrite)

    def hardware(self, options: Options) -> Hardware:
        precision, compiles = options.precision, options.compile
        if stored := self.destination(options).resumed(self.identity):
            device, before = pick_device(options.device), stored["execution"]
            if precision is None and supports(device, before["precision"]):
                precision = before["precision"]
            if compiles is None:
                compiles = before["compile"] and can_compile(device)
        return Hardware.for_networks(self.inputs.bundle, options.device, precision, compiles)

    def plan(self, options: Options) -> Outcome:
        hardware = self.hardware(options)
        execution = {
            "device": hardware.device.type,
            "precision": hardware.precision,
            "compile": hardware.compiles,
            "steps": self.until,
        }
        config = {"identity": self.identity, "inputs": self.paths, "execution": execution}
        return Outcome(self.folder.path, config)

    def finished(self, options: Options) -> Path:
        """Return the model file, after whatever training it still needs."""
        folder, processes = self.folder, options.processes()
        is_done = folder.resumed(self.identity) and steps_in(folder.model)
        if processes.anyone(not is_done)[0]:
            self.train(replace(options, overwrite=False))
        elif processes.writes:
            folder.tidy()
        return folder.model

    def _trained_estimator(self, name: str, options: Options) -> Estimator:
        own = self.destination(options)
        if name == TASK and own.resumed(self.identity) and own.model.exists():
            with suppress(GazeError):  # The one that it started with, unless that is damaged.
                return Bundle.read(own.model).estimator
        return Bundle.read(self.needs[name].finished(options)).estimator

    def train(self, options: Options, validator: Validator | None = None) -> Outcome:
        plan = self.plan(options)
        if options.dry_run:
            return plan
        processes, config = options.processes(), plan.config
        processes.share(self.inputs.config.batch_size)  # Or this fails after the task network.
        trained = {name: self._trained_estimator(name, options) for name in self.needs}
        if TASK in trained:
            self.inputs.bundle.estimator = trained.pop(TASK)
        runtime = Runtime(self.hardware(options), processes)
        if processes.writes:
            print(f"{self.folder.path}: {runtime.hardware}", file=sys.stderr)
        module = self.module(replace(self.inputs, helpers=trained), runtime)
        processes.wait()  # Everyone has looked at the folder before the writer changes it.
        with self.folder.claimed() if processes.writes else nullcontext():
            processes.wait()
            folder = self.destination(options)
            steps = steps_in(folder.model)
            # A finished model outlives its checkpoint, which people delete to save space.
            trains = steps < self.until or steps <= steps_in(folder.checkpoint)
            processes.wait()
            if trains:
                if processes.writes:
                    folder.begin(config)
                loop = TrainingLoop(module, folder, options.pace, validator)
                loop.run(self.until)
                steps = loop.steps
            if processes.writes and folder != self.folder:
                self.folder.replace_by(folder)
        processes.wait()
        return Outcome(self.folder.path, config, steps, [{}, *self.folder.logged()][-1])
