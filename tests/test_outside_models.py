"""Other people's redirectors and judges, and loaded models wherever a MODEL goes."""

import json

import cv2
import h5py
import numpy as np
import pytest
import torch
from portraits import photo

import cudaghr
from cudaghr import GazeError, Protocol
from gazeprep.media.video import write_video
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT

ERRORS = ("gaze_error", "head_error", "gaze_to_head", "head_to_gaze")


class Wrapped:
    """One of our models, behind nothing but the protocols."""

    equalized = True

    def __init__(self, path):
        self._model = cudaghr.load(path)

    def redirect(self, pixels, gaze, head):
        return self._model.redirect(pixels, gaze, head, equalized=True)

    def estimate(self, pixels):
        return self._model.estimate(pixels, equalized=True)


class GazeOnly(Wrapped):
    name, turns_head, seen = "eyes", False, ("r000",)

    def estimate(self, pixels):
        return super().estimate(pixels)[0]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """A few strips like the source's, so that the briefly trained judges are fit for them."""
    path = tmp_path_factory.mktemp("outside") / "target.h5"
    render_strips(path, DAYLIGHT, people=3, frames=5, seed=0, workers=1)
    return path


@pytest.fixture
def scores(trained, target):
    def score(models, judge, **options):
        protocol = Protocol(judge, "none", **{"subsets": ["all"]} | options)
        return cudaghr.evaluate(models, trained[0], target, protocol).as_json()

    return score


def errors(block):
    return [block[name] for name in ERRORS]


def test_a_model_scores_the_same_in_every_form(scores, trained, target, judge, tmp_path, gaze):
    run, requests = trained[1], tmp_path / "requests.h5"
    cudaghr.export(cudaghr.load(run), tmp_path / "model.onnx")
    gaze("evaluate", "--write-requests", requests, "--source", trained[0], "--target", target)
    with pytest.raises(GazeError, match="needs `drawn`"):
        scores(requests, judge)
    with h5py.File(requests, "r+") as file:
        file.attrs["equalized"] = True
        for group in file.values():
            group["drawn"] = cudaghr.load(run).variants(group["pixels"][:], group["requests"][:])
    forms = [run, cudaghr.load(run), Wrapped(run), tmp_path / "model.onnx", requests]
    first, *rest = scores(forms, judge, html=tmp_path / "page.html")
    for row in rest:
        assert errors(row["independent"]) == pytest.approx(errors(first["independent"]), abs=0.1)
        for name in ("ssim", "psnr"):
            assert row[name] == pytest.approx(first[name], rel=0.01)
        assert row["partner_gaze_error"] == pytest.approx(first["partner_gaze_error"], abs=0.1)
    (alone,) = scores(requests, judge)
    assert errors(alone) == pytest.approx(errors(first["independent"]), abs=0.1)
    with pytest.raises(GazeError, match="--seed"):
        scores(requests, judge, seed=1)


def test_any_number_of_judges_in_any_form(scores, trained, judge, tmp_path):
    cudaghr.export(judge, tmp_path / "judge.onnx")
    judges = [judge, cudaghr.load(judge), Wrapped(judge), tmp_path / "judge.onnx", GazeOnly(judge)]
    (row,) = scores(trained[1], judges)
    task, first, *rest, eyes = row["judges"].values()
    assert errors(task) == errors(row) != errors(first) == errors(row["independent"])
    loaded, wrapped, graph = map(errors, rest)
    assert loaded == errors(first) and wrapped == pytest.approx(loaded, abs=1e-3)
    # An exported graph equalizes whatever it gets, and a second time moves some grey levels.
    assert graph == pytest.approx(loaded, abs=1)
    assert errors(eyes) == [first["gaze_error"], None, None, first["head_to_gaze"]]
    assert json.dumps(row, allow_nan=False)


def test_an_outside_model_says_what_it_saw_and_can_do(scores, trained, judge):
    (row,) = scores(GazeOnly(trained[1]), judge, subsets=["unseen"])
    assert (row["model"], row["subjects"]) == ("eyes", ["r001", "r002"])
    assert [value is None for value in errors(row)] == [False, True, False, True]


def test_wrong_answers_are_refused(scores, trained, judge):
    class Degrees(Wrapped):
        def estimate(self, pixels):
            return tuple(np.degrees(super().estimate(pixels)))

    class Floats:
        def redirect(self, pixels, gaze, head):
            return pixels / 255

    cases = [
        (trained[1], Degrees(judge), "radians, not degrees"),
        (Floats(), judge, "not uint8"),
        (Floats(), None, "Name a judge"),
        (trained[1], Floats(), "no `estimate`"),
    ]
    for model, its_judge, message in cases:
        with pytest.raises(GazeError, match=message):
            scores(model, its_judge)


def test_loaded_models_and_paths_are_interchangeable(shared, trained, domains, judge, tmp_path):
    released, model = shared / "released/e65cc6b", cudaghr.load(trained[1])
    pixels = np.zeros((1, 64, 256, 3), np.uint8)
    faze = cudaghr.load(released / "models/faze.safetensors")
    assert cudaghr.calibrate(faze, pixels, [0, 0], released / "runs/few-shot").card.personal
    assert not faze.card.personal
    before = model.fingerprint
    settings = {"preset": "tiny", "steps": 1, "init": model, "judge": cudaghr.load(judge)}
    assert cudaghr.train(trained[0], domains[1], tmp_path / "run", **settings).steps == 1
    assert model.fingerprint == before
    by_path, loaded = (cudaghr.redirect_image(m, photo(), by=[0, 0.1]) for m in (trained[1], model))
    np.testing.assert_array_equal(by_path, loaded)


def test_the_caller_keeps_its_threads_between_rows(tiny_run, tmp_path):
    write_video(tmp_path / "a.mp4", [photo()] * 2, (480, 360))
    before = torch.get_num_threads(), cv2.getNumThreads()
    try:
        torch.set_num_threads(2)
        cv2.setNumThreads(2)
        rows = cudaghr.estimate(tiny_run, tmp_path / "a.mp4")
        assert [(torch.get_num_threads(), cv2.getNumThreads()) for _ in rows] == [(2, 2)] * 2
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])
