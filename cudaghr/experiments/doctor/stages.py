"""The runs that a training line goes through, on a few rendered strips and with no run folder."""

import copy
from dataclasses import replace
from pathlib import Path

import torch

from gazeprep.store.strip_file import StripFile
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT

from ...data.domains import Domains
from ...models.estimator import Estimator, ResidualBlock
from ...runtime.hardware import Hardware
from ...runtime.runtime import Runtime
from ...training.config import MethodConfig
from ...training.module import TrainingModule
from ...training.run import TASK, Run
from ...training.train import method_run

_PEOPLE, _FRAMES = 4, 8
EAGER = Runtime(Hardware(torch.device("cpu")))


def rendered_domains(folder: Path, equalized: bool = True) -> Domains:
    render_strips(folder / "strips.h5", DAYLIGHT, _PEOPLE, _FRAMES, seed=0, workers=1)
    subjects = StripFile(folder / "strips.h5").subjects
    return Domains.open(folder / "strips.h5", None, 1, equalized, subjects)


def stages(
    method: str, config: MethodConfig, domains: Domains, task: Estimator | None = None
) -> dict[str, Run]:
    """Return the runs of the task network, of the method's helpers, and of the method itself.

    The method gets `task` as its task network, or else an untrained one.
    """
    run = method_run(method, config, domains, domains.source.file.path.with_name("run"))
    helpers = {
        name: fresh_module(run.needs[name], EAGER).bundle.estimator for name in config.helpers
    }
    run.inputs.bundle.estimator = task or _damped(copy.deepcopy(run.inputs.bundle.estimator))
    named = {
        folder: run.needs[name] for name, folder in ({TASK: "task-net"} | config.helpers).items()
    }
    return named | {method: replace(run, inputs=replace(run.inputs, helpers=helpers))}


def fresh_module(run: Run, runtime: Runtime) -> TrainingModule:
    """Each call makes networks of its own, with the same first weights."""
    return run.module(replace(run.inputs, bundle=copy.deepcopy(run.inputs.bundle)), runtime)


def _damped(estimator: Estimator) -> Estimator:
    """With faint residual branches it costs the same, but does not blow rounding up."""
    for block in estimator.modules():
        if isinstance(block, ResidualBlock):
            block.norms[-1].get_parameter("weight").data *= 0.02
    return estimator
