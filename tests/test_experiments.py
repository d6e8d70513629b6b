import json

import numpy as np
import pytest
from PIL import Image

import cudaghr
from cudaghr.experiments.sweeps import grids
from gazeprep import GazeError, StripDataset, StripFile, inspect
from gazeprep.angles import error_degrees


def test_the_sweep_has_up_at_the_top_and_left_at_the_left(gaze, trained, judge, tmp_path):
    gaze("sweep", trained[1], trained[0])
    assert Image.open(tmp_path / "sweep.gif").n_frames == 40
    picture = np.array(Image.open(tmp_path / "sweep.png"))
    np.testing.assert_array_equal(
        picture, grids(cudaghr.load(trained[1]), StripFile(trained[0]).read("r009", 0)[0])
    )
    corners = [picture[22 + 66 * at :, 90 + 258 * at :][:64, :256] for at in (0, 4)]
    top_left, bottom_right = cudaghr.load(judge).estimate(corners, equalized=True)[0]
    assert (top_left > 0.1).all() and (bottom_right < -0.1).all()
    gaze("sweep", trained[1], trained[0], fails="already exists")


def test_generated_strips_show_their_labels_and_are_not_equalized_twice(
    gaze, trained, judge, tmp_path
):
    line = ("generate", trained[1], "--source", trained[0], "--target", trained[0])
    gaze(*line, "--per-subject", 300, "--subjects", "r000,r009", "-o", "new.h5")
    file = StripFile(tmp_path / "new.h5")
    assert file.counts == {"r000": 300, "r009": 300} and not inspect(file.path).failures
    np.testing.assert_array_equal(
        StripDataset(file, equalized=True)[299]["pixels"], file.pixels()[299]
    )
    read = cudaghr.load(judge).estimate(file.pixels(), equalized=True)[0]
    labels = file.labels()[:, :2]
    assert error_degrees(read, labels).mean() < error_degrees(read, labels[::-1]).mean() / 2
    gaze(*line, "-o", trained[0], "--overwrite", fails="the input itself")


def test_ablation_drops_one_loss_at_a_time_and_resumes(gaze, domains, tiny_run, tmp_path):
    line = ("ablate", "--source", domains[0], "--target", domains[1], "--task-net", tiny_run)
    line += ("--preset", "tiny", "--steps", 2, "--json", "--lpips")
    gaze(*line, "squeeze", fails="--lpips squeeze")
    assert not (tmp_path / "runs").exists()
    rows = json.loads(gaze(*line, "none"))
    configs = [json.loads((tmp_path / row["model"] / "config.json").read_text()) for row in rows]
    dropped = [[k for k, w in c["identity"]["recipe"]["weights"].items() if not w] for c in configs]
    assert dropped == [
        [],
        ["perceptual"],
        ["consistency"],
        ["feature"],
        ["reconstruction"],
        ["adversarial"],
    ]
    assert {row["subset"] for row in rows} == {"seen"}
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/checkpoint.*")}
    assert json.loads(gaze(*line, "none")) == rows
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_ablation_scores_in_the_precision_that_was_asked_for(domains, tmp_path, monkeypatch):
    from cudaghr.experiments import ablation

    monkeypatch.setattr(ablation, "train", lambda *arguments, **settings: None)
    monkeypatch.setattr(ablation, "evaluate", lambda *arguments: arguments[-1])
    options, protocol = cudaghr.Options("cpu", "bf16"), cudaghr.Protocol(lpips="none")
    used = cudaghr.ablate(*domains, tmp_path, preset="tiny", options=options, protocol=protocol)
    assert (used.device, used.precision) == ("cpu", "bf16")


@pytest.mark.parametrize("everyone", [False, True])
def test_downstream_keeps_test_subjects_out_unless_asked(domains, tiny_run, tmp_path, everyone):
    stage = {"epochs": 1, "batch_size": 4}
    config = {"downstream": {"per_subject": 4, "pretrain": stage, "fine_tune": stage}}

    def run(**changes):
        settings = {"preset": "tiny", "config": config, "pretrain_on_everyone": everyone} | changes
        return cudaghr.downstream([tiny_run], *domains, tmp_path, **settings)

    def trained_on(name):
        return sorted(
            cudaghr.load(folder).card.seen[0].subjects for folder in tmp_path.glob(f"{name}-*")
        )

    random, generated = run()
    pairs = [("r000", "r001"), ("r000", "r002"), ("r001", "r002")]
    assert trained_on("fine-tune") == sorted(2 * pairs)
    assert trained_on("pretrain") == ([("r000", "r001", "r002")] if everyone else pairs)
    assert [fold.generator_saw for fold in generated.folds] == [["r000"], ["r001"], []]
    assert random.gaze_error == pytest.approx(np.mean([fold.gaze_error for fold in random.folds]))
    assert generated.gaze_error != random.gaze_error and run() == [random, generated]
    with pytest.raises(GazeError, match="3 subjects cannot make 4 folds"):
        run(folds=4)


def test_a_run_without_a_target_sees_the_source_alone(domains, tiny_run, tmp_path):
    run = cudaghr.train(
        domains[0], None, tmp_path / "run", preset="tiny", task_net=tiny_run, steps=1
    )
    identity = run.config["identity"]
    assert (
        identity["target"]["subjects"] == identity["source"]["subjects"] == ["r000", "r001", "r002"]
    )
