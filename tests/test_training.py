import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import cudaghr
from cudaghr import Options, Pace
from cudaghr.data.datasets import LabelledStrips
from cudaghr.data.samplers import ShuffledSampler
from cudaghr.training.loop import Stopped
from cudaghr.training.methods.cudaghr import CudaGhrModule, LossWeights
from cudaghr.training.step_runner import StepRunner
from gazeprep import Flag, GazeError, StripFile, split

EVERY_LOSS = {"consistency_from": 0, "consistency_rise": 0}


@pytest.fixture
def train(domains, tiny_run, tmp_path):
    def run(name, steps, source=domains[0], target=domains[1], **changes):
        settings = {"preset": "tiny", "task_net": tiny_run, "config": EVERY_LOSS} | changes
        return cudaghr.train(source, target, tmp_path / name, steps=steps, **settings).folder

    return run


@pytest.fixture
def target_copy(domains, tmp_path):
    shutil.copy(domains[1].with_suffix(".split.json"), tmp_path)
    return shutil.copy(domains[1], tmp_path / domains[1].name)


def checkpoint(run):
    return load_file(run / "checkpoint.safetensors")


def assert_identical(first, second):
    torch.testing.assert_close(checkpoint(first), checkpoint(second), rtol=0, atol=0)
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_a_run_folder_has_everything(tiny_run):
    assert [record["step"] for record in metrics(tiny_run)] == [1, 3]
    assert {"seconds", "discriminators", *LossWeights.model_fields} <= metrics(tiny_run)[0].keys()
    assert [path.name for path in (tiny_run / "samples").iterdir()] == ["0000003.png"]
    assert list((tiny_run / "tensorboard").glob("events.*"))
    assert (
        json.loads((tiny_run / "config.json").read_text())["identity"]["recipe"]["batch_size"] == 4
    )


@pytest.mark.parametrize("config", [EVERY_LOSS, {}])
def test_resuming_is_exact_across_epochs_and_with_any_pace(train, config):
    whole = train("whole", 8, config=config)
    for steps, readers in [(1, 0), (3, 4), (8, 1)]:
        pace = Pace(log_every=2, readers=readers)
        resumed = train("resumed", steps, config=config, options=Options(pace=pace))
    assert_identical(whole, resumed)
    assert [record["step"] for record in metrics(resumed)] == [1, 2, 3, 4, 6, 8]
    assert np.all(np.diff([record["seconds"] for record in metrics(resumed)]) > 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signalled_estimator_run_resumes_exactly(domains, tmp_path, number):
    stopped = tmp_path / "stopped"
    command = [
        sys.executable,
        "-m",
        "gaze_cli",
        "train-estimator",
        "--source",
        domains[0],
        "-o",
        stopped,
    ]
    command += ["--preset", "tiny", "--steps", "80", "--log-every", "1", "--device", "cpu"]
    command += ["--save-every", "2"] * (number == signal.SIGKILL)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        log = stopped / "metrics.jsonl"
        for _ in range(100_000):
            if process.poll() is not None or (log.exists() and log.read_text().count("\n") > 3):
                break
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode and (stopped / "checkpoint.safetensors").exists()
    with pytest.raises(GazeError, match="no model"):
        cudaghr.load(stopped)
    for folder in (stopped, tmp_path / "whole"):
        options = Options("cpu", pace=Pace(log_every=1))
        cudaghr.train_estimator(domains[0], folder, preset="tiny", steps=80, options=options)
    assert_identical(stopped, tmp_path / "whole")
    assert [record["step"] for record in metrics(stopped)] == list(range(1, 81))


def test_target_labels_and_unseen_subjects_change_nothing(train, target_copy):
    with h5py.File(target_copy, "r+") as file:
        for group in file.values():
            group["labels"][:] = np.nan
        file["r002/pixels"][:] = file["r000/pixels"][:]
    assert_identical(train("clean", 4), train("corrupt", 4, target=target_copy))


def test_cached_readings_are_what_the_task_network_reads(train, domains):
    run = train("run", 6)
    expected = np.hstack(cudaghr.load(run).estimate(StripFile(domains[1]).pixels(["r000", "r001"])))
    np.testing.assert_allclose(checkpoint(run)["state.readings.target"], expected, atol=1e-4)


def test_a_loss_that_is_not_finite_leaves_the_checkpoint(train, monkeypatch):
    run = train("run", 2)
    before = {
        name: (run / name).read_bytes() for name in ("checkpoint.safetensors", "model.safetensors")
    }
    real = CudaGhrModule._adversarial_losses
    monkeypatch.setattr(
        CudaGhrModule, "_adversarial_losses", lambda *args: [v * np.nan for v in real(*args)]
    )
    with pytest.raises(GazeError, match=r"not finite.*step 2 is intact"):
        train("run", 5)
    assert before == {name: (run / name).read_bytes() for name in before}


def test_another_run_is_not_overwritten(train, tmp_path, target_copy):
    run = train("run", 1)
    before = (run / "model.safetensors").read_bytes()
    with pytest.raises(GazeError, match=r"another recipe\.seed \(0, not 1\)"):
        train("run", 1, seed=1)
    split(target_copy, seen=1, overwrite=True)
    with pytest.raises(GazeError, match=r"another target\.subjects"):
        train("run", 1, target=target_copy)
    assert (run / "model.safetensors").read_bytes() == before
    train("run", 1, seed=1, options=Options(overwrite=True))
    assert (run / "model.safetensors").read_bytes() != before
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/config.json").write_text("{}")
    with pytest.raises(GazeError, match="holds files but no run"):
        train("notes", 1, options=Options(overwrite=True))


def test_overwriting_keeps_the_old_run_until_the_new_one_is_whole(train, monkeypatch):
    run, replacing = train("run", 1), {"seed": 1, "options": Options(overwrite=True)}
    (run / "notes.txt").write_text("mine")
    before, taken, real = (run / "model.safetensors").read_bytes(), [], StepRunner.take

    def take(self, step, *rest):
        taken.append(step)
        if len(taken) == 2:
            signal.raise_signal(signal.SIGTERM)
        return real(self, step, *rest)

    monkeypatch.setattr(StepRunner, "take", take)
    with pytest.raises(Stopped, match="step 2"):
        train("run", 4, **replacing)
    assert (run / "model.safetensors").read_bytes() == before
    train("run", 4, **replacing)
    train("run", 4, **replacing)
    assert taken == [0, 1, 2, 3] and (run / "notes.txt").read_text() == "mine"
    assert_identical(run, train("whole", 4, seed=1))


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"cut")])
def test_a_model_outlives_its_checkpoint(train, harm):
    run = train("run", 3)
    harm(run / "checkpoint.safetensors")
    before = {name: (run / name).read_bytes() for name in ("model.safetensors", "metrics.jsonl")}
    train("run", 3)
    train("run", 1, options=Options(overwrite=True))
    with pytest.raises(GazeError, match=r"cannot go further.*step 3 with --init"):
        train("run", 4)
    assert before == {name: (run / name).read_bytes() for name in before}
    assert_identical(train("run", 4, options=Options(overwrite=True)), train("whole", 4))


def test_a_good_checkpoint_resumes_whatever_else_is_damaged(train, tmp_path):
    own = {"task_net": None, "task_steps": 2}
    whole, run = train("whole", 4, **own), train("run", 2, **own)
    for model in (run / "model.safetensors", *tmp_path.glob("task-net-*/model.safetensors")):
        model.write_bytes(model.read_bytes()[:-9])
    log = run / "metrics.jsonl"
    log.write_bytes(b'\0\xff\n[]\n{"step": "1"}\n\n' + log.read_bytes() + b'{"st')
    assert_identical(train("run", 4, **own), whole)
    assert [record["step"] for record in metrics(run)] == [1, 2, 4]


def test_a_finished_run_goes_further_and_still_learns(train, capsys):
    short = {"schedule": {"steps": 2, "warm_up": 0}}
    first = checkpoint(train("run", None, config=short))
    run = train("run", 8, config=short, options=Options("cpu", pace=Pace(log_every=1)))
    assert capsys.readouterr().err.count("cpu, fp32, not compiled") == 2
    assert [record["step"] for record in metrics(run)] == list(range(1, 9))
    assert [record["rate"] / 3e-3 for record in metrics(run)[2:]] == pytest.approx(
        [1, 1, 1, 0.75, 0.5, 0.25]
    )
    key = "state.redirector.generator.constant"
    assert not torch.equal(first[key], checkpoint(run)[key])
    assert cudaghr.load(train("run", None, config=short)).card.steps == 8


def test_a_run_never_replaces_the_model_that_it_starts_from(train):
    run = train("run", 1)
    with pytest.raises(GazeError, match="the input itself"):
        train("run", 1, init=run, options=Options(overwrite=True))


def test_a_run_of_the_first_release_carries_on(gaze, shared, tmp_path):
    shutil.copytree(shared / "released/e65cc6b", tmp_path, dirs_exist_ok=True)
    line = "train --preset tiny --task-steps 20 --steps 6 -o runs/cudaghr --device cpu --json"
    last = json.loads(gaze(*line.split()))["last"]
    assert (last["step"], last["reconstruction"]) == (6, pytest.approx(0.97859, abs=1e-4))


def test_a_task_network_is_reused_only_by_an_equal_run(train, tmp_path):
    def task_networks(name, **changes):
        train(name, 1, task_net=None, **changes)
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("task-net-*/model.*")}

    first = task_networks("a", task_steps=2)
    assert len(first) == 1 and task_networks("b", task_steps=2, seed=5) == first
    assert len(task_networks("c", task_steps=3)) == 2


def test_the_best_weights_by_validation_are_the_model(domains, tmp_path):
    config = {"task": {"validate_every": 1, "schedule": {"rate": 0.02, "warm_up": 0}}}
    for seed in range(8):  # At this rate the errors jump about, so the last is seldom the best.
        settings = {"preset": "tiny", "config": config, "steps": 7, "seed": seed}
        settings["options"] = Options(precision="fp32")
        run = cudaghr.train_estimator(domains[0], tmp_path / str(seed), **settings).folder
        totals = [record["val_gaze_error"] + record["val_head_error"] for record in metrics(run)]
        if np.argmin(totals) < len(totals) - 1:
            break
    assert np.argmin(totals) < len(totals) - 1
    from gazeprep.angles import error_degrees

    strips = StripFile(domains[0])
    readings = np.stack(cudaghr.load(run, "fp32").estimate(strips.pixels("r003")), 1)
    errors = error_degrees(readings, strips.labels("r003").reshape(-1, 2, 2))
    assert errors.mean(0).sum() == pytest.approx(min(totals), rel=1e-3)


def test_a_model_remembers_whom_it_saw_through_init(train, target_copy, domains):
    first = train("first", 1)
    split(target_copy, subjects=["r002"], overwrite=True)
    second = train("second", 1, target=target_copy, init=first, task_net=None)
    seen = [entry.subjects for entry in cudaghr.load(second).card.seen if entry.file == "target.h5"]
    assert seen == [("r000", "r001"), ("r002",)]
    weights = [checkpoint(run)["state.redirector.generator.constant"] for run in (first, second)]
    assert 0 < (weights[0] - weights[1]).abs().max() < 1e-3


def test_one_file_as_source_and_target_keeps_unseen_subjects_out(train, target_copy):
    run = train("run", 1, source=target_copy, target=target_copy)
    identity = json.loads((run / "config.json").read_text())["identity"]
    assert "r002" not in identity["source"]["subjects"] + identity["target"]["subjects"]


def test_rows_without_a_trusted_label_are_not_learned_from(target_copy):
    with h5py.File(target_copy, "r+") as file:
        for group in file.values():
            group["flags"] = np.array([0, Flag.POOR_FIT, Flag.BLINK, 0, 0], np.uint8)
        file["r000/labels"][3, :2] = np.nan
    file = StripFile(target_copy)
    np.testing.assert_array_equal(
        LabelledStrips(file, ["r000"]).labels, file.labels("r000")[[0, 2, 4]]
    )


def test_each_epoch_has_every_strip_once():
    order = ShuffledSampler(size=10, batch_size=4, seed=[0])
    first, second = np.concatenate([order.indices(step) for step in range(5)]).reshape(2, 10)
    assert sorted(first) == sorted(second) == list(range(10))
    assert list(first) != list(second)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preset": "huge"}, "paper, columbia, small, tiny"),
        ({"preset": "columbia"}, "--init"),
        ({"config": {"batchsize": 3}}, "Bad setting batchsize"),
        ({"task_net": "nowhere"}, "no model at nowhere"),
        ({"options": Options(precision="fp8")}, "fp32, bf16, fp16"),
        ({"options": Options(device="cuda:99")}, "no cuda:99"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(train, tmp_path, changes, message):
    with pytest.raises(GazeError, match=message):
        train("run", 1, **changes)
    assert not (tmp_path / "run").exists()
