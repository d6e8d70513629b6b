import json
import shutil
from dataclasses import replace
from urllib.error import URLError

import h5py
import numpy as np
import pytest
import torch

import cudaghr
from cudaghr import Protocol
from cudaghr.models.bundle import Bundle
from gazeprep import GazeError, StripFile, split

PLAIN = Protocol(lpips="none", progress=False)


@pytest.fixture
def evaluate(trained, judge):
    def run(models=trained[1], target=trained[0], **changes):
        return cudaghr.evaluate(models, trained[0], target, replace(PLAIN, **changes))

    return run


@pytest.fixture
def changed_file(trained, tmp_path):
    def change(labels=None, **attributes):
        copy = shutil.copy(trained[0], tmp_path / "copy.h5")
        with h5py.File(copy, "r+") as file:
            file.attrs.update(attributes)
            for group in file.values() if labels else ():
                group["labels"][:, :2] = labels
        return copy

    return change


def test_the_command_and_its_reports(gaze, trained, judge, tmp_path):
    odd = shutil.copy(trained[1] / "model.safetensors", tmp_path / "<b>50%_\\input.safetensors")
    line = (
        "evaluate",
        trained[1],
        odd.name,
        "--source",
        trained[0],
        "--target",
        trained[0],
        "--lpips",
        "none",
    )
    rows = json.loads(gaze(*line, "--json", "--html", "a.html", "--latex", "a.tex"))
    assert [(row["subset"], row["strips"]) for row in rows[::2]] == [
        ("unseen", 40),
        ("seen", 360),
        ("all", 400),
    ]
    first, second = rows[:2]
    assert first["method"] == "cudaghr" and first["setting"]["independent_judge"] == str(judge)
    assert first["gaze_error"] == pytest.approx(second["gaze_error"], abs=1e-3)
    assert (
        first["independent"]["gaze_error"] < first["independent"]["doing_nothing"]["gaze_error"] / 2
    )
    assert "&lt;b&gt;50%" in (page := (tmp_path / "a.html").read_text()) and "<b>" not in page
    assert r"50\%\_\textbackslash{}input" in (tmp_path / "a.tex").read_text()
    gaze(*line, "--latex", "a.tex", fails="already exists")


def test_results_depend_on_the_seed_alone(evaluate):
    first = evaluate(subsets=["unseen"])
    assert evaluate(subsets=["unseen"]).as_json() == first.as_json()
    for changes in (
        {"batch_size": 7, "readers": 0},
        {"batch_size": 999, "readers": 3, "subsets": None},
    ):
        other = evaluate(**{"subsets": ["unseen"]} | changes)
        for name, errors in first.measures.errors.items():
            np.testing.assert_allclose(other.measures.errors[name][-40:], errors, atol=0.05)
    assert not np.allclose(
        evaluate(subsets=["unseen"], seed=1).measures.wanted, first.measures.wanted
    )


def test_splitting_again_makes_nobody_unseen(evaluate, changed_file):
    split(copy := changed_file(), seen=1)
    assert evaluate(target=copy, subsets=["unseen"]).subsets == {"unseen": ["r009"]}


def test_an_imported_model_has_no_unseen_subjects(evaluate, trained, tmp_path):
    bundle = Bundle.read(trained[1])
    bundle.card = bundle.card.model_copy(update={"imported": True, "seen": ()})
    bundle.save(tmp_path / "theirs")
    assert list(evaluate(tmp_path / "theirs").subsets) == ["all"]
    with pytest.raises(GazeError, match="whom it saw"):
        evaluate(tmp_path / "theirs", subsets=["unseen"])


def test_judges_that_are_missing_untrained_or_not_independent(
    evaluate, trained, tiny_run, tmp_path
):
    raw = cudaghr.train_estimator(trained[0], tmp_path / "raw", judge=True, preset="tiny", steps=1)
    cases = {"nowhere": "no model at", raw.folder: "is untrained", trained[1]: "architecture"}
    for path, message in cases.items():
        with pytest.raises(GazeError, match=message):
            evaluate(judge=path)
    with pytest.raises(GazeError, match="only estimates"):
        evaluate(raw.folder)
    assert "mean nothing" in evaluate(tiny_run, subsets=["unseen"]).cautions[0]


def test_the_judge_is_found_however_the_run_is_named(evaluate, trained, judge, monkeypatch):
    monkeypatch.chdir(trained[1])
    for name in (trained[1] / "model.safetensors", ".", "model.safetensors"):
        assert evaluate(name, subsets=["unseen"]).setting["independent_judge"] == str(judge)


def test_a_judge_far_from_one_persons_labels_gets_a_caution(evaluate, changed_file):
    assert not evaluate(subsets=["unseen"]).cautions
    with h5py.File(copy := changed_file(), "r+") as file:
        file["r003/labels"][:, 1] += 0.7
    cautions = evaluate(target=copy, subsets=["all"]).cautions
    assert sum("far from the labels" in line and "r003" in line for line in cautions) == 2


def test_a_model_scores_the_same_alone_as_in_company(evaluate, trained, tiny_run, judge):
    """The untrained task network of the first model must not tell the second its input's angles."""
    alone = evaluate(subsets=["unseen"], judge=judge)
    together = evaluate([tiny_run, trained[1]], subsets=["unseen"], judge=judge)
    figures = [each.measures.errors["independent"][-40:, -2] for each in (alone, together)]
    np.testing.assert_allclose(*figures, atol=0.05)
    assert together.as_json()[1]["gaze_error"] is None


def test_files_that_do_not_fit(evaluate, changed_file):
    with pytest.raises(GazeError, match="--subset test is not"):
        evaluate(subsets=["test"])
    with pytest.raises(GazeError, match="no gaze labels"):
        evaluate(target=changed_file(labels=np.nan), lpips="vgg")
    unlabelled = evaluate(target=changed_file(labels=np.nan), subsets=["unseen"]).as_json()[0]
    assert unlabelled["gaze_error"] > 0 and unlabelled["judge_on_real_strips"]["gaze_error"] is None
    assert unlabelled["psnr"] is None and "have no labels" in unlabelled["cautions"][0]
    camera = json.dumps({"width": 256, "height": 64, "focal": 900, "distance": 600})
    with pytest.raises(GazeError, match="was cropped with"):
        evaluate(target=changed_file(virtual_camera=camera))
    with pytest.raises(GazeError, match="--mixed-poses"):
        evaluate(target=changed_file(pose_source="fan"))
    assert evaluate(
        target=changed_file(pose_source="fan"), mixed_poses=True, subsets=["unseen"]
    ).verdicts


def test_alexnet_is_never_swapped_for_another_backbone(evaluate, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise URLError("offline")

    monkeypatch.setenv("GAZE_MODELS", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    with pytest.raises(GazeError, match=r"AlexNet.*--lpips vgg"):
        evaluate(lpips="alex")


def test_training_logs_the_judge_and_reads_no_unseen_subject(trained, judge, tmp_path, monkeypatch):
    read, subjects = StripFile.read, set()
    monkeypatch.setattr(StripFile, "fingerprint", lambda *arguments, **options: "same")
    monkeypatch.setattr(
        StripFile, "read", lambda self, name, row: subjects.add(name) or read(self, name, row)
    )
    settings = {"preset": "tiny", "steps": 2, "task_steps": 20}
    cudaghr.train(trained[0], trained[0], tmp_path / "plain", **settings)
    assert subjects == {f"r{n:03}" for n in range(9)}
    subjects.clear()
    watched = cudaghr.train(trained[0], trained[0], tmp_path / "watched", judge=judge, **settings)
    assert "r009" not in subjects and watched.last["judge_gaze_error"] > 10
    first, second = (
        (tmp_path / n / "model.safetensors").read_bytes() for n in ("plain", "watched")
    )
    assert first == second
