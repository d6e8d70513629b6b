"""Everything that needs a GPU, with no network: tests, timings, and a short full-size run.

python -m benchmarks.gpu SCRATCH [--cuda-ghr CHECKOUT]

ImageNet's weights are replaced by random ones, and the strips come from the renderer's true poses.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import cudaghr
from cudaghr.evaluation.measures import mean_errors
from gazeprep import StripFile, load_split

from .measuring import Peers, header, row, run
from .networks import (
    command,
    first_step_seconds,
    inference,
    plain_task_step_seconds,
    rendered_files,
    step_seconds,
)

PEOPLE, FRAMES = 220, 50
FIRST_EPOCH = 990
"""Steps: a tenth of the people are held out, and a batch is 10."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--steps", type=int, default=3000)
    Peers.add_options(parser)
    arguments = parser.parse_args()
    scratch, peers = arguments.scratch, Peers(arguments.timer, arguments.cuda_ghr, None)
    scratch.mkdir(parents=True, exist_ok=True)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    source, target = rendered_files(scratch, PEOPLE, FRAMES)
    task, judge, folder = scratch / "task", scratch / "judge", scratch / "run"
    estimator = ("train-estimator", "--source", source)
    train = ("train", "--source", source, "--target", target, "--task-net")

    # What needs no timing runs side by side, and fills the compiler's cache.
    with ThreadPoolExecutor() as threads:
        tests = threads.submit(
            run, "-m", "pytest", "-q", "-m", "gpu", "tests/test_fast_paths.py", OMP_NUM_THREADS="2"
        )
        others = [
            threads.submit(command, task, *estimator, "--steps", 5),
            threads.submit(command, judge, *estimator, "--judge", "--preset", "tiny"),
        ]
        command(scratch / "untrained", *estimator, "--steps", 1, "--no-compile")
        cold = first_step_seconds(
            folder, command(folder, *train, scratch / "untrained", "--steps", 5)
        )
        for other in others:
            other.result()
        print(tests.result().output.splitlines()[-1])

    header()
    command(task, *estimator, "--steps", 1500)
    row(
        "Task network's step",
        1000 * step_seconds(task),
        "ms",
        1000 * plain_task_step_seconds(30),
        "batch 32",
    )
    command(folder, *train, task, "--steps", 400)
    by_default = 1000 * step_seconds(folder)
    done = command(folder, *train, task, "--steps", arguments.steps, "--cuda-graphs")
    theirs = 1000 * peers.time("train")[0]
    row("CUDA-GHR's step, by default", by_default, "ms", theirs, "batch 10")
    row(
        "With CUDA graphs, first epoch",
        1000 * step_seconds(folder, last=FIRST_EPOCH),
        "ms",
        theirs,
        "batch 10",
    )
    row(
        "With CUDA graphs, later epochs",
        1000 * step_seconds(folder, first=FIRST_EPOCH),
        "ms",
        theirs,
    )
    row(
        "To its first step",
        first_step_seconds(folder, done),
        "s",
        note=f"{cold:.0f} s with nothing cached",
    )
    inference(folder, target, peers, count=8192, repeats=50)
    model, file = cudaghr.load(folder), StripFile(target)
    errors = mean_errors(
        model, cudaghr.load(judge), StripFile(source), file, load_split(file).unseen
    )
    print("Gaze and head error on unseen people: redirected, doing nothing, and the judge's own")
    print(errors.round(2))
    cudaghr.sweep(model, target, scratch / "sweep.png", overwrite=True)


if __name__ == "__main__":
    main()
