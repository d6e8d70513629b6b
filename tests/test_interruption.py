"""However a run is divided or interrupted, it ends in the same file."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from conftest import assert_same_strips

from gazeprep import GazeError, preprocess
from gazeprep.files import exclusive
from gazeprep.synth.datasets import synthesize

SECONDS = 600
"""Only a hang takes this long."""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Many short subjects, so that much of a run is spent committing, and some long ones."""
    folder = tmp_path_factory.mktemp("many")
    root = synthesize("gazecapture", folder, people=2, frames=70)
    short = synthesize("gazecapture", folder / "short", people=1, frames=4, workers=1) / "09001"
    (short / "frames/00002.jpg").unlink()
    for number in range(8970, 9040):
        if not (root / f"{number:05}").exists():
            shutil.copytree(short, root / f"{number:05}")
    return root


@pytest.fixture(scope="module")
def expected(dataset):
    return preprocess("gazecapture", dataset, dataset.parent / "whole.h5", workers=1).output


@pytest.fixture
def start(dataset, tmp_path):
    """Starts the command, and returns once it has begun on the frames."""

    def launch(*options, **settings):
        line = [sys.executable, "-m", "gaze_cli", "preprocess", "gazecapture", dataset, *options]
        before = set(tmp_path.glob("out.h5.partial/parts/*"))
        process = psutil.Popen(
            [*line, "-o", tmp_path / "out.h5"], stderr=subprocess.PIPE, **settings
        )
        deadline = time.monotonic() + SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):
                if any(p.parent not in before for p in tmp_path.glob("out.h5.partial/parts/*/*")):
                    break
            time.sleep(0.002)
        return process

    return launch


def test_two_workers_give_what_one_does(dataset, expected, tmp_path):
    assert_same_strips(
        preprocess("gazecapture", dataset, tmp_path / "out.h5", workers=2).output, expected
    )


def test_thirty_kills_lose_and_duplicate_nothing(start, dataset, expected, tmp_path):
    rng, output, kills = np.random.default_rng(0), tmp_path / "out.h5", 0
    for _ in range(90):
        process = start(
            "--workers",
            str(1 + kills % 2),
            start_new_session=True,
            # A shell's background job inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        time.sleep(rng.uniform(0, 0.25))
        with contextlib.suppress(ProcessLookupError):
            os.killpg(
                process.pid, {3: signal.SIGTERM, 4: signal.SIGINT}.get(kills % 5, signal.SIGKILL)
            )
        process.communicate(timeout=SECONDS)
        if output.exists():
            assert_same_strips(output, expected)
            output.unlink()
        elif (kills := kills + 1) == 30:
            break
    assert kills == 30
    assert_same_strips(preprocess("gazecapture", dataset, output).output, expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.h5", "out.skipped.jsonl"]


def test_a_dead_worker_is_reported_and_other_options_are_refused(
    start, dataset, expected, tmp_path
):
    process = start("--workers", "2")
    next(child for child in process.children() if "LokyProcess" in str(child.cmdline())).kill()
    assert b"Run the same line again" in process.communicate(timeout=SECONDS)[1]
    with pytest.raises(GazeError, match="unfinished run that differs in --keep-all"):
        preprocess("gazecapture", dataset, tmp_path / "out.h5", keep_all=True)
    assert_same_strips(preprocess("gazecapture", dataset, tmp_path / "out.h5").output, expected)


def test_a_disk_that_fills_up_costs_only_the_subject_in_flight(start, dataset, expected, tmp_path):
    process = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9_000_000,) * 2))
    assert b"no room left" in process.communicate(timeout=SECONDS)[1]
    assert (tmp_path / "out.h5.partial/strips").stat().st_size > 8_000_000
    assert_same_strips(preprocess("gazecapture", dataset, tmp_path / "out.h5").output, expected)


def test_too_little_space_and_a_second_run_are_refused(dataset, tmp_path):
    output, usage = tmp_path / "out.h5", shutil.disk_usage(tmp_path)._replace(free=10**6)
    with patch("shutil.disk_usage", return_value=usage), pytest.raises(GazeError, match="GB free"):
        preprocess("gazecapture", dataset, output)
    with (
        exclusive(tmp_path / ".out.h5.lock", output),
        pytest.raises(GazeError, match="Another run"),
    ):
        preprocess("gazecapture", dataset, output)


def test_dask_gives_the_same_file_when_a_worker_is_killed(start, expected, tmp_path):
    import json

    with contextlib.ExitStack() as stack:

        def dask(*arguments):
            line = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                "--scheduler-file",
                tmp_path / "at.json",
            ]
            process = subprocess.Popen(
                [
                    *line,
                    "--host",
                    "127.0.0.1",
                    "--no-dashboard",
                    "--dashboard-address",
                    "127.0.0.1:0",
                ]
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", threads, "--no-nanny") for threads in "12"]
        from distributed import Client

        with Client(scheduler_file=str(tmp_path / "at.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=SECONDS)
        process = start("--scheduler", json.loads((tmp_path / "at.json").read_text())["address"])
        time.sleep(0.3)
        workers[0].kill()
        assert process.poll() is None and scheduler.poll() is None
        errors = process.communicate(timeout=SECONDS)[1]
        assert not process.returncode, errors
    assert_same_strips(tmp_path / "out.h5", expected)
