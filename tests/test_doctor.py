"""`gaze doctor`, and what happens when a GPU is present but cannot be used."""

import json
import subprocess
from types import SimpleNamespace

import pytest
import torch
from conftest import pretrained
from test_processes import python

import cudaghr
from cudaghr import GazeError, Options
from cudaghr.experiments.doctor import machine, trial
from cudaghr.runtime import compiling, hardware
from cudaghr.runtime.runtime import Runtime
from cudaghr.training.step_runner import StepRunner
from gazeprep.runtime import gpus

HALF = hardware.half_precision(torch.device("cpu"))


@pytest.fixture
def doctor(monkeypatch, tmp_path):
    monkeypatch.setattr(trial, "_WARM_UP_SECONDS", 0)
    monkeypatch.setattr(trial, "_TIMED_SECONDS", 0)

    def run(method="cudaghr", precision=None):
        options = Options("cpu", precision)
        return cudaghr.doctor(tmp_path / "runs", method=method, preset="tiny", options=options)

    return run


def failed(report):
    assert report.passed == all(check.passed for check in report.checks)
    return [check.name for check in report.checks if not check.passed]


@pytest.mark.parametrize("method", ["cudaghr", "faze", "sted-ps", "warp"])
def test_it_passes_here_and_writes_nothing(doctor, tmp_path, method):
    if method == "warp":
        pretrained("resnet18")
    report = doctor(method, HALF)
    assert not failed(report) and not list(tmp_path.iterdir())
    assert list(report.timings) == ["task-net", *["loss-net"] * (method == "sted-ps"), method]


def wrong_gradient(value):
    return 2 * value.detach() - value


@pytest.mark.parametrize(
    "corrupt", [lambda value: 1.2 * value, wrong_gradient, lambda value: value * torch.nan]
)
def test_a_corrupted_step_fails(doctor, monkeypatch, corrupt):
    """It does so even in half precision, which has the wider limits."""
    fast = Runtime.fast

    def corrupted(runtime, function):
        if runtime.hardware is trial.EAGER.hardware or function.__name__ != "_losses":
            return fast(runtime, function)
        return lambda *inputs: {k: corrupt(v) for k, v in fast(runtime, function)(*inputs).items()}

    monkeypatch.setattr(Runtime, "fast", corrupted)
    assert failed(doctor("faze", HALF)) == ["faze"]


def test_the_estimate_weighs_each_part_of_the_run(doctor, monkeypatch):
    """The clock is the test's own. Consistency is off for 800 of the preset's 2,000 steps."""
    now, take = [0], StepRunner.take

    def slow(runner, *arguments, **options):
        losses = take(runner, *arguments, **options)
        now[0] += 3 if "consistency" in losses else 1
        return losses

    monkeypatch.setattr(StepRunner, "take", slow)
    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    assert doctor().run_seconds == pytest.approx(1500 + 800 + 3 * 1200)


def test_a_full_disk_an_old_library_and_a_failed_compile_fail(doctor, monkeypatch):
    monkeypatch.setattr(machine.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    monkeypatch.setattr(compiling, "failures", [])
    monkeypatch.setattr(torch, "compile", lambda function, **_: lambda *_: 1 / 0)
    monkeypatch.setattr(Runtime, "fast", lambda _, function: compiling.compiled(function, False))
    assert failed(doctor("faze")) == ["compiling", "disk"]
    monkeypatch.setattr(machine.metadata, "requires", lambda _: ["numpy>=99"])
    assert failed(doctor("faze")) == ["versions"]


def test_it_runs_under_torchrun(tmp_path):
    line = [*python(2), "-m", "gaze_cli", "doctor", "--method", "faze", "--preset", "tiny"]
    line += ["--device", "cpu", "--json"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert not done.returncode, done.stderr
    report = json.loads(done.stdout)
    assert report["passed"] and report["processes"] == 2
    assert torch.__version__.startswith(report["versions"]["torch"])


def test_a_failed_check_is_an_error(gaze):
    printed = gaze("doctor", "--device", "cuda:99", "--json", fails="device check failed")
    assert not json.loads(printed)["passed"]


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """A machine on which that program gives an answer, and PyTorch finds no GPU."""

    def answering(text):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{text}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(gpus, "driver", gpus.driver.__wrapped__)
    return answering


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        ("550.54.15", "pip install .*cu126"),
        ("580.65.06", "pip install .*cu130"),
        ("470.82.01", "driver 525"),
        ("Failed to initialize NVML: Driver/library version mismatch", "reboot"),
    ],
)
def test_an_unusable_gpu_is_an_error_unless_it_is_hidden(nvidia_smi, monkeypatch, answer, remedy):
    nvidia_smi(answer)
    with pytest.raises(GazeError, match=remedy):
        hardware.pick_device(None)
    assert hardware.pick_device("cpu").type == "cpu"
    for hidden in ("", "-1", "NoDevFiles"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
        assert hardware.pick_device(None).type == "cpu"


def test_a_driver_with_no_gpu_is_no_error(nvidia_smi):
    nvidia_smi("No devices were found")
    assert hardware.pick_device(None).type == "cpu"


def test_a_gpu_without_kernels_gets_the_install_line(monkeypatch):
    def no_kernel(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    with pytest.raises(GazeError, match=r"V100.*pip install .*cu126"):
        gpus.require_working.__wrapped__(0)


def test_compiling_is_off_without_pythons_headers(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware.sysconfig, "get_path", lambda _: str(tmp_path))
    assert str(hardware.Hardware.choose("cpu", "fp32", None, True)) == "cpu, fp32, not compiled"
    with pytest.raises(GazeError, match="headers"):
        hardware.Hardware.choose("cpu", "fp32", True, True)
