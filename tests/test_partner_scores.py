"""The scores against a real partner, and which judges may give them. No network is trained."""

import h5py
import numpy as np
import pytest
import torch
from conftest import pretrained
from exact_models import GRID, AverageEye, Perfect, Still, evaluate, strip_file, three_people

import cudaghr
from cudaghr.data.pairs import Density, Pairs
from cudaghr.evaluation import identity
from cudaghr.evaluation.judges import fitness
from cudaghr.evaluation.reports.conclusion import conclusion
from cudaghr.evaluation.reports.tables import Table
from cudaghr.evaluation.similarity import Lpips, psnr, ssim
from cudaghr.runtime.hardware import Hardware
from gazeprep import GazeError, StripFile, equalize, weights


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return three_people(tmp_path_factory.mktemp("world"))


def test_an_average_eye_at_the_right_angle_fails_the_new_scores(world):
    pretrained("resnet50"), pretrained("vgg16")
    evaluation = evaluate(world, [AverageEye(world), Perfect(world)], lpips="vgg")
    average, perfect = evaluation.as_json()
    for row in (average, perfect):  # The paper's angles cannot tell them apart.
        assert [row["gaze_error"], row["head_error"]] == pytest.approx([0, 0], abs=1e-3)
    for kind in ("", "same_head_"):
        assert (perfect[f"{kind}identity"], perfect["doing_nothing"][f"{kind}identity"]) == (1, 1)
        assert average[f"{kind}identity"] < 0.5
        assert perfect[f"{kind}psnr"] > 50 and perfect[f"{kind}ssim"] == pytest.approx(1, abs=1e-3)
    assert average["same_head_lpips"] > average["doing_nothing"]["same_head_lpips"]
    assert average["same_head_ssim"] < average["doing_nothing"]["same_head_ssim"]
    verdict, *_, identities = conclusion(Table.leading(evaluation))
    assert verdict.startswith("Perfect wins") and "mostly lost by AverageEye" in identities


def test_a_judges_bias_cancels_against_the_partner_and_pleasing_it_does_not(world):
    bias = np.radians([0, 3])

    class Biased:
        equalized = True

        def estimate(self, pixels):
            gaze, head = world.estimate(pixels)
            return gaze + bias, head

    class Pleasing(Perfect):
        def redirect(self, pixels, gaze, head):
            return super().redirect(pixels, None if gaze is None else gaze - bias, head)

    perfect, pleasing = evaluate(world, [Perfect(world), Pleasing(world)], judge=Biased()).as_json()
    names = ("gaze_error", "partner_gaze_error", "same_head_partner_gaze_error")
    assert [perfect[name] for name in names] == pytest.approx([3, 0, 0], abs=1e-3)
    assert [pleasing[name] for name in names] == pytest.approx([0, 3, 3], abs=1e-3)


def test_doing_nothing_is_as_far_from_the_partner_as_the_labels_are(world):
    evaluation = evaluate(world, Still(), batch_size=5)
    (row,), partners = evaluation.as_json(), evaluation.measures.partners
    yaws = np.degrees(np.tile(GRID, (3, 1))[:, 1::2])
    for kind, rows in zip(("", "same_head_"), partners.T, strict=True):
        names = [f"{kind}partner_gaze_error", f"{kind}partner_head_error"]
        assert [row[n] for n in names] == pytest.approx(abs(yaws - yaws[rows]).mean(0), abs=1e-3)
        for name in (*names, f"{kind}psnr", f"{kind}ssim"):
            assert row[name] == row["doing_nothing"][name] and len(row["intervals"][name]) == 2


def test_a_model_of_gaze_alone_is_perfect_with_the_same_head(world):
    model = Perfect(world)
    model.turns_head = False
    (row,) = evaluate(world, model).as_json()
    assert row["same_head_psnr"] > 50 and row["ssim"] < 0.99 and row["partner_head_error"] is None


def test_strips_without_such_a_partner_are_left_out(world, tmp_path):
    def scored(*rows):
        pixels = [np.array(world.pixels[at])[some] for at, some in enumerate(rows)]
        path = strip_file(tmp_path / f"{len(rows)}.h5", [GRID[some] for some in rows], pixels)
        return evaluate(world, Still(), path).as_json()[0]

    row = scored([0, 2, 4], [0, 5], [1])
    assert (row["strips"], row["same_head_strips"]) == (6, 2)
    assert row["same_head_partner_gaze_error"] == pytest.approx(30, abs=1e-3)
    assert row["per_subject"]["p2"]["psnr"] is None  # Its only strip is its own partner.
    row = scored([0, 5])
    assert row["same_head_strips"] == 0 and row["same_head_ssim"] is None and row["ssim"] < 1


def test_a_same_head_partner_is_within_three_degrees_and_looks_elsewhere(tmp_path):
    yaws = [(0, 0), (10, 2.5), (1, -1), (-10, 5), (20, 30), (np.nan, 0)]
    labels = np.radians([[0, gaze, 0, head] for gaze, head in yaws])
    file = StripFile(strip_file(tmp_path / "a.h5", [labels]))
    draws = [Pairs.draw(file, "p0", Density(GRID), s).partner_rows(s)[:, 1] for s in range(30)]
    assert [set(each) for each in np.transpose(draws)] == [{1}, {0, 3}, {-1}, {1}, {-1}, {-1}]


def test_request_files_of_four_and_of_five_pictures(world, tmp_path):
    path, model = tmp_path / "requests.h5", Perfect(world)
    cudaghr.write_requests(path, world.path, world.path)
    with h5py.File(path, "r+") as file:
        for group in file.values():
            group["drawn"] = np.stack(
                [
                    model.redirect(
                        group["pixels"][:],
                        *(None if np.isnan(a).all() else a for a in np.hsplit(requests, 2)),
                    )
                    for requests in group["requests"][:].swapaxes(0, 1)
                ],
                1,
            )
    live, new = evaluate(world, [model, path]).as_json()
    assert new["judges"] == live["judges"] and new["same_head_psnr"] > 50
    with h5py.File(path, "r+") as file:
        for group in file.values():
            for name in ("requests", "drawn"):
                group[name] = group.pop(name)[:, :4]
    (old,) = evaluate(world, path).as_json()
    assert (old["ssim"], old["gaze_error"]) == (live["ssim"], live["gaze_error"])
    assert old["same_head_psnr"] is None and old["same_head_partner_gaze_error"] is None


def test_psnr_and_ssim_are_scikit_images(world):
    metrics = pytest.importorskip("skimage.metrics", reason="scikit-image is the reference")
    first, second = np.array(world.pixels[0][:3]), np.array([p[1] for p in world.pixels])
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    expected = [
        metrics.structural_similarity(a, b, channel_axis=2, data_range=255, **wang)
        for a, b in zip(first, second, strict=True)
    ]
    assert ssim(first, second) == pytest.approx(expected, abs=1e-4)
    expected = list(map(metrics.peak_signal_noise_ratio, first, second, strict=True))
    assert psnr(first, second) == pytest.approx(expected, abs=1e-3)
    assert psnr(first, first) == pytest.approx([60] * 3)


def test_the_embedding_is_torchvisions_layer3(world):
    import torchvision
    from safetensors.torch import load_file

    network, found = torchvision.models.resnet50().eval(), []
    network.load_state_dict(load_file(pretrained("resnet50")))
    network.layer3.register_forward_hook(lambda *call: found.append(call[2].mean((2, 3))))
    strips, preset = (
        np.array(world.pixels[0][:2]),
        torchvision.models.ResNet50_Weights.IMAGENET1K_V1,
    )
    normalize = torchvision.transforms.Normalize(preset.transforms().mean, preset.transforms().std)
    with torch.no_grad():
        network(normalize(torch.tensor(strips).permute(0, 3, 1, 2) / 255))
    ours = identity.Embedder(Hardware(torch.device("cpu")))(strips)
    np.testing.assert_allclose(ours, found[0] / found[0].norm(dim=1, keepdim=True), atol=1e-5)


def test_the_gallery_leaves_out_the_input_and_the_partner(tmp_path):
    gallery = identity.Gallery(StripFile(strip_file(tmp_path / "a.h5", [GRID[:3], GRID[:2]])), None)
    gallery._embeddings = np.eye(5)
    likeness = np.array([[9, 8, 1, 2, 0], [9, 8, 2, 1, 0], [0, 0, 0, 9, 9]])
    found = gallery.recognizes(likeness, np.array([0, 0, 3]), np.array([1, 1, 4]))
    np.testing.assert_array_equal(found, [0, 1, np.nan])


def test_a_large_gallery_is_bounded_and_spread_over_everyone(world, monkeypatch):
    monkeypatch.setattr(identity, "_GALLERY_STRIPS", 12)
    embed = lambda strips: strips[:, 32, ::64, 0].astype(float)  # noqa: E731
    gallery = identity.Gallery(StripFile(world.path), embed)
    assert gallery.rows.tolist() == [0, 2, 3, 5, 6, 8, 9, 11, 12, 14, 15, 17]
    strips = np.array([equalize(strip) for strips in world.pixels for strip in strips])
    np.testing.assert_array_equal(gallery.embed_real(np.arange(18), strips), embed(strips))


def test_identity_looks_among_people_who_are_not_scored(world):
    pretrained("resnet50")

    class Impostor(Perfect):
        seen = ("p0", "p1")

        def draw(self, person, labels):
            return self.world.draw(0, labels)

    (row,) = evaluate(world, Impostor(world), identity=True, subsets=["unseen"]).as_json()
    assert (row["subjects"], row["identity"], row["doing_nothing"]["identity"]) == (["p2"], 0, 1)


def test_identity_needs_its_weights_and_nothing_else_does(world, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_from_hub", lambda *arguments: [])
    monkeypatch.setenv("GAZE_CACHE", str(tmp_path))
    monkeypatch.delenv("GAZE_MODELS", raising=False)
    with pytest.raises(GazeError, match=r"ResNet-50.*--no-identity"):
        evaluate(world, Still(), identity=True)
    assert evaluate(world, Still()).as_json()[0]["identity"] is None
    alone = strip_file(tmp_path / "alone.h5", [GRID], world.pixels)
    assert evaluate(world, Still(), alone, identity=True).as_json()[0]["identity"] is None


def test_no_real_strips_features_are_computed_again_for_each_model(world, tmp_path, monkeypatch):
    pretrained("vgg16")
    features, counts = Lpips.features, []
    monkeypatch.setattr(Lpips, "features", lambda s, p: counts.append(len(p)) or features(s, p))
    two = strip_file(tmp_path / "two.h5", [GRID[::2][:2]], [world.pixels[0][::2][:2]])
    perfect, still = evaluate(world, [Perfect(world), Still()], two, lpips="vgg").as_json()
    assert sum(counts) == 2 * (1 + 2 + 2 * 2)  # An input, its two partners, and four outputs.
    for name in ("lpips", "same_head_lpips"):
        assert perfect[name] < 1e-3 < still[name] == still["doing_nothing"][name]


def test_a_judge_that_fails_on_the_target_gives_no_scores_for_that_factor(world, tmp_path):
    mislabelled = strip_file(tmp_path / "a.h5", [GRID + np.radians([0, 9, 0, 0])] * 3, world.pixels)
    evaluation = evaluate(world, Perfect(world), mislabelled)
    (row,) = evaluation.as_json()
    for block in (row, row["doing_nothing"], row["intervals"], row["per_subject"]["p0"]):
        gaze = ("gaze_error", "head_to_gaze", "partner_gaze_error", "same_head_partner_gaze_error")
        assert [block[name] for name in gaze] == [None] * 4
        assert None not in [block[n] for n in ("head_error", "gaze_to_head", "partner_head_error")]
    assert row["judge_on_real_strips"]["gaze_error"] == pytest.approx(9, abs=1e-3)
    assert "is 9.0 degrees, where a constant guess gets 10.0" in row["withheld"]["gaze"]
    assert ["gives no gaze scores" in caution for caution in evaluation.cautions] == [True]


@pytest.mark.parametrize(
    ("labels", "errors", "on_source", "failed", "unchecked"),
    [
        (GRID, [7.4, 7.4], {}, [], []),  # A constant is 10 degrees off for both.
        (GRID, [7.6, 1], {}, ["gaze"], []),
        (GRID, [1, 7.6], {}, ["head"], []),
        (GRID * 3, [9.9, 10.1], {}, ["head"], []),
        (GRID, [1, np.nan], {}, [], []),
        (GRID * [0, 0, 1, 1], [7, 1], {}, [], ["gaze"]),
        (GRID * [0, 0, 1, 1], [15, 1], {}, ["gaze"], []),
        (GRID * np.nan, [np.nan] * 2, {}, [], ["gaze", "head"]),
        (GRID * np.nan, [np.nan] * 2, {"gaze": "untrained"}, ["gaze"], ["head"]),
    ],
)
def test_which_labels_can_refute_a_judge(labels, errors, on_source, failed, unchecked):
    found = fitness(np.tile(errors, (len(labels), 1)), labels, "them", on_source)
    assert (list(found.failed), list(found.unchecked)) == (failed, unchecked)
