"""Training and redirection at the paper's size, beside the authors' code."""

import json
import shutil
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torchvision

import cudaghr
from cudaghr.nn.geometry import label_errors
from cudaghr.runtime.hardware import pick_device
from cudaghr.training.run_folder import RunFolder
from gazeprep import StripFile, split, tune_allocator
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM

from .measuring import Peers, Run, gaze, row, run


def rendered_files(scratch: Path, people: int, frames: int) -> tuple[Path, Path]:
    source, target = scratch / "source.h5", scratch / "target.h5"
    if not target.exists():
        render_strips(source, DAYLIGHT, people, frames, seed=0)
        render_strips(target, DIM_ROOM, 15, frames, seed=1)
    split(target, seen=11)
    return source, target


def command(folder: Path, *arguments: object, **environment: str) -> Run:
    """A training command, with random numbers in place of ImageNet's weights."""
    shutil.rmtree(folder, ignore_errors=True)
    return run("-m", "benchmarks.without_downloads", *arguments, "-o", folder, **environment)


def step_seconds(folder: Path, first: int = 1, last: int = 10**9) -> float:
    """The median between lines of the log."""
    lines = [line for line in RunFolder(folder).logged() if first <= line["step"] <= last]
    return statistics.median(
        (b["seconds"] - a["seconds"]) / (b["step"] - a["step"]) for a, b in pairwise(lines)
    )


def first_step_seconds(folder: Path, done: Run) -> float:
    """From the start of the command. It includes the last save, so it is an upper bound."""
    first, *_, last = RunFolder(folder).logged()
    return done.seconds - last["seconds"] + first["seconds"]


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(2 * repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[repeats:])


def plain_task_step_seconds(repeats: int) -> float:
    """torchvision's ResNet-50 as the authors alter it, in fp32 and eager, on one fixed batch."""
    device = pick_device(None)
    network = torchvision.models.resnet50(num_classes=4)
    network.maxpool.stride = 1
    for module in list(network.modules()):
        for name, norm in list(module.named_children()):
            if name.startswith("bn"):
                setattr(module, name, torch.nn.InstanceNorm2d(norm.num_features, affine=True))
    adam = torch.optim.Adam(network.to(device).parameters(), weight_decay=1e-4)
    images, labels = torch.rand(32, 3, 64, 256, device=device), torch.rand(32, 4, device=device)

    def step() -> float:
        adam.zero_grad()
        loss = label_errors(network(images), labels).mean()
        loss.backward()
        adam.step()
        return loss.item()

    return median_seconds(step, repeats)


def inference(model_path: Path, strips: Path, peers: Peers, count: int, repeats: int) -> None:
    pixels = np.resize(StripFile(strips).pixels(), (count, 64, 256, 3))
    tune_allocator()  # As the commands do.
    theirs, model = peers.time("redirect")[0], cudaghr.load(model_path)
    jobs = {"Redirect": lambda some: model.redirect(some, [0.1, 0.2]), "Estimate": model.estimate}
    for name, job in jobs.items():
        bulk = count / median_seconds(lambda job=job: job(pixels), 1)
        row(f"{name}, {count:,} strips", bulk, "strips/s", theirs if name == "Redirect" else None)
        one = median_seconds(lambda job=job: job(pixels[:1]), repeats)
        row(f"{name}, one strip", 1000 * one, "ms")


def networks(scratch: Path, peers: Peers) -> None:
    """Few steps, for a CPU. They all fall in the first epoch, which is the slower kind."""
    source, target = rendered_files(scratch, people=20, frames=20)
    task, folder = scratch / "task", scratch / "run"
    command(task, "train-estimator", "--source", source, "--steps", 8, "--log-every", 1)
    row(
        "Task network's step", step_seconds(task, 2, 7), "s", plain_task_step_seconds(2), "batch 32"
    )
    line = ("train", "--source", source, "--target", target, "--task-net", task, "--log-every", 1)
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(scratch / "compiled")}
    shutil.rmtree(scratch / "compiled", ignore_errors=True)
    cold = first_step_seconds(folder, command(folder, *line, "--steps", 2, **cache))
    done = command(folder, *line, "--steps", 8, **cache)
    theirs, their_mb = peers.time("train")
    precision = json.loads(RunFolder(folder).config.read_bytes())["execution"]["precision"]
    row(f"CUDA-GHR's step, {precision}", step_seconds(folder), "s", theirs, "batch 10")
    row("Its peak memory", done.peak_mb, "MB", their_mb)
    row(
        "To its first step",
        first_step_seconds(folder, done),
        "s",
        note=f"{cold:.0f} s with nothing cached",
    )
    for name, options in {
        "fp32": ("--precision", "fp32"),
        "no compiler": ("--no-compile",),
    }.items():
        command(folder, *line, "--steps", 4, *options, **cache)
        row(f"CUDA-GHR's step, {name}", step_seconds(folder), "s", theirs)
    inference(folder, source, peers, count=256, repeats=10)
    evaluation(folder, source, target, peers)


def evaluation(model: Path, source: Path, target: Path, peers: Peers) -> None:
    done = gaze("evaluate", model, "--source", source, "--target", target, "--lpips", "none")
    theirs = peers.cuda_ghr and run("-m", "benchmarks.their_evaluator", peers.timer, peers.cuda_ghr)
    count, rate = len(StripFile(target)), float(theirs.output.split()[-1]) if theirs else None
    row(
        "Evaluate, without LPIPS",
        count / done.seconds,
        "strips/s",
        rate,
        f"{count} strips, whole command",
    )
