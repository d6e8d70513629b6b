import os
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import pytest

from gazeprep import GazeError, preprocess, split, weights
from gazeprep.store.strip_format import skipped_path
from gazeprep.synth.datasets import render_strips, synthesize
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM

ROOT = Path(__file__).parents[1]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def unavailable(reason):
    """CI has everything, so there a missing input is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pretrained(name):
    try:
        return weights.find(name)[0]
    except GazeError as error:
        unavailable(str(error))


@pytest.fixture
def eos():
    if not find_spec("eos"):
        unavailable("needs eos-py, which the face-model extra compiles")
    return import_module("eos")


def chromium():
    """The browser, and flags that keep it off the network."""
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    path = shutil.which("chromium") or unavailable("needs chromium")
    return [path, *(f"--{flag}" for flag in flags.split())]


def assert_same_strips(first, second):
    with h5py.File(first) as a, h5py.File(second) as b:
        assert list(a) == list(b)
        for subject, group in a.items():
            for name, column in group.items():
                np.testing.assert_array_equal(column[:], b[subject][name][:], f"{subject}/{name}")
    assert skipped_path(first).read_text() == skipped_path(second).read_text()


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        unavailable("needs the real inputs and the authors' outputs in ../shared")
    return folder


@pytest.fixture(scope="session")
def raw(tmp_path_factory):
    """Small rendered datasets by kind. Tests that change one use `raw_copy`."""
    folder, made = tmp_path_factory.mktemp("raw"), {}

    def dataset(kind):
        if kind not in made:
            made[kind] = synthesize(kind, folder, people=3, frames=8, workers=1, progress=False)
        return made[kind]

    return dataset


@pytest.fixture
def raw_copy(raw, tmp_path):
    return lambda kind: Path(shutil.copytree(raw(kind), tmp_path / raw(kind).name))


@pytest.fixture(scope="session")
def prepared(raw, tmp_path_factory):
    """Those datasets as strip files, with default options."""
    folder = tmp_path_factory.mktemp("prepared")
    return lambda kind: preprocess(kind, raw(kind), folder / f"{kind}.h5", progress=False).output


@pytest.fixture(scope="session")
def domains(tmp_path_factory):
    """A source and a split target, rendered straight to strips."""
    folder = tmp_path_factory.mktemp("domains")
    source, target = folder / "source.h5", folder / "target.h5"
    render_strips(source, DAYLIGHT, people=4, frames=6, seed=0, workers=1)
    render_strips(target, DIM_ROOM, people=3, frames=5, seed=1, workers=1)
    split(target, seen=2)
    return source, target


@pytest.fixture(scope="session")
def tiny_run(domains, tmp_path_factory):
    import cudaghr

    folder = tmp_path_factory.mktemp("runs") / "tiny"
    return cudaghr.train(*domains, folder, preset="tiny", steps=3, task_steps=3).folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Briefly, but for real: untrained networks blow rounding up until no gradient repeats."""
    import cudaghr

    folder = tmp_path_factory.mktemp("trained")
    strips = folder / "strips.h5"
    render_strips(strips, DAYLIGHT, people=10, frames=40, seed=0, workers=1)
    split(strips, seen=9)
    settings = {
        "config": {"schedule": {"steps": 300}},
        "task_steps": 300,
        "options": cudaghr.Options("cpu"),
    }
    return strips, cudaghr.train(strips, strips, folder / "run", preset="tiny", **settings).folder


@pytest.fixture(scope="session")
def judge(trained):
    import cudaghr

    folder = trained[1].with_name("judge")
    return cudaghr.train_estimator(trained[0], folder, judge=True, preset="tiny", steps=300).folder


@pytest.fixture
def gaze(tmp_path):
    """Runs the command in a scratch folder. `fails` is text that its one-line error must hold."""

    def run(*arguments, fails=None, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "gaze_cli", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert bool(done.returncode) == bool(fails), done.stderr
        if fails:
            assert fails in done.stderr.splitlines()[-1]
        return done.stdout

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")
