"""Runs a `gaze` line in a process that signals itself just before its Nth change to the disk."""

import multiprocessing
import os
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

_SECONDS = 600
_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "os.utime")
# Forking from a process that has imported these, and has started no thread, saves seconds a run.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "cudaghr.experiments.demo",
        "gaze_cli.main",
        "torch._dynamo",
        "torch.utils.tensorboard",
        "matplotlib.figure",
    ]
)


def run(folder, line, number=None, at=None):
    """Returns the exit code, the output, and how many changes it made."""
    log, changes = Path(f"{folder}.log"), _context.RawValue("i")
    process = _context.Process(target=_child, args=(folder, line, number, at, log, changes))
    process.start()
    try:
        process.join(_SECONDS)
        assert not process.is_alive(), f"{line} hangs"
    finally:
        process.kill()
    return process.exitcode, log.read_text(), changes.value


def _child(folder, line, number, at, log, changes):
    import torch
    from gaze_cli.main import main

    os.chdir(folder)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    torch.set_num_threads(1)
    sys.argv = ["gaze", *line.split()]
    if line == "demo":
        _shrink_the_demo()

    def on_event(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (writes or event in _CHANGES) or isinstance(arguments[0], int):
            return
        if Path(os.fsdecode(arguments[0])).absolute().is_relative_to(folder):
            changes.value += 1
            if changes.value == at:
                signal.raise_signal(number)

    sys.addaudithook(on_event)
    main()


def _shrink_the_demo():
    import importlib

    from gazeprep.runtime import workers
    from gazeprep.synth.datasets import KINDS

    demo, steps = importlib.import_module("cudaghr.experiments.demo"), {"schedule": {"steps": 2}}
    KINDS.update({kind: replace(KINDS[kind], people=2) for kind in ("gazecapture", "mpiigaze")})
    workers.loky.cpu_count, demo.SEEN = lambda: 1, 1
    demo._level_frame = lambda file: file.column("file_name")[0].decode()
    demo.demo = partial(demo.demo, frames=2, config=steps | {"task": steps, "judge": steps})
