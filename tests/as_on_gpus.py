"""For torchrun: take a step of each method as GPUs would, and print how far it is from eager's."""

import json
import tempfile
from pathlib import Path

import torch
import torch._inductor.config
from torch._dynamo.utils import counters

from cudaghr.experiments.doctor.stages import EAGER, fresh_module, rendered_domains, stages
from cudaghr.runtime import compiling
from cudaghr.runtime.hardware import Hardware
from cudaghr.runtime.processes import joined_processes
from cudaghr.runtime.runtime import Runtime
from cudaghr.training.methods.registry import config_for
from cudaghr.training.step_runner import StepRunner

CPU = torch.device("cpu")
# Compiling takes as long as there are layers, so each kind of layer comes as seldom as it can.
SHALLOW = {"task": {"batch_size": 8}, "batch_size": 4}
CHANGES = {
    "cudaghr": {"networks": {"block_layers": 1}, "consistency_from": 0, "consistency_rise": 0},
    "faze": {"networks": {"block_layers": 1, "blocks": 2}},
    "sted-ps": {
        "networks": {"block_layers": 1, "blocks": 2},
        "loss_network": {"network": {"depths": (1,) * 4}, "batch_size": 8},
    },
    "warp": {
        "networks": {"eye_widths": (8, 8), "head_widths": (8,)},
        "equalized": True,
        "late_from": 0,
        "target_share": 0.25,
    },
}
# Scalar C++ builds several times faster, and a GPU has no use for the vectorized kind.
torch._inductor.config.cpp.simdlen = 1


class WholePhases(Runtime):
    def fast(self, function):
        return compiling.compiled(super().fast(function), dynamic=False)


def stepped(module, count):
    runner = StepRunner(module)
    with runner.batches(range(count), readers=0) as batches:
        for step, batch in enumerate(batches):
            runner.take(step, batch, logged=True)
    return runner


def briefly_trained(stage, steps):
    """Untrained networks blow rounding up until no gradient repeats."""
    module = fresh_module(stage, EAGER)
    stepped(module, steps)
    return module.state


def gradients(stage, state, runtime):
    """Each learner's, as its optimizer got it: after one step, Adam's mean is a tenth of it."""
    module = fresh_module(stage, runtime)
    module.state.load_state_dict(state.state_dict())
    moments = stepped(module, 1).optimizers.tensors()
    means = {key: mean.flatten() for key, mean in moments.items() if key.endswith(".exp_avg")}
    return [
        torch.cat([mean for key, mean in means.items() if key.startswith(f"{name}.")])
        for name in module.param_groups
    ]


with tempfile.TemporaryDirectory() as scratch:
    strips, planned, states, task = rendered_domains(Path(scratch)), {}, {}, None
    for method, changes in CHANGES.items():
        recipe = config_for("tiny", SHALLOW | changes, method)
        task = task or briefly_trained(stages(method, recipe, strips)["task-net"], 200).estimator
        planned |= stages(method, recipe, strips, task)
    for name, stage in planned.items():
        states[name] = briefly_trained(stage, 50)
    expected = {name: gradients(planned[name], states[name], EAGER) for name in planned}
    processes, results = joined_processes(CPU), {}
    for name, stage in planned.items():
        counters.clear()
        found = gradients(stage, states[name], WholePhases(Hardware(CPU, "bf16"), processes))
        pairs = zip(found, expected[name], strict=True)
        results[name] = {
            "errors": [((ours - right).norm() / right.norm()).item() for ours, right in pairs],
            "graphs": counters["stats"]["unique_graphs"],
            "failures": compiling.failures,
        }
if processes.rank == 1:  # Of ST-ED's pairs, only this one has the target's.
    print(json.dumps(results))
