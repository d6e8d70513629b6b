import numpy as np
import pytest

import cudaghr
from gazeprep import GazeError, StripFile, equalize


@pytest.fixture(scope="module")
def model(tiny_run):
    return cudaghr.load(tiny_run)


@pytest.fixture(scope="module")
def pixels(domains):
    return StripFile(domains[1]).pixels()


def test_none_keeps_the_estimated_factor(model, pixels):
    gaze, head = model.estimate(pixels)
    drawn = model.redirect(pixels, gaze=[0.1, -0.2])
    assert (drawn.shape, drawn.dtype) == (pixels.shape, np.uint8)
    np.testing.assert_array_equal(
        drawn, model.redirect(pixels, np.tile([0.1, -0.2], (15, 1)), head)
    )
    np.testing.assert_array_equal(model.redirect(pixels), model.redirect(pixels, gaze, head))
    assert (drawn != model.redirect(pixels)).any()


def test_equalized_strips_are_not_equalized_again(model, pixels):
    ready = np.array([equalize(strip) for strip in pixels])
    np.testing.assert_array_equal(model.estimate(ready, equalized=True), model.estimate(pixels))


def test_any_number_of_strips(model, pixels):
    many = np.hstack(model.estimate(np.tile(pixels, (10, 1, 1, 1))))
    np.testing.assert_allclose(many[-1:], np.hstack(model.estimate(pixels[-1:])), atol=1e-4)
    assert model.estimate(pixels[:0])[0].shape == (0, 2)
    assert model.redirect(pixels[:0]).shape == (0, 64, 256, 3)


def test_wrong_input_is_refused(model, pixels):
    with pytest.raises(GazeError, match="uint8"):
        model.estimate(pixels / 255)
    with pytest.raises(GazeError, match="radians, not degrees"):
        model.redirect(pixels, gaze=[10, 20])
    with pytest.raises(GazeError, match="finite"):
        model.redirect(pixels, head=[np.nan, 0])
    with pytest.raises(GazeError, match=r"\(15, 2\)"):
        model.redirect(pixels, head=np.zeros((3, 2)))


def test_a_checkpoint_or_a_damaged_file_is_not_a_model(tiny_run, tmp_path):
    with pytest.raises(GazeError, match="not a model"):
        cudaghr.load(tiny_run / "checkpoint.safetensors")
    (tmp_path / "short").write_bytes((tiny_run / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(GazeError, match="damaged"):
        cudaghr.load(tmp_path / "short")
