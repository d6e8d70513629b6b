"""FAZE and ST-ED."""

import json

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import cudaghr
from cudaghr.data.datasets import Strips
from cudaghr.data.samplers import PairSampler
from cudaghr.evaluation.measures import mean_errors
from cudaghr.models.estimator import VGG16, Estimator
from cudaghr.models.methods.faze import Dted, DtedNetworkConfig, moved_code
from cudaghr.models.methods.sted import Sted, StedNetworkConfig
from cudaghr.nn.discriminators import PatchDiscriminator
from cudaghr.training.methods.faze import FazeConfig, spread
from cudaghr.training.methods.registry import config_for
from gazeprep import GazeError, StripFile

METHODS = ["faze", "sted", "sted-ps"]
SHORT_TEACHER = {"loss_network": {"schedule": {"steps": 2}}}


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.fixture
def images():
    return torch.rand(2, 3, 64, 256, generator=torch.Generator().manual_seed(0)) * 2 - 1


@pytest.fixture
def train(domains, tiny_run, tmp_path):
    (task_net,) = tiny_run.parent.glob("task-net-*")

    def run(method, name, steps, source=domains[0], target=domains[1], **changes):
        config = changes | (SHORT_TEACHER if "sted" in method else {})
        settings = {"method": method, "preset": "tiny", "task_net": task_net, "config": config}
        return cudaghr.train(source, target, tmp_path / name, steps=steps, **settings)

    return run


@torch.no_grad()
def test_the_networks_have_the_authors_sizes(images):
    dted, sted, labels = Dted(DtedNetworkConfig()), Sted(StedNetworkConfig()), torch.zeros(2, 4)
    assert [size(n) for n in (dted, dted.encoder.trunk, dted.decoder)] == [
        6_873_465,
        2_246_336,
        4_489_920,
    ]
    assert (size(sted) - size(sted.decoder), size(sted.decoder)) == (17_315_052, 21_115_584)
    critic = PatchDiscriminator(64, batch_norm=True)
    assert (size(critic), size(Estimator(VGG16))) == (2_765_633, 14_751_940)
    assert [len(n.state_dict()) for n in (dted, sted, sted.decoder, critic)] == [
        51,
        34 + 27,
        27,
        22,
    ]
    assert critic(images).shape == (2, 1, 6, 30)
    assert [tap.shape[1] for tap in Estimator(VGG16).tapped(images)[1]] == [64, 64, 128, 128, 256]
    for network in (dted, sted):
        assert network(images, labels[:, None], lambda: labels).shape == images.shape


@pytest.mark.parametrize("seed", range(4))
def test_moves_compose_and_staying_changes_nothing(seed):
    torch.manual_seed(seed)
    sted = Sted(config_for("tiny", method="sted").networks)
    cases = [
        (moved_code, torch.randn(3, 16, 3), 2),
        (sted.moved, torch.randn(3, sted.config.embedding), 12),
    ]
    for move, code, angles in cases:
        a, b, c = torch.randn(3, 3, angles)
        assert move(code, a, a).equal(code) and not move(code, a, b).allclose(code, atol=0.1)
        torch.testing.assert_close(
            move(move(code, a, b), b, c), move(code, a, c), atol=1e-5, rtol=0
        )


@pytest.mark.parametrize(("normalize", "unit", "other"), [("columns", 1, 2), ("rows", 2, 1)])
def test_fazes_codes_have_unit_length_one_way(images, normalize, unit, other):
    for code in Dted(DtedNetworkConfig(normalize=normalize)).encode(images)[1:]:
        assert (code.norm(dim=unit) - 1).abs().max() < 1e-5 < (code.norm(dim=other) - 1).abs().max()


def test_fazes_consistency_is_the_farthest_code_of_the_same_person():
    x, y = torch.eye(3)[:2]
    codes = torch.stack([torch.stack(rows) for rows in [(x, x), (3 * x, y), (y, y), (-x, -x)]])
    assert spread(codes, torch.tensor([0, 0, 0, 1])).item() == pytest.approx((90 + 45 + 90 + 0) / 4)


def test_fazes_schedule_follows_its_batch():
    schedule = FazeConfig(batch_size=1536).for_strips(1_700_000).schedule
    assert (schedule.steps, schedule.warm_up) == (20 * 1106, 651)
    assert [schedule.rate_at(step) for step in (0, 651, 20_000)] == pytest.approx(
        [5e-5, 0.0768, 0.0768]
    )
    with pytest.raises(GazeError, match="epochs = 0"):
        config_for("paper", {"schedule": {"rate": 0.1}}, "faze").for_strips(1000)


@torch.no_grad()
def test_sted_starts_at_zero_and_gaze_moves_only_its_own_embedding(images):
    sted = Sted(StedNetworkConfig())
    angles, embeddings = sted.encode(images)
    assert not angles.any()
    torch.nn.init.normal_(sted.angles[2].bias)
    for asked, (first, last) in [
        ([0.2, 0.3, np.nan, np.nan], (1296, 1343)),
        ([np.nan, np.nan, 0.2, 0.3], (1248, 1295)),
    ]:
        changed = sted.redirected(images, torch.tensor(asked).expand(2, 1, 4)) != embeddings
        assert changed.any(0).nonzero().flatten().tolist() == list(range(first, last + 1))


@pytest.mark.parametrize("method", METHODS)
def test_resuming_is_exact_and_the_first_step_is_finite(train, method, tmp_path):
    changes = (
        {"schedule": {"optimizer": "sgd"}, "steady_gaze_head": True} if method == "faze" else {}
    )
    train(method, "whole", 5, **changes)
    for steps in (1, 5):
        train(method, "resumed", steps, **changes)
    whole, resumed = (
        load_file(tmp_path / n / "checkpoint.safetensors") for n in ("whole", "resumed")
    )
    torch.testing.assert_close(whole, resumed, rtol=0, atol=0)
    assert (tmp_path / "whole/samples/0000005.png").exists()


@pytest.mark.parametrize("method", ["faze", "sted"])
def test_a_short_run_learns_to_turn_the_head(trained, judge, tmp_path, method):
    """By an independent judge, on somebody whom it never saw."""
    config = {"schedule": {"steps": 400}}
    config |= {"loss_network": {"schedule": {"steps": 150}}} if method == "sted" else {}
    settings = {"method": method, "preset": "tiny", "task_net": trained[1], "config": config}
    model = cudaghr.load(cudaghr.train(trained[0], None, tmp_path / "run", **settings).folder)
    strips = StripFile(trained[0])
    after, before, _ = mean_errors(model, cudaghr.load(judge), strips, strips, ["r009"])
    assert after[1] < 0.75 * before[1]


def test_all_four_methods_make_one_table_and_only_two_see_the_target(
    gaze, train, tiny_run, domains
):
    runs = [tiny_run, *(train(method, method, 1).folder for method in METHODS)]
    line = ("--source", domains[0], "--target", domains[1], "--lpips", "none", "--subset", "unseen")
    rows = json.loads(gaze("evaluate", *runs, *line, "--json"))
    assert [row["method"] for row in rows] == ["cudaghr", *METHODS]
    saw = [any(seen.file == "target.h5" for seen in cudaghr.load(run).card.seen) for run in runs]
    assert saw == [True, False, False, True]
    assert rows[0]["gaze_error"] is None  # Its judge is untrained, so compare the raw readings.
    protocols = (cudaghr.Protocol(None, "none", ["unseen"], true_labels=t) for t in (False, True))
    estimated, told = (cudaghr.evaluate(runs, *domains, p).measures.errors for p in protocols)
    same = (estimated["task network"] == told["task network"])[:, :-1, 0].all(0)
    assert same.tolist() == [False, False, True, True]
    with pytest.raises(GazeError, match="other networks"):
        cudaghr.train(*domains, runs[1].parent / "x", method="sted", preset="tiny", init=runs[1])


def test_pairs_are_one_persons_and_depend_on_seed_epoch_and_index(tmp_path, train):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, count in (("a", 3), ("b", 1), ("c", 2), ("held out", 1)):
            file[f"{name}/pixels"] = np.random.default_rng(0).integers(
                0, 256, (count, 64, 256, 3), np.uint8
            )
            file[f"{name}/labels"] = np.zeros((count, 4), np.float32)
    strips = Strips(StripFile(tmp_path / "a.h5"), ["a", "b", "c"])
    small, large = (
        np.hstack([PairSampler(strips, size, [0]).indices(step) for step in range(120 // size)])
        for size in (4, 15)
    )
    np.testing.assert_array_equal(small, large)
    assert [set(small[1, small[0] == a]) for a in range(6)] == [
        {1, 2},
        {0, 2},
        {0, 1},
        {3},
        {5},
        {4},
    ]
    assert train("faze", "lone", 2, source=tmp_path / "a.h5").steps == 2
    with pytest.raises(GazeError, match="has 400 strips"):
        cudaghr.train(tmp_path / "a.h5", None, tmp_path / "run", method="faze")
