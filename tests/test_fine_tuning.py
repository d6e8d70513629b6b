"""Starting from a trained model with `--init`."""

import json

import numpy as np
import pytest
import torch
from test_select import write

import cudaghr
from cudaghr.evaluation.measures import mean_errors
from cudaghr.training.methods.registry import METHODS, config_for, format_1_config
from gazeprep import GazeError, StripFile, select


def test_a_new_target_does_not_undo_what_a_model_has_learned(trained, judge, domains, tmp_path):
    strips, judge = StripFile(trained[0]), cudaghr.load(judge)
    tuned = cudaghr.train(
        trained[0], domains[1], tmp_path, preset="tiny", init=trained[1], steps=70
    )
    before, after = (
        mean_errors(cudaghr.load(model), judge, strips, strips, ["r009"])[0]
        for model in (trained[1], tuned.folder)
    )
    np.testing.assert_array_less(after, 1.15 * before)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_a_tenth_of_its_rate_unless_told_otherwise(method):
    rate = config_for("tiny", method=method).schedule.rate
    assert config_for("tiny", None, method, True).schedule.rate == pytest.approx(rate / 10)
    assert config_for("tiny", {"schedule": {"rate": 0.5}}, method, True).schedule.rate == 0.5


def test_the_papers_own_fine_tuning_keeps_its_rate():
    assert config_for("columbia", fine_tunes=True).schedule.rate == 5e-4


def test_runs_that_the_first_release_began_carry_on_with_its_settings(domains, tiny_run, tmp_path):
    first = format_1_config("tiny").model_dump()
    common = {"preset": "tiny", "init": tiny_run}
    cudaghr.train(*domains, tmp_path / "run", config=first, steps=1, **common)
    resumed = cudaghr.train(*domains, tmp_path / "run", steps=2, **common)
    assert resumed.steps == 2 and resumed.config["identity"]["recipe"]["schedule"]["rate"] == 3e-3
    for config in (first, None):
        judge = cudaghr.train_estimator(
            domains[0], tmp_path / "judge", judge=True, preset="tiny", config=config, steps=2
        )
        assert cudaghr.load(judge.folder).card.estimator.architecture == "plain"


@pytest.fixture(scope="module")
def unequalized(domains, tmp_path_factory):
    """A redirector whose estimator is not that of any preset."""
    config = {"equalized": False, "task": {"network": {"widths": (8, 16, 24, 32)}}}
    folder = tmp_path_factory.mktemp("start") / "run"
    settings = {"method": "faze", "preset": "tiny", "config": config, "steps": 1, "task_steps": 2}
    return cudaghr.train(domains[0], None, folder, **settings).folder


def test_an_estimator_is_fine_tuned_gently_as_the_network_that_it_is(
    unequalized, domains, tmp_path
):
    start, moves = cudaghr.load(unequalized), []
    for rate in (None, 4e-3):
        config = {"task": {"schedule": {"rate": rate, "warm_up": 0}}}
        run = cudaghr.train_estimator(
            domains[1], tmp_path / str(rate), init=start, config=config, steps=1
        )
        tuned = cudaghr.load(run.folder)
        before, after = (
            torch.nn.utils.parameters_to_vector(model.bundle.estimator.parameters())
            for model in (start, tuned)
        )
        moves.append((after - before).abs().max().item())
    assert moves == pytest.approx([4e-4, 4e-3], rel=0.01)  # Adam's first step is its rate.
    assert tuned.card.estimator.widths == (8, 16, 24, 32) and not tuned.card.equalized
    assert [len(tuned.card.has_seen(StripFile(file))) for file in domains] == [4, 3]


def test_fine_tuning_on_one_person_says_that_nothing_validates(
    unequalized, domains, tmp_path, gaze, capsys
):
    one = select(domains[1], tmp_path / "one.h5", subjects=["r001"]).output
    for source, is_said in ((domains[1], False), (one, True)):
        cudaghr.train_estimator(source, init=unequalized, options=cudaghr.Options(dry_run=True))
        assert (f"no validation on {source}" in capsys.readouterr().err) == is_said
    printed = gaze("train-estimator", "--source", one, "--init", unequalized, "--steps", 1)
    assert "There was no validation" in printed


def test_an_estimator_is_not_fine_tuned_on_what_it_cannot_take(unequalized, domains, tmp_path):
    crop = json.dumps({"width": 256, "height": 64, "focal": 900, "distance": 600})
    common = {"source": domains[1], "output": tmp_path / "run", "init": unequalized, "steps": 1}
    for changes, message in [
        ({"source": write(tmp_path / "a.h5", ["a", "b"], virtual_camera=crop)}, "that --crop"),
        ({"source": write(tmp_path / "b.h5", ["a", "b"], equalized=True)}, "are equalized"),
        ({"config": {"task": {"network": {"downscale": 1}}}}, "brings its network"),
        ({"judge": True}, "cannot become a judge"),
        ({"output": unequalized, "options": cudaghr.Options(overwrite=True)}, "input itself"),
    ]:
        with pytest.raises(GazeError, match=message):
            cudaghr.train_estimator(**common | changes)
    assert not (tmp_path / "run").exists()
