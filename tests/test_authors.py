"""Against the outputs of the authors' program, from a checkpoint in their layout."""

import copy
import json
import runpy

import numpy as np
import pytest
import torch
from conftest import unavailable

import cudaghr
from cudaghr.data.images import to_images
from cudaghr.models.bundle import Bundle
from cudaghr.models.methods.cudaghr import our_name
from cudaghr.nn.perceptual import vgg16
from cudaghr.runtime.hardware import Hardware
from cudaghr.runtime.runtime import Runtime
from cudaghr.training.methods.cudaghr import CudaGhrConfig, CudaGhrModule, LossWeights
from cudaghr.training.module import TrainInputs
from cudaghr.training.step_runner import StepRunner
from gazeprep import GazeError, equalize

CPU = Hardware(torch.device("cpu"))


class InDoubles(Hardware):
    dtype = torch.float64

    def autocast(self):
        return CPU.autocast()


DOUBLES = InDoubles(CPU.device)


@pytest.fixture(scope="module")
def theirs(shared):
    return runpy.run_path(str(shared / "tools/stand_in_checkpoint.py"))["checkpoint"]()


@pytest.fixture(scope="module")
def imported(theirs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    torch.save(theirs, folder / "theirs.pt")
    cudaghr.import_checkpoint(folder / "theirs.pt", folder / "ours.safetensors")
    return folder / "ours.safetensors"


@pytest.fixture(scope="module")
def outputs(shared):
    return dict(np.load(shared / "reference/cudaghr_networks.npz"))


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "reference/cudaghr_step.json").read_text())


@pytest.fixture(scope="module")
def vgg():
    try:
        return vgg16()
    except GazeError as error:
        unavailable(str(error))


class Given:
    """Two strips, always in their order."""

    def __init__(self, outputs, rows):
        self.strips = np.array([equalize(strip) for strip in outputs["pixels"][rows]])
        self.owners = np.zeros(2, int)
        self.labels = np.c_[outputs["gaze"], outputs["head"]][rows]

    def __len__(self):
        return 2

    def pixels(self, indices):
        return self.strips[indices]


@pytest.fixture
def step(imported, outputs, vgg, monkeypatch):
    monkeypatch.setattr("cudaghr.training.methods.cudaghr.vgg16", lambda: copy.deepcopy(vgg))

    def take(rate=0.0, weights=None, hardware=CPU):
        dtype = hardware.dtype
        bundle, runtime = Bundle.read(imported).to(dtype), Runtime(hardware)
        recipe = CudaGhrConfig(batch_size=2, weights=weights or LossWeights())
        source, target = Given(outputs, slice(2)), Given(outputs, slice(2, 4))
        module = CudaGhrModule(TrainInputs(recipe, bundle, source, target), runtime)
        runner, gradients = StepRunner(module), {}
        runner.optimizers.set_rate(rate)
        for name, parameter in bundle.named_parameters():
            parameter.register_post_accumulate_grad_hook(
                lambda p, name=name: gradients.update({name: p.grad.norm().item()})
            )
        batch = runner.on_device(module.batch(0)) | {"logged": weights is None}
        with hardware.working(repeats=False):
            losses = module.step(batch, runner.optimizers)
        losses = {name: loss.item() for name, loss in losses.items()}
        losses["adversarial_and_feature"] = losses.pop("adversarial") + losses.pop("feature")
        return losses, gradients

    return take


@torch.no_grad()
def test_each_network_gives_their_output(imported, outputs):
    bundle = Bundle.read(imported).eval()
    images = to_images(torch.from_numpy(np.array([equalize(s) for s in outputs["pixels"]])))
    gaze, head = torch.from_numpy(outputs["gaze"]), torch.from_numpy(outputs["head"])
    appearance = bundle.redirector.appearance(images)
    codes = bundle.redirector.codes(appearance, gaze)
    ours = {
        "network_input": images,
        "appearance_code": appearance,
        "gaze_code": bundle.redirector.gaze(gaze),
        "generated": bundle.redirector.generator(codes, head),
        "task_net": bundle.estimator(images),
        "source_discriminator": bundle.critics.source(images),
        "target_discriminator": bundle.critics.target(images),
        "latent_discriminator": bundle.critics.latent(codes),
    }
    for name, output in ours.items():
        np.testing.assert_allclose(output, outputs[name], atol=1e-3, rtol=0, err_msg=name)


def test_the_public_api_gives_their_output(imported, outputs):
    model = cudaghr.load(imported, precision="fp32")
    np.testing.assert_allclose(
        np.hstack(model.estimate(outputs["pixels"])), outputs["task_net"], atol=1e-3
    )
    drawn = model.redirect(outputs["pixels"], outputs["gaze"], outputs["head"])
    assert np.abs(drawn - (outputs["generated"].transpose(0, 2, 3, 1) + 1) * 127.5).max() < 0.6


@pytest.mark.parametrize("rate", [0, 0.0005])
def test_one_step_gives_their_losses(step, expected, rate):
    losses, _ = step(rate)
    assert losses == pytest.approx(expected[f"float32_losses_at_learning_rate_{rate}"], rel=1e-3)


def test_one_step_gives_their_gradient_for_each_parameter(step, expected):
    losses, gradients = step(hardware=DOUBLES)
    assert losses == pytest.approx(expected["float64_losses_at_learning_rate_0"], rel=1e-6)
    wanted = {
        name: norm
        for part, norms in expected["float64_gradient_norms"].items()
        for key, norm in norms.items()
        if (name := our_name(part, key))
    }
    assert gradients == pytest.approx(wanted, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    "term", ["reconstruction", "adversarial_and_feature", "perceptual", "consistency"]
)
def test_each_loss_alone_gives_their_gradients(step, expected, term):
    _, gradients = step(
        hardware=DOUBLES, weights=LossWeights(**{n: n in term for n in LossWeights.model_fields})
    )
    for part, norm in expected["float64_gradient_norms_of_each_term_alone_at_weight_1"][
        term
    ].items():
        ours = [value for name, value in gradients.items() if name.startswith(our_name(part, ""))]
        assert np.linalg.norm(ours) == pytest.approx(norm, rel=1e-4)


def test_their_task_network_file_imports_alone(theirs, outputs, tmp_path, gaze):
    torch.save(theirs["task_net"], tmp_path / "task.pth.tar")
    gaze("import", "task.pth.tar", "-o", "task.safetensors")
    model = cudaghr.load(tmp_path / "task.safetensors", precision="fp32")
    np.testing.assert_allclose(
        np.hstack(model.estimate(outputs["pixels"])), outputs["task_net"], atol=1e-3
    )
    with pytest.raises(GazeError, match="only estimates"):
        model.redirect(outputs["pixels"])
    with pytest.raises(GazeError, match="already exists"):
        cudaghr.import_checkpoint(tmp_path / "task.pth.tar", tmp_path / "task.safetensors")


def test_a_missing_weight_is_never_left_random(theirs, tmp_path):
    partial = {k: v for k, v in theirs["task_net"].items() if k != "module.resnet50.fc.bias"}
    torch.save(partial, tmp_path / "task.pt")
    with pytest.raises(GazeError, match=r"head\.bias is missing"):
        cudaghr.import_checkpoint(tmp_path / "task.pt", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_pickled_code_is_never_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"generator": MakesAFile()}, tmp_path / "model.pt")
    with pytest.raises(GazeError, match="need code"):
        cudaghr.import_checkpoint(tmp_path / "model.pt", tmp_path / "out")
    with pytest.raises(GazeError, match="gaze import"):
        cudaghr.load(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
