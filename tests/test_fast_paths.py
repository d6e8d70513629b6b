"""Compiling, half precision and CUDA leave the mathematics alone. Only `gpu` tests need a GPU."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch._inductor.compile_fx
from safetensors.torch import load_file
from torch._subclasses.fake_tensor import FakeTensorMode

import cudaghr
from cudaghr import Options, Pace, fusion
from cudaghr.config import Schedule
from cudaghr.evaluation.measures import mean_errors
from cudaghr.hardware import Hardware, can_compile, supports
from cudaghr.methods import method_for
from cudaghr.methods.estimator import EstimatorLesson
from cudaghr.methods.method import Materials
from cudaghr.model_file import Bundle
from cudaghr.networks.estimators import Estimator
from cudaghr.presets import recipe_for
from cudaghr.training.lesson import Learner
from cudaghr.training.runtime import Runtime
from cudaghr.training.strips import LabelledStrips, Strips
from cudaghr.training.updates import Updates
from gazeprep import StripFile

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
EVERY_LOSS = {"consistency_from": 0, "consistency_rise": 0}
gpu = pytest.mark.gpu


def test_a_short_run_learns_to_redirect(trained):
    strips, model = StripFile(trained[0]), cudaghr.load(trained[1])
    after, before, _ = mean_errors(model, model, strips, strips, ["r009"])
    assert (after < before / 2).all()


@pytest.fixture
def lesson(trained):
    def make(runtime, method="cudaghr"):
        recipe, bundle = recipe_for("tiny", EVERY_LOSS), Bundle.read(trained[1])
        source = LabelledStrips(StripFile(trained[0]), ["r000", "r001"])
        if method == "estimator":
            return EstimatorLesson(recipe.task, bundle, source, source, runtime)
        target = Strips(source.file, ["r002"])
        recipe = recipe if method == "cudaghr" else recipe_for("tiny", method=method)
        if method != "cudaghr":
            settings = {"method": method, "networks": recipe.networks.model_dump()}
            bundle = Bundle(bundle.card.model_copy(update=settings))

        def untrained(name, recipe):
            torch.manual_seed(0)
            return Estimator(recipe.network)

        return method_for(method).prepare(recipe, Materials(bundle, source, target, untrained))(
            runtime
        )

    return make


def take_step(lesson, hardware):
    """The losses, and each learner's gradient as one vector."""
    gradients = {}

    def update(name, loss):
        parameters = list(lesson.learners[name].network.parameters())
        loss.backward()
        gradients[name] = torch.cat([p.grad.flatten() for p in parameters]).cpu()

    batch = {name: torch.from_numpy(a).to(hardware.device) for name, a in lesson.batch(0).items()}
    with hardware.working(repeats=False):
        losses = lesson.step(batch, lesson.mode(0, logged=True), update)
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
def test_a_step_equals_the_eager_fp32_one(lesson, hardware, tolerance):
    """A relative error of 0.14 is a cosine of 0.99."""
    if not supports(hardware.device, hardware.precision):
        pytest.skip(f"this {hardware.device.type} has no {hardware.precision}")
    if hardware.compiles and not can_compile(hardware.device):
        pytest.skip("needs a C++ compiler")
    expected_losses, expected = take_step(lesson(Runtime(Hardware(CPU))), Hardware(CPU))
    losses, gradients = take_step(lesson(Runtime(hardware)), hardware)
    assert not fusion.failures
    assert losses == pytest.approx(expected_losses, rel=tolerance / 10)
    for name, gradient in gradients.items():
        assert (gradient - expected[name]).norm() < tolerance * expected[name].norm()


@pytest.mark.parametrize("method", ["cudaghr", "estimator", "faze", "sted-ps"])
def test_a_step_mixes_no_devices_and_reads_no_value(lesson, method):
    """A fake tensor has a device but no data, so either mistake raises."""
    made = lesson(Runtime(Hardware(CPU)), method)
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
        batch = {name: fake(torch.from_numpy(array)) for name, array in made.batch(0).items()}
        made.step(batch, made.mode(0, True), lambda name, loss: updated.append((name, loss.device)))
    assert updated == [(name, GPU) for name in made.learners]


def test_training_needs_no_compiler(gaze, domains, tiny_run):
    files = ("--source", domains[0], "--target", domains[1], "--task-net", tiny_run)
    assert '"compile": false' in gaze("train", *files, "--dry-run", CXX="absent")
    gaze("train", *files, "--compile", fails="--no-compile", CXX="absent")
    gaze("train", *files, "--preset", "tiny", "--steps", 1, CXX="absent")


def test_a_compiler_that_fails_does_not_end_the_run(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(fusion, "failures", [])
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    lower = torch._inductor.compile_fx.compile_fx_inner

    def fail_backward(*arguments, is_backward=False, **options):
        if is_backward:
            raise OSError("Python.h: No such file or directory")
        return lower(*arguments, **options)

    def backend(graph, inputs):
        return torch._inductor.compile_fx.compile_fx(graph, inputs, fail_backward)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    cube, values = fusion.compiled(lambda x: (x**3).sum(), False), torch.ones(2, requires_grad=True)
    for _ in range(2):
        cube(values).backward()
    assert values.grad.tolist() == [6, 6] and len(fusion.failures) == 1
    assert capsys.readouterr().err.count("runs eagerly") == 1


def test_a_mistake_in_a_compiled_function_is_still_raised(monkeypatch):
    monkeypatch.setattr(fusion, "failures", [])
    with pytest.raises(RuntimeError, match="size of tensor"):
        fusion.compiled(lambda x: x + torch.ones(3), False)(torch.ones(2))
    assert not fusion.failures


def test_sgd_starts_from_no_momentum_after_an_overflow(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, 1e9))
    network = torch.nn.Linear(1, 1, bias=False)
    network.weight.data.zero_()
    schedule = Schedule(optimizer="sgd", beta1=0.5, weight_decay=0)
    lesson = SimpleNamespace(schedule=schedule, batch_size=1, learners={"": Learner(network)})
    updates = Updates(lesson, Runtime(Hardware(CPU, "fp16")))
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
