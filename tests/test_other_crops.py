"""Models on crops other than the strip, and on strips that are not equalized."""

import h5py
import numpy as np
import pytest

import cudaghr
from gazeprep import GazeError, StripFile, preprocess, split
from gazeprep.angles import label_errors
from gazeprep.synth.datasets import TRUTH_FILE, synthesize


@pytest.fixture(scope="module")
def cropped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    root = synthesize("mpiigaze", folder, people=10, frames=30, workers=1, progress=False)

    def crop(camera):
        output = folder / f"{camera.partition(',')[0]}.h5"
        preprocess(
            "mpiigaze", root, output, crop=camera, supplementary=root / TRUTH_FILE, workers=1
        )
        split(output, seen=9)
        return output

    return crop


@pytest.mark.parametrize(
    ("camera", "factor"), [("224x224,960,600,0,30,0", 1), ("60x36,960,600,32,0,0", 0)]
)
def test_an_estimator_learns_on_any_crop_and_refuses_another(
    cropped, domains, tmp_path, camera, factor
):
    """The whole face teaches the head's pose soonest, and one eye the gaze."""
    file = StripFile(cropped(camera))
    run = cudaghr.train_estimator(file.path, tmp_path / "run", preset="tiny", steps=200).folder
    model, labels = cudaghr.load(run), file.labels("p09")
    errors = label_errors(np.hstack(model.estimate(file.pixels("p09"))), labels).mean(0)
    assert errors[factor] < 0.6 * label_errors(file.labels().mean(0), labels).mean(0)[factor]
    with pytest.raises(GazeError, match="was cropped with"):
        list(cudaghr.estimate(model, domains[0]))
    with pytest.raises(GazeError, match=rf"shape \(N, {file.shape[0]}, {file.shape[1]}, 3\)"):
        model.estimate(StripFile(domains[0]).pixels("r000"))


@pytest.mark.parametrize("method", ["cudaghr", "faze", "sted"])
def test_a_redirector_takes_the_crops_that_its_networks_can(cropped, tmp_path, method):
    faces, eyes = cropped("face"), cropped("60x36,960,600,32,0,0")
    settings = {"method": method, "preset": "tiny", "steps": 1, "task_steps": 1}
    model = cudaghr.load(cudaghr.train(faces, faces, tmp_path / "a", **settings).folder)
    assert model.redirect(StripFile(faces).pixels("p00")[:2], [0, 0.1]).shape == (2, 128, 128, 3)
    done = cudaghr.redirect(
        model, faces, tmp_path / "b.h5", by=[0, 0.1], subjects=["p00"], force=True
    )
    assert StripFile(done.output).pixels().shape == (30, 128, 128, 3)
    with pytest.raises(GazeError, match=r"multiples of|sides of 32"):
        cudaghr.train(eyes, eyes, tmp_path / "c", **settings)


def test_equalization_is_the_models_choice(domains, tiny_run, tmp_path):
    settings = {"preset": "tiny", "steps": 1, "config": {"equalized": False}}
    plain = cudaghr.load(cudaghr.train(*domains, tmp_path / "a", task_steps=1, **settings).folder)
    pixels = StripFile(domains[1]).pixels("r000")
    for model, equalizes in ((plain, False), (cudaghr.load(tiny_run), True)):
        same = np.array_equal(model.estimate(pixels), model.estimate(pixels, equalized=True))
        assert (model.card.equalized, same) == (equalizes, not equalizes)
    cudaghr.generate(plain, tmp_path / "drawn.h5", *domains)
    with h5py.File(tmp_path / "drawn.h5") as file:
        assert not file.attrs["equalized"]
    cudaghr.export(plain, tmp_path / "plain.onnx")
    with pytest.raises(GazeError, match="trained with equalized = true"):
        cudaghr.train(*domains, tmp_path / "b", task_net=tiny_run, **settings)
