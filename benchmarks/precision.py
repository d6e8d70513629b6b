"""Whether bf16 trains as fp32 does, on the files that `gaze demo` leaves.

python -m benchmarks.precision DEMO_FOLDER [--seeds 3]
"""

import argparse
import tempfile
from pathlib import Path

import torch

import cudaghr
from cudaghr.data.datasets import LabelledStrips, Strips
from cudaghr.evaluation.measures import mean_errors
from cudaghr.models.bundle import Bundle
from cudaghr.runtime.hardware import Hardware, pick_device
from cudaghr.runtime.runtime import Runtime
from cudaghr.training.methods.cudaghr import CudaGhrModule
from cudaghr.training.methods.registry import config_for
from cudaghr.training.module import TrainInputs
from cudaghr.training.step_runner import StepRunner
from gazeprep import StripFile, load_split, source_split

BATCHES = 100


def gradients(model: Path, source: Path, target: Path, precision: str, step: int) -> dict:
    """Of each network, for the batch of one step, with all five losses."""
    hardware = Hardware(pick_device(None), precision)
    config = config_for("tiny", {"consistency_from": 0, "consistency_rise": 0})
    labelled, unlabelled = StripFile(source), StripFile(target)
    inputs = TrainInputs(
        config,
        Bundle.read(model),
        LabelledStrips(labelled, source_split(labelled).train),
        Strips(unlabelled, load_split(unlabelled).seen),
    )
    module = CudaGhrModule(inputs, Runtime(hardware))
    batch = StepRunner(module).on_device(module.batch(step)) | {"logged": True}
    with hardware.working(repeats=False):
        module.step(batch, lambda name, loss: loss.backward())
    return {
        name: torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
        for group in module.param_groups.values()
        for name, network in group.network.named_children()
    }


def print_cosines(model: Path, source: Path, target: Path) -> None:
    full, half = (
        [gradients(model, source, target, precision, step) for step in range(BATCHES)]
        for precision in ("fp32", "bf16")
    )
    for name in full[0]:
        a, b = (torch.stack([batch[name] for batch in run]).double() for run in (full, half))
        each, pooled = (
            torch.cosine_similarity(a, b),
            torch.cosine_similarity(a.flatten(), b.flatten(), 0),
        )
        print(
            f"cosine, {name}: pooled {pooled:.4f}, mean {each.mean():.4f}, least {each.min():.4f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    model, judge = arguments.demo / "runs/cudaghr", cudaghr.load(arguments.demo / "runs/judge")
    source, target = (arguments.demo / f"data/{name}.h5" for name in ("GazeCapture", "MPIIGaze"))
    print_cosines(model, source, target)
    files = StripFile(source), StripFile(target)
    for precision in ("fp32", "bf16"):
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as run:
                options = cudaghr.Options(precision=precision, pace=cudaghr.Pace(progress=False))
                cudaghr.train(
                    source, target, run, preset="tiny", task_net=model, seed=seed, options=options
                )
                errors = mean_errors(cudaghr.load(run), judge, *files, load_split(files[1]).unseen)
            print(f"{precision}, seed {seed}: gaze and head error {errors[0].round(2)}", flush=True)


if __name__ == "__main__":
    main()
