"""Starting from a trained model with `--init`."""

import numpy as np
import pytest

import cudaghr
from cudaghr.evaluation.measures import mean_errors
from cudaghr.training.methods.registry import METHODS, config_for, format_1_config
from gazeprep import StripFile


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
