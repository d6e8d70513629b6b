"""Against figures that the authors' own FAZE and ST-ED modules gave for the stand-in weights."""

import numpy as np
import pytest
import stand_in
import torch

import cudaghr
from cudaghr.models.bundle import Bundle
from cudaghr.models.checkpoints import dense_weights
from cudaghr.models.methods.sted import Sted, StedNetworkConfig
from gazeprep import GazeError, StripFile


def near(values):
    return pytest.approx(values, rel=1e-4, abs=1e-5)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faze")
    torch.save(
        {f"module.{key}": w for key, w in stand_in.dted().items()}, folder / "at_step.pth.tar"
    )
    cudaghr.import_checkpoint(folder / "at_step.pth.tar", folder / "faze.safetensors")
    return folder / "faze.safetensors"


@torch.no_grad()
def test_dted_gives_their_outputs(imported):
    dted = Bundle.read(imported).redirector
    drawn = dted(stand_in.IMAGES, stand_in.WANTED[:, None], lambda: stand_in.OWN)
    code = dted.encode(stand_in.IMAGES)[1]
    assert drawn[:, 1, 20, 40::100].flatten() == near(
        [1.15761, 1.21519, 1.30307, 0.79836, 1.50472, 1.39433]
    )
    assert code[0].flatten() == near([-0.83394, -0.21141, -0.49796, 0.55186, 0.9774, -0.8672])
    assert dted.direction(code)[0] == near([0.37714, -0.71029, -0.59435])


@torch.no_grad()
def test_steds_encoder_gives_their_outputs():
    sted, weights = Sted(StedNetworkConfig()), dense_weights(stand_in.sted_encoder(), "trunk")
    for theirs, ours in (("pseudo_labels", "angles"), ("embeddings", "embeddings")):
        for number, place in ((1, 0), (2, 2)):
            weights = {
                k.replace(f"encoder_fc_{theirs}{number}", f"{ours}.{place}"): w
                for k, w in weights.items()
            }
    sted.load_state_dict(weights | sted.decoder.state_dict(prefix="decoder."))
    angles, embeddings = sted.encode(stand_in.IMAGES)
    assert angles[0, 8:] == near([0.13276, 0.39658, -0.21069, -0.277])  # Before their tanh.
    assert embeddings[:, ::450].flatten() == near(
        [0.00026, -0.08785, 0.01426, -0.00415, -0.17249, -0.17534]
    )


@torch.no_grad()
def test_steds_decoder_gives_their_output():
    """Theirs was given the same codes as 336 maps of 1x4."""
    decoder = Sted(StedNetworkConfig()).decoder
    weights = dense_weights(stand_in.weights(stand_in.decoder_shapes(336, 5)), "trunk")
    decoder.load_state_dict({key.removeprefix("decoder."): w for key, w in weights.items()})
    drawn = decoder(stand_in.tensor("codes", 2, 1344) * 30)
    assert drawn[:, 1, 20, 40::100].flatten() == near(
        [-0.197, 0.1726, 0.15914, 0.40292, -0.21996, 0.08708]
    )


def test_an_imported_dted_needs_a_task_network_to_redirect(imported, tiny_run, domains, tmp_path):
    pixels = StripFile(domains[1]).pixels("r000")[:1]
    with pytest.raises(GazeError, match="--task-net"):
        cudaghr.load(imported).redirect(pixels, [0, 0])
    cudaghr.import_checkpoint(
        imported.with_name("at_step.pth.tar"), tmp_path / "whole", task_net=tiny_run
    )
    whole, task = (cudaghr.load(path, "fp32") for path in (tmp_path / "whole", tiny_run))
    np.testing.assert_array_equal(whole.estimate(pixels), task.estimate(pixels))
    assert whole.redirect(pixels, [0, 0]).shape == pixels.shape


def test_their_few_shot_start_calibrates_their_dted(imported, domains, tmp_path, gaze):
    shapes = {
        "layer01.weights": (64, 6),
        "layer01.bias": (64,),
        "layer02.weights": (3, 64),
        "layer02.bias": (3,),
    }
    torch.save(stand_in.weights(shapes), tmp_path / "meta.pth.tar")
    assert "few-shot" in gaze("import", "meta.pth.tar", "-o", "start.safetensors")
    pixels = StripFile(domains[1]).pixels("r000")[:1]
    gaze_found, head = cudaghr.calibrate(
        imported, pixels, [0.1, -0.2], tmp_path / "start.safetensors"
    ).estimate(pixels)
    assert gaze_found[0] == pytest.approx([0.1, -0.2], abs=0.03) and np.isnan(head).all()
