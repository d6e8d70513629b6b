import csv
import json
import signal

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.func import functional_call

import cudaghr
from cudaghr.experiments.few_shot import meta_training as meta
from cudaghr.experiments.few_shot.meta_training import outer_loss
from cudaghr.experiments.few_shot.people import People
from cudaghr.experiments.few_shot.settings import FewShotConfig
from cudaghr.models.methods.faze_maml import BatchedMlp
from gazeprep import GazeError, StripFile
from gazeprep.angles import error_degrees

QUICK = {"shots": [1, 9], "meta_steps": 300, "repeats": 2, "adapt_steps": 100}


def plain_network(heads, which):
    network = torch.nn.Sequential(
        torch.nn.Linear(6, 64), torch.nn.SELU(), torch.nn.Linear(64, 3)
    ).double()
    network.load_state_dict(
        {key: part[which] for key, part in zip(network.state_dict(), heads, strict=True)}
    )
    return network


def plain_loss(outputs, directions):
    return F.cosine_similarity(outputs, directions).acos().rad2deg().mean()


@pytest.fixture
def draws():
    torch.manual_seed(0)
    heads = BatchedMlp(*(part.double().requires_grad_() for part in BatchedMlp.fresh(2, 6, seed=0)))
    return heads, torch.randn(5, 7, 6).double(), F.normalize(torch.randn(5, 7, 3).double(), dim=2)


@pytest.mark.parametrize("rule", ["released", "textbook"])
def test_the_outer_gradient_follows_the_formula(draws, rule):
    heads, codes, directions = draws
    settings = FewShotConfig(shots=(1, 3), query=4, rule=rule, inner_rate=1e-3)
    ours = torch.autograd.grad(outer_loss(heads, codes, directions, settings), heads)

    def expected(network, k):
        def query(support, task):
            slopes = torch.autograd.grad(support, list(network.parameters()), create_graph=True)
            pairs = zip(network.named_parameters(), slopes, strict=True)
            adapted = {name: weight - 1e-3 * slope for (name, weight), slope in pairs}
            return plain_loss(
                functional_call(network, adapted, codes[task, 3:]), directions[task, 3:]
            )

        supports = [plain_loss(network(codes[task, :k]), directions[task, :k]) for task in range(5)]
        released = sum(supports) + query(sum(supports), 4)
        loss = released if rule == "released" else sum(map(query, supports, range(5), strict=True))
        return torch.autograd.grad(loss, list(network.parameters()))

    for which, k in enumerate(settings.shots):
        torch.testing.assert_close(
            [part[which] for part in ours],
            list(expected(plain_network(heads, which), k)),
            rtol=1e-5,
            atol=1e-5,
        )
    assert sum(part[0].numel() for part in heads) == 643


def test_adapting_everyone_at_once_equals_a_loop(draws):
    heads, codes, directions = draws
    together = heads.copies(0, 5).adapted(codes, directions, steps=20, rate=1e-3)
    for person in range(5):
        network = plain_network(heads, 0)
        descent = torch.optim.SGD(network.parameters(), 1e-3)
        for _ in range(20):
            descent.zero_grad()
            plain_loss(network(codes[person]), directions[person]).backward()
            descent.step()
        torch.testing.assert_close(
            [part[person] for part in together], [p.detach() for p in network.parameters()]
        )


def test_stopped_meta_training_resumes_exactly(draws, tmp_path, monkeypatch):
    codes, directions = (values.flatten(0, 1).float() for values in draws[1:])
    people, taken = People(list("abcde"), np.full(5, 7), codes, directions), []
    settings = FewShotConfig(shots=(1, 3), query=4, meta_steps=6)
    whole = meta.meta_train(people, settings)

    def counted(*arguments):
        taken.append(1)
        if len(taken) == 3:
            signal.raise_signal(signal.SIGTERM)
        return outer_loss(*arguments)

    monkeypatch.setattr(meta, "outer_loss", counted)
    with pytest.raises(GazeError, match="saved at step 3"):
        meta.meta_train(people, settings, checkpoint=tmp_path / "saved")
    resumed = meta.meta_train(people, settings, checkpoint=tmp_path / "saved")
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert len(taken) == 6


@pytest.fixture(scope="module")
def faze(trained):
    settings = {"preset": "tiny", "task_net": trained[1], "config": {"schedule": {"steps": 400}}}
    return cudaghr.train(
        trained[0], None, trained[1].with_name("faze"), method="faze", **settings
    ).folder


def test_the_curves_then_one_persons_calibration(gaze, faze, trained, tmp_path):
    (tmp_path / "quick.json").write_text(json.dumps(QUICK))
    line = (
        "few-shot",
        faze,
        "--source",
        trained[0],
        "--target",
        trained[0],
        "--preset",
        "tiny",
        "--config",
        "quick.json",
    )
    curves = json.loads(gaze(*line, "--json"))
    assert (curves["people"], curves["shots"]) == (["r009"], [1, 9])
    assert curves["errors"]["meta-learned"][1] < 15  # Guessing the mean gets 21.
    assert (tmp_path / "runs/few-shot/errors.png").exists()
    gaze(*line, fails="already exists")

    gaze("calibrate", faze, trained[0], "-o", "me.safetensors", fails="--subject")
    gaze("calibrate", faze, trained[0], "-o", "me.safetensors", "--subject", "r009", "--shots", 9)
    gaze(
        "calibrate",
        faze,
        trained[0],
        "-o",
        faze / "model.safetensors",
        "--overwrite",
        fails="input itself",
    )
    rows = list(
        csv.DictReader(
            gaze("estimate", "me.safetensors", trained[0], "--subjects", "r009").splitlines()
        )
    )
    pixels, labels = (
        StripFile(trained[0]).pixels("r009"),
        StripFile(trained[0]).labels("r009")[:, :2],
    )
    starts = tmp_path / "runs/few-shot"
    plain = cudaghr.load(tmp_path / "me.safetensors").estimate(pixels)[0]
    assert np.radians([float(row["gaze_yaw_deg"]) for row in rows]) == pytest.approx(
        plain[:, 1], abs=1e-3
    )
    # The same pictures, from someone who looks 14 degrees to the side of where the eyes point.
    shifted = labels + np.array([0, 0.25])
    personal = cudaghr.calibrate(faze, pixels[:9], shifted[:9], starts).estimate(pixels)[0]
    assert (
        error_degrees(personal, shifted)[9:].mean()
        < 2 / 3 * error_degrees(plain, shifted)[9:].mean()
    )


def test_leaving_one_person_out_trains_both_stages_without_them(domains, tmp_path):
    config = QUICK | {"shots": [1], "query": 2, "test_strips": 2, "meta_steps": 2}
    switches = {"schedule": {"steps": 1}, "networks": {"gaze_rows": 3, "normalize": "rows"}}
    curves = cudaghr.few_shot(
        None, target=domains[1], output=tmp_path, preset="tiny", config=config, faze_config=switches
    )
    assert curves.people == ["r000", "r001", "r002"]
    model = cudaghr.load(tmp_path / "without-r001")
    assert model.card.has_seen(StripFile(domains[1])) == ["r000", "r002"]
    assert model.gaze_codes(StripFile(domains[1]).pixels("r001")).shape == (5, 9)


def test_too_few_strips_and_other_methods_are_named(faze, trained, tmp_path):
    with pytest.raises(GazeError, match="with 1001 labelled strips"):
        cudaghr.few_shot(faze, trained[0], trained[0], tmp_path)
    with pytest.raises(GazeError, match="is a cudaghr model"):
        cudaghr.few_shot(trained[1], trained[0], trained[0], tmp_path)
    with pytest.raises(GazeError, match="no few-shot starts"):
        cudaghr.calibrate(faze, StripFile(trained[0]).pixels("r000"), [0, 0], trained[1])
