"""Training under torchrun, on CPUs."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
import torch
from conftest import ROOT, pretrained, unavailable
from safetensors.torch import load_file

from cudaghr.runtime import rendezvous
from cudaghr.runtime.hardware import can_compile

# A batch of 5 gives the processes uneven shares.
SETTINGS = {"batch_size": 5, "consistency_from": 0, "consistency_rise": 0}
SETTINGS |= {"judge": {"batch_size": 5}}


def python(processes):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", str(processes)]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    return [sys.executable, *[*launcher, "--local-addr", "127.0.0.1"] * (processes > 1)]


@pytest.fixture
def run(domains, tiny_run, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps(SETTINGS))
    commands = {
        "cudaghr": ["train", "--target", domains[1], "--task-net", tiny_run],
        "judge": ["train-estimator", "--judge"],
        "warp": ["train", "--method", "warp", "--target", domains[1], "--task-net", tiny_run],
    }

    def launch(method, name, processes, steps):
        line = [*python(processes), "-m", "gaze_cli", *commands[method]]
        line += ["--source", domains[0], "--preset", "tiny", "--config", "settings.json"]
        line += ["--device", "cpu", "--precision", "fp32", "--steps", steps, "-o", name, "--json"]
        done = subprocess.run(
            list(map(str, line)), cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert not done.returncode and "Warning" not in done.stderr, done.stderr
        return json.loads(done.stdout)["last"], load_file(
            tmp_path / name / "checkpoint.safetensors"
        )

    return launch


def assert_same_update(first, second, tolerance):
    (losses, state), (other_losses, other) = first, second
    assert losses | {"seconds": 0} == pytest.approx(other_losses | {"seconds": 0}, rel=tolerance)
    # Adam's first moment is the gradient. A weight moves by the full rate even on rounding noise.
    moments = [name for name in state if name.endswith(".exp_avg")]
    for group in {name.split(".")[1] for name in moments}:
        names = [name for name in moments if name.startswith(f"optimizer.{group}.")]
        a, b = (
            torch.cat([tensors[name].flatten() for name in names]) for tensors in (state, other)
        )
        assert (a - b).norm() < tolerance * a.norm()


@pytest.mark.parametrize("method", ["cudaghr", "judge"])
def test_two_processes_make_the_update_of_one(run, method):
    assert_same_update(run(method, "one", 1, 1), run(method, "two", 2, 1), 1e-3)


def test_two_processes_make_warps_update_of_one(run, tmp_path):
    """The second process has all of the target's pairs, and the second step has every gradient."""
    changes = {"batch_size": 5, "target_share": 0.4, "late_from": 0, "equalized": True}
    changes |= {"weights": {"consistency": 0, "perceptual": 0, "texture": 0}}
    (tmp_path / "settings.json").write_text(json.dumps(changes))
    assert_same_update(run("warp", "one", 1, 2), run("warp", "two", 2, 2), 0.01)


def test_a_run_resumes_on_another_number_of_processes(run, tmp_path):
    # An untrained task network would blow rounding up from step to step.
    (tmp_path / "settings.json").write_text(json.dumps({"batch_size": 5}))
    for processes, steps in [(1, 1), (2, 3)]:
        run("cudaghr", "mixed", processes, steps)
    assert_same_update(run("cudaghr", "one", 1, 4), run("cudaghr", "mixed", 1, 4), 0.03)


@pytest.mark.skipif(sys.platform != "linux", reason="reads thread names from /proc")
def test_two_runs_share_a_group_that_leaves_no_thread_to_abort_the_exit(domains, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import atexit, pathlib, cudaghr
threads = pathlib.Path("/proc/self/task")
atexit.register(lambda: print([name.read_text() for name in threads.glob("*/comm")]))
source, target = {list(map(str, domains))}
common = dict(preset="tiny", steps=1, options=cudaghr.Options("cpu"))
cudaghr.train_estimator(source, "judge", judge=True, **common)
cudaghr.train(source, target, "run", task_steps=1, **common)
""")
    done = subprocess.run(
        [*python(2), "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert not done.returncode, done.stderr
    assert done.stdout.count("[") == 2 and "gloo" not in done.stdout


def test_what_a_gpu_does_by_default_gives_eager_gradients(tmp_path):
    """Whole phases through Inductor, in bf16, on two ranks, against one process in eager fp32."""
    if not can_compile(torch.device("cpu")):
        unavailable("needs a C++ compiler and Python's headers")
    pretrained("resnet18")
    line = [*python(2), ROOT / "tests/as_on_gpus.py"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
    assert not done.returncode, done.stderr
    results = json.loads(done.stdout)
    phases = {name: result["graphs"] for name, result in results.items()}
    assert phases == {
        "task-net": 1,
        "loss-net": 1,
        "cudaghr": 6,
        "faze": 1,
        "sted-ps": 4,
        "warp": 1,
    }
    for name, result in results.items():
        # Eager bf16 is up to 0.1 away too. A relative error of 0.2 is a cosine of 0.98.
        # Warp's results nearly equal their partners, so rounding also flips its errors' signs.
        most = 0.3 if name == "warp" else 0.2
        assert not result["failures"] and max(result["errors"]) < most, name


def test_a_master_that_knows_itself_as_the_loopback_takes_the_others_word(monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.1.1")
    store = torch.distributed.HashStore()
    store.set("gaze/master/1", "192.0.2.7")
    assert rendezvous._master_address(store, 0, 2) == "192.0.2.7"
    assert rendezvous.interface_toward("127.0.0.1") in ("lo", "lo0")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_the_manuals_job_saves_and_requeues_at_its_time_limit(domains, tiny_run, tmp_path, number):
    script = re.search(r"(?s)```bash\n(.*?)```", (ROOT / "docs/clusters.md").read_text())[1]
    options = f"--source {domains[0]} --target {domains[1]} --task-net {tiny_run} --preset tiny"
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/activate").write_text(f"""
gaze() {{ exec {sys.executable} -m gaze_cli "$@" {options} --log-every 1 -o run; }}
scontrol() {{ test -e run/checkpoint.safetensors && echo "$@" > scontrol.txt; }}
""")
    environment, log = os.environ | {"SLURM_JOB_ID": "7"}, tmp_path / "run/metrics.jsonl"
    job = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment)
    for _ in range(1200):
        if job.poll() is not None or (log.exists() and log.read_text()):
            break
        time.sleep(0.1)
    job.send_signal(number)
    job.wait(120)
    assert (tmp_path / "run/checkpoint.safetensors").exists()
    asked = [path.read_text() for path in tmp_path.glob("scontrol.txt")]
    assert asked == ["requeue 7\n"] * (number == signal.SIGUSR1)
