"""What must never change: each method's first losses, and whatever a release has stored."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from loss_curves import write_domains
from test_processes import python

import cudaghr
import gazeprep


@pytest.mark.parametrize("processes", [1, 2])
def test_the_loss_curves_are_those_of_the_first_release(tmp_path, processes):
    write_domains(tmp_path)
    line = [*python(processes), ROOT / "tests/loss_curves.py", tmp_path]
    done = subprocess.run(line, capture_output=True, text=True, timeout=600)
    assert not done.returncode, done.stderr
    found = json.loads((tmp_path / "curves.json").read_text())
    pinned = json.loads((ROOT / f"tests/pinned/losses_{processes}.json").read_text())
    assert list(found) == list(pinned)
    for name, curve in pinned.items():
        for row, expected in zip(found[name], curve, strict=True):
            # Processors round differently, and each update magnifies that. An untrained task
            # network's reading of CUDA-GHR's first pictures moves by a fifth after two updates.
            is_early = row["step"] <= 2
            if name == "cudaghr" and not is_early:
                for key in ("consistency", "task_gaze_error", "task_head_error"):
                    row.pop(key, None), expected.pop(key, None)
            assert row == pytest.approx(expected, rel=0.005 if is_early else 0.05, abs=1e-3), name


@pytest.fixture
def released(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "released/e65cc6b", tmp_path / "copy", copy_function=shutil.copyfile)
    for folder in (tmp_path / "copy").glob("**/"):
        folder.chmod(0o755)
    monkeypatch.chdir(tmp_path / "copy")
    return tmp_path / "copy"


def test_released_strip_files_and_their_split_open(released):
    for path in released.glob("data/*.h5"):
        report = gazeprep.inspect(path)
        assert not report.failures and len(gazeprep.StripFile(path).pixels()) == report.strips
    stored = json.loads((released / "data/MPIIGaze.split.json").read_text())
    assert gazeprep.load_split(gazeprep.StripFile("data/MPIIGaze.h5")).seen == stored["seen"]


def test_released_models_give_their_recorded_outputs(released):
    pixels, outputs = gazeprep.StripFile("data/MPIIGaze.h5").pixels("p03")[:2], {}
    for path in released.glob("models/*"):
        model = cudaghr.load(path, "fp32", "cpu")
        outputs[f"{path.stem}_estimate"] = np.hstack(model.estimate(pixels))
        if path.stem != "judge":
            outputs[f"{path.stem}_redirect"] = model.redirect(pixels, [0.2, -0.1], [0, 0.15])
    recorded = np.load("outputs.npz")
    assert outputs.keys() == set(recorded)
    for name, output in outputs.items():
        tolerance = 1 if name.endswith("redirect") else 1e-4
        np.testing.assert_allclose(output.astype(float), recorded[name], 0, tolerance, err_msg=name)


def test_released_few_shot_starts_calibrate(released):
    strips = gazeprep.StripFile("data/MPIIGaze.h5")
    pixels, gaze = strips.pixels("p03")[:1], strips.labels("p03")[:1, :2]
    found, _ = cudaghr.calibrate("models/faze.safetensors", pixels, gaze).estimate(pixels)
    np.testing.assert_allclose(found, gaze, atol=0.05)


def test_a_released_run_carries_on(released):
    options = cudaghr.Options("cpu")
    done = cudaghr.train(
        output="runs/cudaghr", preset="tiny", task_steps=20, steps=6, options=options
    )
    assert done.last["reconstruction"] == pytest.approx(0.97859, abs=1e-4)
    assert len(list(released.glob("runs/task-net-*"))) == 1
