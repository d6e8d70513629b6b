"""The `warp` method: its geometry, its training, and its use in every command."""

import json
import shutil

import cv2
import h5py
import numpy as np
import pytest
import torch
from portraits import OWN, near_the_eyes, photo, scene
from safetensors.torch import load_file
from scipy.ndimage import map_coordinates

import cudaghr
from cudaghr.config import changed
from cudaghr.data.augmentation import varied_pairs
from cudaghr.data.datasets import LabelledStrips
from cudaghr.data.samplers import OpenEyedPairSampler
from cudaghr.evaluation.measures import mean_errors
from cudaghr.experiments.doctor.stages import EAGER, fresh_module, rendered_domains, stages
from cudaghr.inference.photos.warp_field import changes, eye_mask
from cudaghr.models.bundle import Bundle
from cudaghr.models.methods.warp import Warp, WarpNetworkConfig, sampled
from cudaghr.nn.photometric import relit
from cudaghr.training.methods.registry import config_for
from gazeprep import GazeError, StripFile, VirtualCamera

NO_DOWNLOAD = {"weights": {"perceptual": 0, "texture": 0}}
GAZE, HEAD = [0.2, -0.25], [0.05, 0.2]


@pytest.fixture(scope="module")
def learned(trained):
    """A run that has learned a little, in a folder that has its task network too."""
    config = NO_DOWNLOAD | {"schedule": {"steps": 350}, "late_from": 0.5}
    settings = {"method": "warp", "preset": "tiny", "config": config, "task_steps": 400}
    return cudaghr.train(trained[0], trained[0], trained[1].with_name("warp"), **settings).folder


@pytest.fixture(scope="module")
def model(learned):
    return cudaghr.load(learned, "fp32", "cpu")


@pytest.fixture(scope="module")
def strips(trained):
    return StripFile(trained[0]).pixels("r009")[:6]


@pytest.fixture
def train(learned, domains, tmp_path):
    def run(name, steps, target=domains[1], **changes):
        config = NO_DOWNLOAD | {"late_from": 0, "batch_size": 4, "target_share": 0.5} | changes
        settings = {"method": "warp", "preset": "tiny", "config": config, "task_net": learned}
        folder = cudaghr.train(domains[0], target, tmp_path / name, steps=steps, **settings).folder
        return load_file(folder / "checkpoint.safetensors")

    return run


def scipy_sampled(planes, flow):
    places = np.indices(planes.shape[1:]) + flow[::-1]
    return np.array([map_coordinates(plane, places, order=1, mode="nearest") for plane in planes])


def test_sampling_agrees_with_scipy():
    rng = np.random.default_rng(0)
    images, flow = rng.random((1, 3, 6, 10)), rng.uniform(-4, 4, (1, 2, 6, 10))
    found = sampled(torch.from_numpy(images), torch.from_numpy(flow))[0]
    np.testing.assert_allclose(found, scipy_sampled(images[0], flow[0]), atol=1e-9)


def test_a_short_run_turns_gaze_and_head_and_keeps_the_colours(model, trained, judge, strips):
    file = StripFile(trained[0])
    after, before, _ = mean_errors(model, cudaghr.load(judge), file, file, ["r009"])
    assert (after < 0.7 * before).all()
    turned = model.redirect(strips, GAZE)
    assert not model.card.equalized
    gains = turned.mean((1, 2)) / strips.mean((1, 2))
    assert np.ptp(gains, axis=1).max() < 0.04 and np.abs(gains - 1).max() < 0.09


@pytest.mark.parametrize("precision", ["fp32", None])
def test_a_change_of_zero_returns_the_input_exactly(learned, strips, precision):
    model, before = cudaghr.load(learned, precision), photo()
    gaze, head = model.estimate(strips)
    for asked in ((None, None), (gaze, None), (gaze, head)):
        np.testing.assert_array_equal(model.redirect(strips, *asked), strips)
    np.testing.assert_array_equal(cudaghr.redirect_image(model, before, by=[0, 0]), before)
    slight, large = (cv2.norm(model.redirect(strips, gaze + by), strips) for by in (0.002, 0.2))
    assert 0 < slight < large / 10


def test_the_flow_and_the_residual_make_what_the_network_does(model, strips):
    flow, residual = model.flow(strips, GAZE)
    planes = zip(strips.transpose(0, 3, 1, 2) * 1.0, flow.transpose(0, 3, 1, 2), strict=True)
    expected = np.array([scipy_sampled(*each) for each in planes]).transpose(0, 2, 3, 1) + residual
    assert np.abs(flow).max() > 1
    # Two requests for each strip go through PyTorch, and one through OpenCV's coarser sampling.
    twice = model.variants(strips, np.tile([*GAZE, np.nan, np.nan], (len(strips), 2, 1)))
    np.testing.assert_allclose(twice[:, 0], expected.clip(0, 255), atol=0.51)
    np.testing.assert_allclose(model.redirect(strips, GAZE), expected.clip(0, 255), atol=3)


def test_a_method_without_a_flow_says_so(trained, strips):
    with pytest.raises(GazeError, match="no flow"):
        cudaghr.load(trained[1]).flow(strips, GAZE)


def test_a_head_turn_of_one_strip_leaves_the_others_alone(model, strips):
    wanted = np.full((len(strips), 1, 4), np.nan)
    wanted[2, 0, 2:] = HEAD
    turned = model.variants(strips, wanted)[:, 0]
    assert (turned != strips).any((1, 2, 3)).nonzero()[0].tolist() == [2]
    np.testing.assert_allclose(turned[2], model.redirect(strips[2:3], head=HEAD)[0] * 1.0, atol=1)


def test_threads_change_nothing(model, trained):
    pixels, before = StripFile(trained[0]).pixels()[:100], torch.get_num_threads()
    try:
        results = []
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(model.redirect(pixels, GAZE))
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*results)


def test_a_photo_changes_only_near_the_eyes_and_with_no_optical_flow(model, monkeypatch):
    monkeypatch.delattr(cv2, "DISOpticalFlow")
    goal = np.r_[0, -0.1, OWN[2:]]
    before, true, eyes = photo(), photo(goal), near_the_eyes(scene())
    after = cudaghr.redirect_image(model, before, by=(goal - OWN)[:2], force=True)
    assert not (before != after)[~eyes].any()
    assert cv2.absdiff(after, true)[eyes].mean() < 0.9 * cv2.absdiff(before, true)[eyes].mean()


def test_a_shift_of_the_whole_strip_does_not_reach_a_photo(model, strips, monkeypatch):
    flow, residual = np.zeros((1, 64, 256, 2), "f4"), np.zeros((1, 64, 256, 3), "f4")
    flow[...] = 1, -2
    flow[0, 30, 60, 0], residual[0, 30, 60] = 4, 50
    monkeypatch.setattr(model, "flow", lambda *_: (flow, residual))
    (field,) = changes(model, strips[:1], np.zeros((1, 4)), np.zeros((1, 2)), np.zeros((1, 2)))
    assert eye_mask(np.zeros(2))[28, 61] == 1
    for found, value in ((field.flow[..., 0], 3), (field.shading[..., 0], 50)):
        assert found[28, 61] == pytest.approx(value, abs=0.01) == np.abs(found).sum()


@pytest.mark.parametrize("method", ["warp", "cudaghr"])
@pytest.mark.parametrize("equalized", [True, False])
def test_the_choice_to_equalize_survives_later_changes(method, equalized):
    settings = config_for("tiny", {"equalized": equalized}, method)
    assert changed(settings, {"seed": 1}).equalized == equalized


def test_a_crop_that_does_not_divide_is_refused():
    with pytest.raises(GazeError, match="multiples of 32, and not 60x36"):
        Warp(WarpNetworkConfig(), VirtualCamera(focal=960, distance=600, width=60, height=36))


def test_relighting_removes_exposure_colour_and_a_side_light_but_no_detail():
    rng = np.random.default_rng(0)
    light = np.exp(np.array([0.2, -0.1, 0.05])[:, None, None] + np.linspace(-0.2, 0.2, 256))
    first, other = (torch.from_numpy(each) for each in rng.uniform(-0.6, 0.2, (2, 1, 3, 64, 256)))
    second = (first + 1) * torch.from_numpy(light) - 1
    assert (relit(second, first) - first).abs().mean() < 0.1 * (second - first).abs().mean()
    assert (relit(other, first) - other).abs().mean() < 0.01


def test_the_losses_forgive_a_partners_light_but_not_the_results(tmp_path, strips):
    """A result whose colours went unpunished would drift to pink, which the others favour."""
    config = config_for("tiny", NO_DOWNLOAD, "warp")
    run = stages("warp", config, rendered_domains(tmp_path, equalized=False))["warp"]
    module, cast = fresh_module(run, EAGER), torch.tensor([1, 0.8, 0.7])
    own, labels = torch.from_numpy(strips), torch.zeros(2, len(strips), 4)
    forgiven = module._losses(torch.stack([own, (own * cast).byte()]), labels, ())
    pink = torch.tensor([0, 0, 0.2, -0.2, 0]).view(1, 5, 1, 1)
    module.network._fields = lambda images, *_: pink.expand(len(images), -1, 32, 128)
    tinted = module._losses(torch.stack([own, own]), labels, ())
    assert tinted["pixels"] > 0.3 and forgiven["pixels"] < 0.1


def test_pairs_are_one_persons_with_open_eyes_and_often_the_same_head(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, count in (("a", 50), ("b", 1), ("c", 50)):
            file[f"{name}/pixels"] = np.zeros((count, 64, 256, 3), "u1")
            file[f"{name}/labels"] = np.outer(np.arange(count) % 5, [0, 0, 0, 0.1]).astype("f4")
        file["c/eye_state"] = np.c_[np.zeros(50), np.arange(50) < 10].astype("u1")
    strips = LabelledStrips(StripFile(tmp_path / "a.h5"), ["a", "b", "c"])
    sampler = OpenEyedPairSampler(strips, 91, (0,), strips.labels[:, 2:])
    first, second = np.hstack([sampler.indices(step) for step in range(10)])
    assert set(first) == set(second) == {*range(51), *range(61, 101)}
    assert (strips.owners[first] == strips.owners[second]).all()
    assert ((first == second) == (first == 50)).all()
    # Half are random, with a chance of 0.18, and half are the best of 8: 1 - 0.82 ** 8 = 0.8.
    assert (strips.labels[first, 3] == strips.labels[second, 3]).mean() == pytest.approx(0.49, 0.12)


def test_a_mirrored_pair_has_its_yaws_negated():
    pixels = np.random.default_rng(0).integers(256, size=(2, 2, 8, 16, 3), dtype="u1")
    dice = np.array([[0.1, 0.5, 0.5, 0.5], [0.9, 0.5, 0.5, 0.5]])
    varied, labels = varied_pairs(pixels, np.ones((2, 2, 4), "f4"), dice)
    np.testing.assert_array_equal(varied, np.stack([pixels[:, 0, :, ::-1], pixels[:, 1]], 1))
    assert labels.tolist() == 2 * [[[1, -1, 1, -1], [1, 1, 1, 1]]]


def test_it_resumes_exactly_and_learns_from_the_targets_pictures_alone(train, domains, tmp_path):
    whole = train("whole", 3)
    train("resumed", 1)
    torch.testing.assert_close(train("resumed", 3), whole, rtol=0, atol=0)

    def altered(column, change):
        copy = shutil.copy(domains[1], tmp_path / f"{column}.h5")
        shutil.copy(domains[1].with_suffix(".split.json"), tmp_path / f"{column}.split.json")
        with h5py.File(copy, "r+") as file:
            for group in file.values():
                group[column][:] = change(group[column][:])
        return train(column, 3, copy)

    torch.testing.assert_close(altered("labels", lambda old: old[::-1]), whole, rtol=0, atol=0)
    key = "state.redirector.eyes.output.weight"
    assert not torch.equal(altered("pixels", lambda old: old // 2)[key], whole[key])


def test_it_works_in_the_commands_that_take_a_model(gaze, learned, judge, trained, tmp_path):
    files = ("--source", trained[0], "--target", trained[0])
    gaze("export", learned, "-o", "warp.onnx")
    line = ("--judge", judge, "--lpips", "none", "--subset", "unseen", "--precision", "fp32")
    ours, graph = json.loads(gaze("evaluate", learned, "warp.onnx", *files, *line, "--json"))
    assert graph["psnr"] == pytest.approx(ours["psnr"], abs=0.01)
    assert ours["psnr"] > ours["doing_nothing"]["psnr"]
    cudaghr.sweep(learned, trained[0], tmp_path / "sweep.png")
    made = cudaghr.generate(learned, tmp_path / "made.h5", trained[0], trained[0], per_subject=2)
    assert len(made) == 20 and not made.equalized
    gaze("redirect", learned, trained[0], "-o", "same.h5", "--by", "0,0", "--subjects", "r009")
    same = StripFile(tmp_path / "same.h5").pixels()
    np.testing.assert_array_equal(same, StripFile(trained[0]).pixels("r009"))


def test_each_ablation_changes_one_setting_and_trains(learned, domains, tmp_path):
    evaluation = cudaghr.ablate(
        *domains, tmp_path, method="warp", preset="tiny", task_net=learned, steps=2,
        config=NO_DOWNLOAD | {"late_from": 0}, protocol=cudaghr.Protocol(lpips="none"),
    )  # fmt: skip
    whole, *others = (
        Bundle.read(model).redirector.eyes.output.weight for model in evaluation.models
    )
    names = evaluation.names[1:]
    alike = [name for name, other in zip(names, others, strict=True) if torch.equal(whole, other)]
    assert alike == ["warp (no-perceptual)", "warp (no-texture)"]  # This test has them off anyway.
    with pytest.raises(GazeError, match="no parts"):
        cudaghr.ablate(*domains, tmp_path, method="faze")
