"""Scoring an estimator, calibrating it, and its point of gaze."""

import csv
import json
import math
import shutil

import h5py
import numpy as np
import onnxruntime
import pytest
import torch
from portraits import Oracle
from test_docs import COMMAND

import cudaghr
from cudaghr.experiments.few_shot.samples import folds, spread_out
from cudaghr.inference.photos.table import as_row
from cudaghr.models.correction import GazeCorrection
from gazeprep import GazeError, Screen, StripFile, preprocess
from gazeprep.angles import error_degrees
from gazeprep.geometry.normalization import posed
from gazeprep.synth.datasets import synthesize

GRID = np.radians([[pitch, yaw] for pitch in (-20, -10, 0) for yaw in (-15, 0, 15)])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in this process, which has PyTorch loaded already."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        COMMAND(list(map(str, words)), standalone_mode=False)
        return capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def released(shared):
    return shared / "released/e65cc6b"


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    """The photos and the strips of somebody whose eyes mislead by some degrees."""
    folder = tmp_path_factory.mktemp("person")
    root = synthesize("folder", folder, people=1, frames=30, eye_offset=math.radians(8), workers=1)
    return root / "person1", preprocess("folder", root, folder / "a.h5", workers=1).output


class AtTheCamera:
    def estimate(self, pixels):
        return np.zeros((len(pixels), 2))


@pytest.fixture
def by_hand(tmp_path, monkeypatch):
    """Two people 500 mm in front of the lens, who look 10 and 20 degrees to a side of it."""
    monkeypatch.setenv("GAZE_IGNORE_CHECKS", "pixels,eyes")
    pose = posed(np.array([0, 0, 500.0]), np.eye(3), np.zeros(2)).vector
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, yaws in {"a": [10, 10, 10, np.nan], "b": [-20], "c": [np.nan]}.items():
            file[f"{name}/labels"] = np.radians([[0, yaw, 0, 0] for yaw in yaws], dtype="f4")
            file[f"{name}/pixels"] = np.zeros((len(yaws), 64, 256, 3), np.uint8)
            file[f"{name}/head_pose"] = [pose] * len(yaws)
        file["a"].attrs.update(
            Screen.with_camera_at((400, 250), (1600, 1000), (200, -10, 0)).as_attributes()
        )
    return tmp_path / "a.h5"


def test_scores_are_those_worked_out_by_hand(by_hand, tmp_path):
    scores = cudaghr.score(AtTheCamera(), by_hand, plot=tmp_path / "a.png").as_json()
    a, b = scores["subjects"].values()
    assert (scores["strips"], scores["gaze_error"]) == (4, pytest.approx(12.5))
    assert scores["intervals"]["gaze_error"] == pytest.approx([10, 20])
    # The labels' mean is 2.5 degrees.
    assert [a["constant_gaze_error"], b["constant_gaze_error"]] == pytest.approx([7.5, 22.5])
    assert [a["yaw_bias"], b["yaw_bias"], a["pitch_bias"]] == pytest.approx([-10, 20, 0])
    miss = 500 * math.tan(math.radians(10))
    assert [a["screen_error_mm"], a["screen_error_px"]] == pytest.approx([miss, 4 * miss])
    assert b["screen_error_mm"] is None and scores["head_error"] is None
    assert [(row["degrees"], row["strips"]) for row in scores["by_angle"]["gaze yaw"]] == [
        (-20, 1),
        (10, 3),
    ]
    assert scores["cautions"][0].startswith("2 strip(s) have no label")
    with pytest.raises(GazeError, match="already exists"):
        cudaghr.score(AtTheCamera(), by_hand, plot=tmp_path / "a.png")
    with pytest.raises(GazeError, match="no gaze labels"):
        cudaghr.score(AtTheCamera(), by_hand, subjects=["c"])


def test_a_strip_files_own_screen_gives_the_point_of_gaze(by_hand, domains):
    class Reader(Oracle):
        def estimate_all(self, strips):
            return np.tile(np.radians([0, 10, 0, 0]), (len(strips), 1))

    rows = list(map(as_row, cudaghr.estimate(Reader(), by_hand)))
    # Toward the picture's left is toward the person's right.
    across = 200 + 500 * math.tan(math.radians(10))
    found = [rows[0][f"screen_{name}"] for name in ("x_mm", "y_mm", "x_px", "y_px")]
    assert found == pytest.approx([across, -10, 4 * across, -40], abs=1e-3)
    assert rows[-1]["screen_x_px"] is None
    assert "screen_x_px" not in as_row(next(cudaghr.estimate(Reader(), by_hand, subjects=["b"])))
    screen = Screen.from_attributes(StripFile(by_hand).subject_attributes("a"))
    with pytest.raises(GazeError, match="has no poses"):
        next(cudaghr.estimate(Reader(), domains[0], screen=screen))


def test_samples_cover_the_dots_and_no_dot_tests_itself():
    """As in a video: each dot has a run of frames, and the first dot has far more."""
    dots = np.repeat(np.arange(9), [60, *[10] * 8])
    labels = np.c_[GRID[dots], np.zeros((len(dots), 2))]
    labels += np.random.default_rng(0).normal(0, math.radians(0.2), labels.shape)
    assert len(set(dots[spread_out(labels, 9)])) >= 8
    for samples in (spread_out(labels, 9), np.arange(len(dots))):
        parts = list(folds(labels[:, :2], samples))
        assert all(len(fit) and not set(dots[fit]) & set(dots[test]) for fit, test in parts)
        assert sorted(np.concatenate([test for _, test in parts])) == list(range(len(dots)))
    assert len(set(spread_out(np.zeros((20, 4)), 9))) == 9


def test_a_correction_undoes_an_offset_and_a_gain_despite_a_stray_sample():
    def readings(gaze):
        return torch.tensor(np.c_[0.7 * gaze + [0.1, -0.05], np.zeros_like(gaze), gaze]).float()

    labels, others = GRID.copy(), np.radians([[-15, 8], [-3, -10]])
    labels[4, 1] += math.radians(25)
    fit = GazeCorrection.fitted(readings(GRID), torch.tensor(labels))
    assert error_degrees(readings(others)[:, :2], others).min() > 6
    assert error_degrees(fit(readings(others)), others).max() < 1


def test_from_dots_to_a_calibrated_point_of_gaze(command, released, person):
    (photos, strips), model = person, released / "models/judge.safetensors"
    done = json.loads(
        command("calibrate", model, strips, "-o", "me.safetensors", "--shots", 9, "--json").out
    )
    assert done["calibrated"] and done["strips"] == 9 and done["after"] < 0.67 * done["before"]
    before, after = (
        json.loads(command("score", each, strips, "--json").out)
        for each in (model, "me.safetensors")
    )
    assert before["gaze_error"] == pytest.approx(done["before"], abs=0.01)
    assert after["gaze_error"] < done["after"] and (before["seen"], after["seen"]) == (
        [],
        ["person1"],
    )
    assert "person1*" in command("score", "me.safetensors", strips).out

    setup = "--screen", photos / "screen.toml", "--calibration", photos / "calibration.yml"
    rows = csv.DictReader(command("estimate", "me.safetensors", photos, *setup).out.splitlines())
    points = [[row["screen_x_px"], row["screen_y_px"]] for row in rows if row["face"]]
    dots = np.loadtxt(photos / "gaze.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    miss = np.hypot(*(np.array(points, float) - dots).T).mean()
    assert miss == pytest.approx(after["screen_error_px"], rel=0.2)
    assert miss < 0.67 * before["screen_error_px"]

    cudaghr.export("me.safetensors", "me.onnx")
    pixels = StripFile(strips).pixels()
    (gaze,) = onnxruntime.InferenceSession("me.onnx").run(["own_gaze"], {"pixels": pixels})
    exported = error_degrees(gaze, StripFile(strips).labels()[:, :2]).mean()
    assert exported == pytest.approx(after["gaze_error"], abs=0.1)


def test_a_fit_that_is_no_better_is_not_kept(command, released, person, tmp_path):
    """The labels are the model's own readings, but for a noise that cannot be learned."""
    model = cudaghr.load(released / "models/judge.safetensors")
    with h5py.File(shutil.copy(person[1], tmp_path / "a.h5"), "r+") as file:
        pixels = file["person1/pixels"][:]
        gaze = model.estimate(pixels)[0]
        gaze[0] += 0.05
        file["person1/labels"][:, :2] = gaze
        del file["person1/3d_gaze_target"]
    assert "NOT calibrated" in command("calibrate", model, "a.h5", "-o", "b.safetensors").out
    assert cudaghr.load("b.safetensors").fingerprint == model.fingerprint
    with pytest.warns(UserWarning, match="unchanged"):
        assert not cudaghr.calibrate(model, pixels, gaze).card.personal
    with pytest.raises(GazeError, match="as in a mirror"):
        cudaghr.calibrate(model, pixels[:9], gaze[:9] * [1, -1])
    with h5py.File("a.h5", "r+") as file:
        file["person1/labels"][:, :2] = 0
    with pytest.raises(GazeError, match="too close together"):
        command("calibrate", model, "a.h5", "-o", "c.safetensors")
    assert not (tmp_path / "c.safetensors").exists()


@pytest.mark.parametrize("name", ["demo", "faze", "calibrated"])
def test_any_model_calibrates_with_no_other_step(released, person, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    model, strips = cudaghr.load(released / f"models/{name}.safetensors"), StripFile(person[1])
    pixels, gaze = strips.pixels(), strips.labels()[:, :2]
    fitted = cudaghr.calibrate(model, pixels[:20], gaze[:20])
    (old, old_head), (new, new_head) = model.estimate(pixels[20:]), fitted.estimate(pixels[20:])
    assert error_degrees(new, gaze[20:]).mean() < error_degrees(old, gaze[20:]).mean()
    assert np.array_equal(old_head, new_head)
    assert np.array_equal(*(each.redirect(pixels[:1], [0, 0]) for each in (model, fitted)))
