"""A run from its plan to its end: the folder, the hardware, the processes and the loop."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gazeprep.machine import use_huge_pages

from ..hardware import Hardware, can_compile, pick_device, supports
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

    def hardware(self, options: Options) -> Hardware:
        precision, compiles = options.precision, options.compile
        if stored := self.folder.resumed(self.identity, options.overwrite):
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
        lesson = make_lesson(runtime)
        processes.wait()  # Everyone has looked at the folder before the writer changes it.
        with self.folder.claimed(config, options.overwrite) if processes.writes else nullcontext():
            processes.wait()
            loop = Loop(lesson, runtime, self.folder, options.pace, watch)
            loop.run(self.until)
        return Outcome(self.folder.path, config, loop.steps, [{}, *self.folder.logged()][-1])
