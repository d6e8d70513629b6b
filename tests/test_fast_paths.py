"""Compiling, half precision and CUDA leave the mathematics alone. Only `gpu` tests need a GPU."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch._inductor.compile_fx
from conftest import pretrained
from safetensors.torch import load_file
from scipy.spatial.distance import cosine
from scipy.spatial.transform import Rotation
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import vector_to_parameters

import cudaghr
from cudaghr import Options, Pace
from cudaghr.data.datasets import LabelledStrips, Strips
from cudaghr.evaluation.measures import mean_errors
from cudaghr.models.bundle import Bundle
from cudaghr.models.estimator import Estimator
from cudaghr.runtime import compiling
from cudaghr.runtime.hardware import Hardware, can_compile, supports
from cudaghr.runtime.runtime import Runtime
from cudaghr.training.config import Schedule
from cudaghr.training.methods.estimator import EstimatorModule
from cudaghr.training.methods.registry import config_for, method_for
from cudaghr.training.module import ParamGroup, TrainInputs
from cudaghr.training.optimizers import Optimizers
from cudaghr.training.step_runner import StepRunner
from gazeprep import StripFile
from gazeprep.angles import label_errors

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
EVERY_LOSS = {"consistency_from": 0, "consistency_rise": 0}
gpu = pytest.mark.gpu


def test_a_short_run_learns_to_redirect(trained):
    strips, model = StripFile(trained[0]), cudaghr.load(trained[1])
    after, before, _ = mean_errors(model, model, strips, strips, ["r009"])
    assert (after < before / 2).all()


@pytest.fixture
def module(trained):
    def make(runtime, method="cudaghr"):
        recipe, bundle = config_for("tiny", EVERY_LOSS), Bundle.read(trained[1])
        source = LabelledStrips(StripFile(trained[0]), ["r000", "r001"])
        if method == "estimator":
            return EstimatorModule(TrainInputs(recipe.task, bundle, source, source), runtime)
        if method != "cudaghr":
            # Relighting follows the result, but is no part of the gradient.
            changes = {"late_from": 0, "relight": False} if method == "warp" else {}
            recipe = config_for("tiny", changes, method)
            for name in recipe.pretrained():
                pretrained(name)
            settings = {"method": method, "networks": recipe.networks.model_dump()}
            bundle = Bundle(bundle.card.model_copy(update=settings))
        torch.manual_seed(0)
        helpers = {name: Estimator(getattr(recipe, name).network) for name in recipe.helpers}
        inputs = TrainInputs(recipe, bundle, source, Strips(source.file, ["r002"]), helpers)
        return method_for(method).module(inputs, runtime)

    return make


def take_step(module, hardware):
    """The losses, and each learner's gradient as one vector."""
    gradients = {}

    def update(name, loss):
        parameters = list(module.param_groups[name].network.parameters())
        loss.backward()
        gradients[name] = torch.cat([p.grad.flatten() for p in parameters]).cpu()

    batch = StepRunner(module).on_device(module.batch(0)) | {"logged": True}
    with hardware.working(repeats=False):
        losses = module.step(batch, update)
    return {name: loss.item() for name, loss in losses.items()}, gradients


@pytest.mark.parametrize(
    ("hardware", "tolerance"),
    [
        pytest.param(Hardware(CPU, compiles=True), 2e-3, id="compiled"),
        pytest.param(Hardware(CPU, "bf16"), 0.14, id="bf16"),
        pytest.param(Hardware(GPU), 2e-3, id="cuda", marks=gpu),
        pytest.param(Hardware(GPU, compiles=True), 2e-3, id="cuda-compiled", marks=gpu),
        pytest.param(Hardware(GPU, "bf16"), 0.14, id="cuda-bf16", marks=gpu),
    ],
)
def test_a_step_equals_the_eager_fp32_one(module, hardware, tolerance):
    """A relative error of 0.14 is a cosine of 0.99."""
    if not supports(hardware.device, hardware.precision):
        pytest.skip(f"this {hardware.device.type} has no {hardware.precision}")
    if hardware.compiles and not can_compile(hardware.device):
        pytest.skip("needs a C++ compiler")
    expected_losses, expected = take_step(module(Runtime(Hardware(CPU))), Hardware(CPU))
    losses, gradients = take_step(module(Runtime(hardware)), hardware)
    assert not compiling.failures
    assert losses == pytest.approx(expected_losses, rel=tolerance / 10)
    for name, gradient in gradients.items():
        assert (gradient - expected[name]).norm() < tolerance * expected[name].norm()


@pytest.mark.parametrize("method", ["cudaghr", "estimator", "faze", "sted-ps", "warp"])
def test_a_step_mixes_no_devices_and_reads_no_value(module, method):
    """A fake tensor has a device but no data, so either mistake raises."""
    made = module(Runtime(Hardware(CPU)), method)
    modules = [value for value in vars(made).values() if isinstance(value, torch.nn.Module)]
    updated = []
    with FakeTensorMode() as mode, torch.no_grad():

        def fake(tensor):
            return torch.empty_strided(
                tensor.shape, tensor.stride(), dtype=tensor.dtype, device=GPU
            )

        for module in (inner for outer in modules for inner in outer.modules()):
            for tensors in (module._parameters, module._buffers):
                tensors.update({name: fake(t) for name, t in tensors.items() if t is not None})
        mode.allow_non_fake_inputs = True
        batch = {
            name: fake(torch.from_numpy(value)) if isinstance(value, np.ndarray) else value
            for name, value in made.batch(0).items()
        }
        made.step(batch | {"logged": True}, lambda name, loss: updated.append((name, loss.device)))
    assert updated == [(name, GPU) for name in made.param_groups]


@pytest.mark.parametrize("method", ["cudaghr", "faze", "sted-ps", "warp"])
def test_gradients_agree_with_finite_differences(module, method, monkeypatch):
    """In float64, along random directions. Norms alone would pass a gradient of the wrong sign."""
    monkeypatch.setattr("cudaghr.runtime.runtime.is_large", lambda _: True)  # For microbatches.
    monkeypatch.setattr("cudaghr.runtime.runtime._CPU_MICROBATCH", 3)
    made = module(Runtime(Hardware(CPU)), method)
    for network in vars(made).values():
        if isinstance(network, torch.nn.Module):
            network.double()
    made._dtype = torch.float64
    made._fast_read = lambda pixels: torch.full((len(pixels), 4), 0.1, dtype=torch.float64)
    batch = StepRunner(made).on_device(made.batch(600)) | {"logged": True}
    batch["labels"] = batch["labels"].double()

    def loss_of(name):
        losses = {}
        made.step(batch, losses.__setitem__)
        return losses[name]

    torch.manual_seed(0)
    for name, group in made.param_groups.items():
        parameters = list(group.network.parameters())
        start = torch.cat([parameter.detach().flatten() for parameter in parameters])
        start += 1e-3 * torch.randn_like(start)  # Off the zeros that some layers start at.
        vector_to_parameters(start.clone(), parameters)
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss_of(name), parameters)])
        for direction in torch.randn(2, len(start), dtype=torch.float64):
            ends = []
            for sign in (1, -1):
                vector_to_parameters(start + sign * 1e-9 * direction, parameters)
                ends.append(loss_of(name).item())
            slope = (ends[0] - ends[1]) / 2e-9
            assert (gradient @ direction).item() == pytest.approx(slope, rel=1e-3), name


def test_warps_losses_compile_as_one_graph(module):
    """As they have to on a GPU, where every strip goes through the head stage."""
    made = module(Runtime(Hardware(CPU)), "warp")
    torch.manual_seed(0)
    for stage in (made.network.head, made.network.eyes):
        torch.nn.init.normal_(stage.output.weight, std=0.1)
    batch = StepRunner(made).on_device(made.batch(0))
    inputs = batch["pixels"], batch["labels"], batch["late"]
    found = torch.compile(made._losses, backend="eager", fullgraph=True)(*inputs)
    torch.testing.assert_close(found, made._losses(*inputs))


def test_steds_losses_follow_their_definitions(module):
    """Each is worked out again from the networks' outputs, with NumPy's and SciPy's geometry."""
    made = module(Runtime(Hardware(CPU)), "sted")
    network = made.network
    torch.nn.init.normal_(network.angles[2].weight, std=0.3)
    batch = StepRunner(made).on_device(made.batch(0)) | {"logged": True}
    with torch.no_grad():
        found = {k: v.item() for k, v in made.step(batch, lambda *_: None).items()}
        a, b = map(made.images, batch["pixels"])
        (angles_a, codes_a), (angles_b, codes_b) = network.encode(a), network.encode(b)

        def moved(codes, start, end):
            appearance, flat, solid = np.split(codes.numpy(), [32, 32 + 4 * 2 * 8], 1)
            start, end, count = np.asarray(start, float), np.asarray(end, float), len(codes)
            x, y = flat.reshape(count, 4, 2, 8).transpose(2, 0, 1, 3)
            flat = (x + 1j * y) * np.exp(1j * (end - start)[:, :4, None])
            before, after = (
                Rotation.from_euler("xy", c[:, 4:].reshape(-1, 2)) for c in (start, end)
            )
            solid = (after * before.inv()).as_matrix() @ solid.reshape(-1, 3, 8)
            parts = appearance, np.stack([flat.real, flat.imag], 2), solid
            return torch.from_numpy(np.hstack([part.reshape(count, -1) for part in parts])).float()

        def degrees(first, second):
            return label_errors(first.numpy(), second.numpy()).mean(0).sum()

        def unlike(first, second):
            return np.mean([cosine(*pair) for pair in zip(first, second, strict=True)])

        as_labels, mixed_angles = [10, 11, 8, 9], torch.where(batch["moves"], angles_b, angles_a)
        drawn = network.decoder(moved(codes_a, angles_a, angles_b))
        mixed = moved(codes_a, angles_a, mixed_angles)
        angles_again, codes_again = network.encode(network.decoder(mixed))
        (read, taps), (wanted, real_taps) = map(made._loss_network.tapped, (drawn, b))
        on_drawn, on_real = (made._critic(images).sigmoid() for images in (drawn, b))
        expected = {
            "pixels": (drawn - b).abs().mean(),
            "labels": degrees(
                torch.cat([angles_a, angles_b])[:, as_labels], batch["labels"].flatten(0, 1)
            ),
            "consistency": unlike(
                moved(codes_a, angles_a, 0 * angles_a), moved(codes_b, angles_b, 0 * angles_b)
            ),
            "mixed_embeddings": unlike(mixed, codes_again),
            "mixed_angles": degrees(mixed_angles[:, as_labels], angles_again[:, as_labels]),
            "features": sum(((x - y) ** 2).mean() for x, y in zip(taps, real_taps, strict=True)),
            "redirection": degrees(read, wanted),
            # The authors label real pictures 0.
            "adversarial": -(1 - on_drawn).log().mean(),
            "discriminator": -((1 - on_real).log().mean() + on_drawn.log().mean()) / 2,
        }
    assert found == pytest.approx({k: float(v) for k, v in expected.items()}, rel=1e-3)


def test_training_needs_no_compiler(gaze, domains, tiny_run):
    files = ("--source", domains[0], "--target", domains[1], "--task-net", tiny_run)
    assert '"compile": false' in gaze("train", *files, "--dry-run", CXX="absent")
    gaze("train", *files, "--compile", fails="--no-compile", CXX="absent")
    gaze("train", *files, "--preset", "tiny", "--steps", 1, CXX="absent")


def test_a_compiler_that_fails_does_not_end_the_run(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(compiling, "failures", [])
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    lower = torch._inductor.compile_fx.compile_fx_inner

    def fail_backward(*arguments, is_backward=False, **options):
        if is_backward:
            raise OSError("Python.h: No such file or directory")
        return lower(*arguments, **options)

    def backend(graph, inputs):
        return torch._inductor.compile_fx.compile_fx(graph, inputs, fail_backward)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    cube, values = (
        compiling.compiled(lambda x: (x**3).sum(), False),
        torch.ones(2, requires_grad=True),
    )
    for _ in range(2):
        cube(values).backward()
    assert values.grad.tolist() == [6, 6] and len(compiling.failures) == 1
    assert capsys.readouterr().err.count("runs eagerly") == 1


def test_a_mistake_in_a_compiled_function_is_still_raised(monkeypatch):
    monkeypatch.setattr(compiling, "failures", [])
    with pytest.raises(RuntimeError, match="size of tensor"):
        compiling.compiled(lambda x: x + torch.ones(3), False)(torch.ones(2))
    assert not compiling.failures


def test_sgd_starts_from_no_momentum_after_an_overflow(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, 1e9))
    network = torch.nn.Linear(1, 1, bias=False)
    network.weight.data.zero_()
    schedule = Schedule(optimizer="sgd", beta1=0.5, weight_decay=0)
    module = SimpleNamespace(
        schedule=schedule, batch_size=1, param_groups={"": ParamGroup(network)}
    )
    updates = Optimizers(module, Runtime(Hardware(CPU, "fp16")))
    updates.set_rate(1)
    for gradient in (torch.inf, 2):
        updates("", gradient * network.weight.sum())
    assert network.weight.item() == -(2 + 0.5 * 2)  # Nesterov's first step.


@pytest.fixture
def losses_of(domains, tiny_run, tmp_path):
    def run(name, steps, precision="fp32", graphs=False):
        options = Options("cuda", precision, pace=Pace(log_every=1, cuda_graphs=graphs))
        settings = {"preset": "tiny", "task_net": tiny_run, "config": EVERY_LOSS}
        return cudaghr.train(
            *domains, tmp_path / name, steps=steps, options=options, **settings
        ).last

    return run


@gpu
def test_cuda_graphs_and_resuming_follow_plain_steps(losses_of, tmp_path):
    losses_of("graphs", 12, graphs=True)
    graphs = losses_of("graphs", 20, graphs=True)
    plain = losses_of("plain", 20)
    assert graphs | {"seconds": 0} == pytest.approx(plain | {"seconds": 0}, rel=0.02)
    first, second = (
        load_file(tmp_path / n / "checkpoint.safetensors") for n in ("graphs", "plain")
    )
    torch.testing.assert_close(first["state.readings.source"], second["state.readings.source"])


@gpu
def test_fp16_learns_as_fp32_does(losses_of):
    half, full = (losses_of(name, 80, name)["reconstruction"] for name in ("fp16", "fp32"))
    assert half == pytest.approx(full, rel=0.2)


@gpu
@pytest.mark.parametrize("count", [1, 3, 300])
def test_a_gpu_estimates_and_redirects_as_a_cpu_does(tiny_run, domains, count):
    pixels = np.resize(StripFile(domains[1]).pixels(), (count, 64, 256, 3))
    gazes = np.random.default_rng(0).uniform(-0.4, 0.4, (count, 2))
    on_cpu, on_gpu = (cudaghr.load(tiny_run, "fp32", device) for device in ("cpu", "cuda"))
    expected = on_cpu.redirect(pixels, gazes).astype(int)
    for _ in range(5):
        np.testing.assert_allclose(on_gpu.estimate(pixels), on_cpu.estimate(pixels), atol=1e-3)
        assert np.abs(on_gpu.redirect(pixels, gazes) - expected).max() <= 1
