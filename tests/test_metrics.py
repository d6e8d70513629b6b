"""Each metric on cases with a known answer. The renderer draws, and an exact judge reads."""

from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from conftest import unavailable
from scipy.stats import gaussian_kde

from cudaghr.data.pairs import Density, Pairs
from cudaghr.evaluation.measures import measure
from cudaghr.evaluation.pictures import PictureScorer
from cudaghr.evaluation.results import Score
from cudaghr.evaluation.similarity import Lpips
from cudaghr.runtime.hardware import Hardware
from gazeprep import GazeError, StripFile, equalize
from gazeprep.synth.datasets import person_and_rng
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, Scene

YAWS = np.radians([-20, -10, 0, 10, 20])
ASKED = np.radians([[0, 15, 0, -25]], dtype=np.float32)


class Renderer:
    """Redirects perfectly, but for turning gaze by `leak` times the head's turn."""

    card = SimpleNamespace(abilities={"gaze", "head"}, equalized=True)

    def __init__(self):
        self.person, self.labels, self.leak = person_and_rng("test", 0, 0)[0], {}, 0

    def draw(self, labels):
        strip = render(self.person, Scene.strip(np.array(labels, float), DAYLIGHT, 0))
        self.labels[equalize(strip).tobytes()] = labels
        return strip

    def estimate(self, pixels, equalized):
        strips = pixels if equalized else map(equalize, pixels)
        return np.hsplit(np.array([self.labels[strip.tobytes()] for strip in strips]), 2)

    def variants(self, pixels, wanted, equalized, own):
        own = np.hstack(self.estimate(pixels, equalized))[:, None]
        labels = np.where(np.isnan(wanted), own, wanted)
        labels[..., :2] += self.leak * (labels - own)[..., 2:]
        return np.array([[equalize(self.draw(row)) for row in rows] for rows in labels])


class Idle:
    card = SimpleNamespace(abilities={"gaze", "head"}, equalized=False)

    def variants(self, pixels, wanted, equalized, own):
        return pixels[:, None].repeat(wanted.shape[1], 1)


@pytest.fixture
def scored(tmp_path):
    """Five strips with no pitch, so that every angle between directions is a difference of yaws."""
    renderer, labels = Renderer(), np.outer(YAWS, [0, 1, 0, 0.5]).astype(np.float32)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a/labels"], file["a/pixels"] = labels, [renderer.draw(row) for row in labels]
    strips = StripFile(tmp_path / "a.h5")

    def run(model=renderer, leak=0):
        renderer.leak, pairs = leak, [Pairs.draw(strips, "a", Density(ASKED), seed=0)]
        differs = SimpleNamespace(
            features=lambda pixels: [pixels], distance=lambda a, b: (a[0] != b[0]).any((1, 2, 3))
        )
        scorer = PictureScorer(differs)
        return measure(strips, pairs, [model], {"exact": renderer}, scorer, batch_size=2)

    return run


def test_a_perfect_redirector_scores_zero(scored):
    measures = scored()
    assert measures.errors["exact"][:, 0] == pytest.approx(np.zeros((5, 4)), abs=1e-4)
    assert measures.lpips.tolist() == [[0, 1]] * 5
    assert not measures.judge_errors["exact"].any()


def test_doing_nothing_scores_the_distance_to_the_target(scored):
    expected = np.array([[35, 25, 15, 5, 5], [15, 20, 25, 30, 35], [0] * 5, [0] * 5]).T
    for place in (0, 1):
        assert scored(Idle()).errors["exact"][:, place] == pytest.approx(expected, abs=1e-4)


def test_head_that_leaks_into_gaze_shows_there_alone(scored):
    expected = np.outer([15, 20, 25, 30, 35], [0, 0, 0, 0.2])
    assert scored(leak=0.2).errors["exact"][:, 0] == pytest.approx(expected, abs=1e-4)


def test_targets_follow_scipys_kernel_density():
    rng = np.random.default_rng(0)
    labels = rng.normal(0, 0.1, (12, 4)) @ rng.normal(0, 0.6, (4, 4))
    ours, theirs = Density(labels).draw(200_000, rng), gaussian_kde(labels.T).resample(200_000, 0)
    np.testing.assert_allclose(np.cov(ours.T), np.cov(theirs), atol=4e-4)


def test_a_partner_is_any_other_labelled_strip_of_that_person(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, count in (("a", 4), ("alone", 1)):
            file[f"{name}/pixels"] = np.zeros((count, 64, 256, 3), np.uint8)
            file[f"{name}/labels"] = np.zeros((count, 4), np.float32)
        file["a/labels"][2, :2] = np.nan
    strips = StripFile(tmp_path / "a.h5")
    drawn = np.array([Pairs.draw(strips, "a", Density(ASKED), seed).partners for seed in range(40)])
    assert [set(column) for column in drawn.T] == [{1, 3}, {0, 3}, {0, 1, 3}, {0, 1}]
    assert Pairs.draw(strips, "alone", Density(ASKED), 0).partners.tolist() == [0]


def test_intervals_come_from_subjects_and_not_from_strips():
    means = np.random.default_rng(0).normal(5, 1, 100)
    score = Score.of(("error",), means.repeat(50)[:, None], np.arange(100).repeat(50), seed=0)
    expected = means.mean() + np.array([-1.96, 1.96]) * means.std() / 10
    assert score.intervals["error"] == pytest.approx(expected, abs=0.02)
    uneven = Score.of(
        ("error",), np.array([[1], [1], [np.nan], [4]]), np.array(list("aaab")), seed=0
    )
    assert uneven.means == {"error": 2} and uneven.per_subject["b"] == {"error": 4}


@pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:.*TORCH_FORCE_NO_WEIGHTS")
@pytest.mark.parametrize("backbone", ["alex", "vgg"])
def test_lpips_is_the_librarys_on_that_backbone(domains, tmp_path, monkeypatch, backbone):
    import lpips
    import torchvision
    from safetensors.torch import load_file

    from gazeprep.weights import find

    name = {"alex": "alexnet", "vgg": "vgg16"}[backbone]
    network = torchvision.models.get_model(name)
    if backbone == "vgg":
        try:
            network.load_state_dict(load_file(find(name)[0]), strict=False)
        except GazeError as error:
            unavailable(str(error))
    else:  # Random weights, in the file that torchvision would download.
        file = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
        torch.save(
            {k: v for k, v in network.state_dict().items() if "features" in k}, tmp_path / file
        )
        monkeypatch.setenv("GAZE_MODELS", str(tmp_path))
    first, second = np.split(StripFile(domains[0]).pixels("r000")[:4], 2)
    metric = Lpips(backbone, Hardware(torch.device("cpu")))
    ours = metric.distance(metric.features(first), metric.features(second))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # For the library's own old file.
    monkeypatch.setattr(torchvision.models, name, lambda pretrained: network)
    images = (torch.tensor(p).permute(0, 3, 1, 2) / 127.5 - 1 for p in (first, second))
    assert ours == pytest.approx(lpips.LPIPS(net=backbone)(*images).detach().flatten(), rel=1e-4)
