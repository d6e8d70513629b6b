"""A run from its plan to its end: the folder, the hardware, the processes and the loop."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gazeprep.machine import use_huge_pages

from ..hardware import Hardware, can_compile, pick_device, supports
from ..tensor_files import steps_in
from .lesson import Lesson
from .loop import Loop, Pace, Watch
from .processes import Processes, joined_processes
from .run_folder import RunFolder
from .runtime import Runtime


@dataclass(frozen=True)
class Options:
    """How to run. None is the fastest safe choice, and on resuming, the choice made at first."""

    device: str | None = None
    precision: str | None = None
    compile: bool | None = None
    pace: Pace = field(default_factory=Pace)
    overwrite: bool = False
    dry_run: bool = False

    def processes(self) -> Processes:
        use_huge_pages()
        return joined_processes(pick_device(self.device))


@dataclass(frozen=True)
class Outcome:
    folder: Path
    config: dict[str, Any]
    steps: int = 0
    last: dict[str, float] = field(default_factory=dict)
    """The last line of metrics.jsonl."""


@dataclass(frozen=True)
class Job:
    folder: RunFolder
    identity: dict[str, Any]
    """Everything that decides the result. A folder is resumed only by an equal one."""
    inputs: dict[str, str]
    until: int
    large: bool
    """The networks repay half precision and compiling."""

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
        return Hardware.choose(options.device, precision, compiles, self.large)

    def plan(self, options: Options) -> Outcome:
        hardware = self.hardware(options)
        execution = {
            "device": hardware.device.type,
            "precision": hardware.precision,
            "compile": hardware.compiles,
            "steps": self.until,
        }
        config = {"identity": self.identity, "inputs": self.inputs, "execution": execution}
        return Outcome(self.folder.path, config)

    def run(
        self,
        make_lesson: Callable[[Runtime], Lesson],
        options: Options,
        processes: Processes,
        watch: Watch | None = None,
    ) -> Outcome:
        runtime, config = Runtime(self.hardware(options), processes), self.plan(options).config
        if processes.writes:
            print(f"{self.folder.path}: {runtime.hardware}", file=sys.stderr)
        lesson = make_lesson(runtime)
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
                loop = Loop(lesson, runtime, folder, options.pace, watch)
                loop.run(self.until)
                steps = loop.steps
            if processes.writes and folder != self.folder:
                self.folder.replace_by(folder)
        processes.wait()
        return Outcome(self.folder.path, config, steps, [{}, *self.folder.logged()][-1])
