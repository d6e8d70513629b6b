"""Commands that make models."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options as opt
from .options import output, report

if TYPE_CHECKING:
    from cudaghr.training.run import Outcome


def train(
    source: opt.Sources = None,
    target: Annotated[
        Path, typer.Option(help="The strip file to adapt to. Its labels are never used.")
    ] = opt.TARGET,
    out: Annotated[
        Path | None, output("The run folder.", "runs/<method>-<preset>-<target>")
    ] = None,
    method: opt.Method = "cudaghr",
    preset: opt.MethodPreset = None,
    config: opt.Config = None,
    task_net: opt.TaskNet = None,
    init: opt.Init = None,
    steps: opt.Steps = None,
    task_steps: opt.TaskSteps = None,
    no_target: Annotated[
        bool, typer.Option("--no-target", help="Learn from the source alone.")
    ] = False,
    judge: opt.Judge = None,
    seed: opt.Seed = None,
    mixed_poses: opt.MixedPoses = False,
    log_every: opt.LogEvery = 100,
    save_every: opt.SaveEvery = None,
    workers: opt.Readers = None,
    device: opt.Device = None,
    precision: opt.Precision = None,
    compiles: opt.Compile = None,
    cuda_graphs: opt.CudaGraphs = False,
    overwrite: opt.Overwrite = False,
    dry_run: opt.DryRun = False,
    as_json: opt.Json = False,
) -> None:
    """Train a redirector, and first a task network if there is none. The same line resumes."""
    import cudaghr

    pace = cudaghr.Pace(log_every, save_every, workers, cuda_graphs)
    outcome = cudaghr.train(
        source or opt.SOURCE,
        None if no_target else target,
        out,
        method=method,
        preset=preset,
        config=config,
        task_net=task_net,
        init=init,
        steps=steps,
        task_steps=task_steps,
        judge=judge,
        seed=seed,
        mixed_poses=mixed_poses,
        options=cudaghr.Options(device, precision, compiles, pace, overwrite, dry_run),
    )
    _report_run(outcome, dry_run, as_json)


def train_estimator(
    source: opt.Sources = None,
    out: Annotated[Path | None, output("The run folder.", "runs/task-net-<hash>")] = None,
    judge: Annotated[
        bool, typer.Option("--judge", help="An independent judge: another architecture and seed.")
    ] = False,
    preset: Annotated[
        str | None,
        typer.Option(
            help="paper, small or tiny.", show_default="paper; --init of a small net: small"
        ),
    ] = None,
    config: opt.Config = None,
    init: opt.Init = None,
    steps: Annotated[int | None, typer.Option(help="The length of the run.")] = None,
    seed: opt.Seed = None,
    mixed_poses: opt.MixedPoses = False,
    log_every: opt.LogEvery = 100,
    save_every: opt.SaveEvery = None,
    workers: opt.Readers = None,
    device: opt.Device = None,
    precision: opt.Precision = None,
    compiles: opt.Compile = None,
    cuda_graphs: opt.CudaGraphs = False,
    overwrite: opt.Overwrite = False,
    dry_run: opt.DryRun = False,
    as_json: opt.Json = False,
) -> None:
    """Train a network that estimates gaze and head pose: the task network, or a judge."""
    import cudaghr

    pace = cudaghr.Pace(log_every, save_every, workers, cuda_graphs)
    options = cudaghr.Options(device, precision, compiles, pace, overwrite, dry_run)
    outcome = cudaghr.train_estimator(
        source or opt.SOURCE,
        out,
        judge=judge,
        preset=preset,
        config=config,
        init=init,
        steps=steps,
        seed=seed,
        mixed_poses=mixed_poses,
        options=options,
    )
    _report_run(outcome, dry_run, as_json)


def _report_run(outcome: Outcome, dry_run: bool, as_json: bool) -> None:
    if dry_run:
        lines = [f"Would train in {outcome.folder}:", json.dumps(outcome.config, indent=2)]
    else:
        values = ", ".join(
            f"{name} {value:.4g}" for name, value in outcome.last.items() if name != "step"
        )
        lines = [f"{outcome.folder}: {outcome.steps:,} steps.", f"  {values}"]
        if (
            outcome.config["identity"]["method"] == "estimator"
            and "val_gaze_error" not in outcome.last
        ):
            lines.append("There was no validation. Those errors are of the last training batch.")
    report(outcome, lines, as_json)


def import_(
    checkpoint: Annotated[Path, typer.Argument(help="CUDA-GHR, its task network, DT-ED or MAML.")],
    out: Annotated[Path, output("The weights file, such as model.safetensors.")],
    task_net: opt.TaskNet = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Turn a checkpoint of the papers' authors into a model. None of its code is run."""
    from cudaghr import import_checkpoint

    what = import_checkpoint(checkpoint, out, overwrite, task_net)
    report({"model": out, "holds": what}, [f"{out}: {what}."], as_json)


def export(
    model: opt.OneModel,
    out: Annotated[Path, output("The .onnx file.")],
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Write a model as ONNX, for any batch size, and check it in ONNX Runtime."""
    import cudaghr

    done = cudaghr.export(model, out, overwrite)
    lines = [f"{out}: takes {', '.join(done.inputs)}; gives {', '.join(done.differences)}."]
    lines += [
        f"  {name} is within {most:.2g} of PyTorch's" for name, most in done.differences.items()
    ]
    report(done, lines, as_json)


def demo(
    out: Annotated[Path, output("The folder for its data, runs and picture.")] = Path("demo"),
    device: opt.Device = None,
    as_json: opt.Json = False,
) -> None:
    """Render faces, preprocess them, train a tiny model, and show how well it redirects."""
    from cudaghr import Options
    from cudaghr.experiments.demo import demo

    result = demo(
        out, options=Options(device), announce=lambda line: print(f"$ {line}", file=sys.stderr)
    )
    rows = {
        "redirected": result.redirected,
        "doing nothing": result.doing_nothing,
        "the judge's own error": result.judge_on_real_strips,
    }
    lines = [
        f"Errors in degrees on {len(result.unseen)} unseen people, by an independent judge:",
        f"  {'':22}{'gaze':>6}{'head':>6}",
        *(f"  {name:22}{row.gaze:6.1f}{row.head:6.1f}" for name, row in rows.items()),
        f"Picture: {result.picture}",
        f"Model: {result.model}",
        f"Next: gaze redirect {result.model} PHOTO -o out.png --by 0,15",
    ]
    report(result, lines, as_json)
