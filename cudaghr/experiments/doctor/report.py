"""The whole of `gaze doctor`."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.progress import progress_bar

from ...config import Changes
from ...locations import RUNS
from ...runtime import compiling
from ...runtime.hardware import Hardware, pick_device
from ...runtime.runtime import Runtime
from ...training.methods.registry import DEFAULT_METHOD, config_for, method_for, preset_name
from ...training.run import Options, Run
from . import machine
from .stages import rendered_domains, stages
from .trial import Comparison, Timing, Trial

_GAZECAPTURE_STRIPS = 1_379_000
"""The training strips of the papers. A method's length may follow from their number."""
_FP32_LIMITS, _HALF_LIMITS = (0.01, 0.95), (0.1, 0.2)
"""The greatest relative error of a loss, and the least cosine between two updates.

Untrained networks magnify half precision's rounding, but an unrelated update has a cosine of 0.
"""
_SMALL_LOSS = 1e-3
_CHECKPOINTS_ON_DISK = 3
"""The last one, the one that is being written, and as much again for the model and pictures."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass
class Report:
    method: str
    preset: str
    versions: dict[str, str | None]
    processes: int = 1
    checks: list[Check] = field(default_factory=list)
    timings: dict[str, Timing] = field(default_factory=dict)
    losses: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    """For each compared step, each loss and the expected one, as text since they may be NaN."""
    run_seconds: float | None = None
    passed: bool = True

    def add(self, name: str, detail: str, passed: bool = True) -> None:
        self.checks.append(Check(name, passed, detail))
        self.passed &= passed

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Whatever goes wrong inside this is a failed check, since finding that is the job."""
        try:
            yield
        except Exception as error:
            kind = "" if isinstance(error, GazeError) else f"{type(error).__name__}: "
            self.add(name, " ".join(f"{kind}{error}".split()), passed=False)

    def lines(self) -> list[str]:
        lines = [f"{'ok' if c.passed else 'FAILED':7}{c.name:10}{c.detail}" for c in self.checks]
        for name, timing in self.timings.items():
            lines.append(
                f"{name}: {timing.steps:,} steps of {1000 * timing.step_seconds:,.0f} ms, "
                f"in {timing.peak_bytes / 1e9:.1f} GB of memory"
            )
        if self.run_seconds is not None:
            lines.append(f"The run should take about {timedelta(0, round(self.run_seconds))}.")
        return lines


def doctor(
    output: AnyPath = RUNS,
    *,
    method: str = DEFAULT_METHOD,
    preset: str | None = None,
    config: Changes = None,
    options: Options | None = None,
) -> Report:
    """Check that this machine can train that preset into `output`, and estimate the time."""
    preset = preset_name(preset, method)
    settings = config_for(preset, config, method).for_strips(_GAZECAPTURE_STRIPS)
    options, report = options or Options(), Report(method, preset, machine.versions())
    with report.checking("versions"):
        report.add("versions", machine.check_versions())
    with report.checking("device"):
        device = pick_device(options.device)
        report.processes = options.processes().count
        report.add("device", f"{machine.describe_device(device)}, {report.processes} process(es)")
        report.add("compiler", machine.describe_compiler(device))
    if report.passed:
        with tempfile.TemporaryDirectory() as scratch, report.checking("training"):
            planned = stages(method, settings, rendered_domains(Path(scratch), settings.equalized))
            if preset in method_for(method).needs_init:  # It takes that model's task network.
                del planned["task-net"]
            _try_stages(planned, options, report)
    report.add("weights", machine.describe_weights())
    with report.checking("disk"):
        saved = sum(timing.checkpoint_bytes for timing in report.timings.values())
        report.add("disk", machine.check_disk(Path(output), _CHECKPOINTS_ON_DISK * saved))
    return report


def _try_stages(planned: dict[str, Run], options: Options, report: Report) -> None:
    processes, trials, earlier = options.processes(), [], len(compiling.failures)
    shown = options.pace.progress and processes.writes
    with progress_bar("Trying steps", 2 * len(planned), "trial", shown) as bar:
        # All timing comes first, so that the reference adds nothing to the peak of memory.
        for name, stage in planned.items():
            chosen = Hardware.for_networks(
                stage.inputs.bundle, options.device, options.precision, options.compile
            )
            trials.append(Trial(stage, Runtime(chosen, processes), options.pace))
            report.timings[name] = trials[-1].timing()
            bar.update()
        report.run_seconds = sum(t.steps * t.step_seconds for t in report.timings.values())
        for name, trial in zip(planned, trials, strict=True):
            _judge(name, trial.hardware, trial.comparisons(), report)
            bar.update()
    if causes := compiling.failures[earlier:]:
        report.add("compiling", f"It failed ({causes[0]}). Pass --no-compile.", passed=False)


def _judge(name: str, hardware: Hardware, steps: list[Comparison], report: Report) -> None:
    report.losses[name] = [
        {loss: f"{value:.6g} for {step.expected[loss]:.6g}" for loss, value in step.losses.items()}
        for step in steps
    ]
    errors = [
        abs(step.losses[loss] - expected) / max(abs(expected), _SMALL_LOSS)
        for step in steps
        for loss, expected in step.expected.items()
    ]
    cosines = [step.cosine for step in steps]
    if not all(map(math.isfinite, errors + cosines)):
        report.add(name, f"{hardware}. A loss or a weight is not finite.", passed=False)
        return
    most_error, least_cosine = _FP32_LIMITS if hardware.precision == "fp32" else _HALF_LIMITS
    passed = max(errors) <= most_error and min(cosines) >= least_cosine
    detail = (
        f"{hardware}. Against eager fp32 on the CPU, losses differ by {max(errors):.2%} "
        f"and updates have a cosine of {min(cosines):.3f}"
    )
    remedy = ". Try --precision fp32 or --no-compile, and report it with --json."
    report.add(name, detail if passed else detail + remedy, passed)
