"""Commands for the paper's tables and figures."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gazeprep.errors import GazeError

from . import options as opt
from .options import MixedPoses, names, output, report

Target = Annotated[Path, typer.Option(help="The strip file whose people are redirected.")]
Lpips = Annotated[str, typer.Option(help="Its backbone: alex, as in the paper, vgg, or none.")]
Subsets = Annotated[
    list[str] | None, typer.Option("--subset", help="unseen, seen or all. Repeatable.")
]
Draws = Annotated[int, typer.Option("--seed", help="Decides the pairs and the angles.")]
Html = Annotated[Path | None, typer.Option(help="Also write a page with pictures.")]
Latex = Annotated[Path | None, typer.Option(help="Also write the table as a .tex file.")]


def evaluate(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            help="Run folders, weights files, Hub repositories, ONNX files or drawn requests."
        ),
    ] = None,
    source: opt.Source = opt.SOURCE,
    target: Target = opt.TARGET,
    judge: Annotated[
        list[str] | None,
        typer.Option(help="An independent judge. Repeatable.", show_default="one beside the run"),
    ] = None,
    write_requests: Annotated[
        Path | None,
        typer.Option(help="Write the test to this .h5 file, for another program to draw."),
    ] = None,
    lpips: Lpips = "alex",
    identity: Annotated[
        bool | None,
        typer.Option(
            "--identity/--no-identity",
            help="Score whether the person is kept, with ResNet-50.",
            show_default="unless --lpips none",
        ),
    ] = None,
    subsets: Subsets = None,
    seed: Draws = 0,
    row_names: Annotated[
        list[str] | None,
        typer.Option(
            "--name", help="A model's name in reports. One each.", show_default="its method"
        ),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Also print the other subsets and judges.")
    ] = False,
    html: Html = None,
    latex: Latex = None,
    mixed_poses: MixedPoses = False,
    true_labels: Annotated[
        bool, typer.Option("--true-labels", help="Tell models each input's true angles.")
    ] = False,
    batch_size: Annotated[int, typer.Option(help="Strips at a time.")] = 64,
    workers: opt.Readers = None,
    device: opt.Device = None,
    precision: opt.Precision = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Score models against real strips of the same people, and as in the paper's Table 1."""
    import cudaghr
    from cudaghr.evaluation.reports.text import as_text

    if bool(models) == bool(write_requests):
        raise GazeError("Give either some models or --write-requests.")
    if write_requests:
        out = write_requests
        count = cudaghr.write_requests(out, source, target, seed=seed, overwrite=overwrite)
        report({"output": out, "strips": count}, [f"{out}: {count:,} strips."], as_json)
        return
    protocol = cudaghr.Protocol(
        judge=judge,
        lpips=lpips,
        identity=identity,
        names=row_names,
        subsets=subsets,
        seed=seed,
        mixed_poses=mixed_poses,
        true_labels=true_labels,
        batch_size=batch_size,
        readers=1 if workers is None else workers,
        device=device,
        precision=precision,
        html=html,
        latex=latex,
        overwrite=overwrite,
    )
    evaluation = cudaghr.evaluate(models or [], source, target, protocol)
    report(evaluation.as_json(), as_text(evaluation, details), as_json)


def sweep(
    model: opt.OneModel,
    file: Annotated[Path, typer.Argument(help="A strip file, or a photo.")] = opt.TARGET,
    out: Annotated[Path, output("The picture. The animation goes beside it.")] = Path("sweep.png"),
    subject: Annotated[
        str | None, typer.Option(help="Whose strip.", show_default="the last")
    ] = None,
    row: Annotated[int, typer.Option(help="Which of their strips, from 0.")] = 0,
    device: opt.Device = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Figure 4: gaze and head from -30 to 30 degrees, as a picture and an animation."""
    import cudaghr

    loaded = cudaghr.load(model, device=device)
    still, moving = cudaghr.sweep(loaded, file, out, subject=subject, row=row, overwrite=overwrite)
    report({"picture": still, "animation": moving}, [f"{still} and {moving}"], as_json)


def ablate(
    source: opt.Source = opt.SOURCE,
    target: Target = opt.TARGET,
    out: Annotated[Path, output("The folder that gets the runs.")] = Path("runs"),
    method: opt.Method = "cudaghr",
    preset: opt.MethodPreset = None,
    config: opt.Config = None,
    task_net: opt.TaskNet = None,
    init: opt.Init = None,
    steps: opt.Steps = None,
    task_steps: opt.TaskSteps = None,
    judge: opt.Judge = None,
    lpips: Lpips = "alex",
    subsets: Subsets = None,
    html: Html = None,
    latex: Latex = None,
    mixed_poses: MixedPoses = False,
    device: opt.Device = None,
    precision: opt.Precision = None,
    compiles: opt.Compile = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the reports.")] = False,
    as_json: opt.Json = False,
) -> None:
    """Table 2: the whole model and others that each lack a part. The same line resumes."""
    import cudaghr
    from cudaghr.evaluation.reports.text import as_text

    evaluation = cudaghr.ablate(
        source,
        target,
        out,
        method=method,
        preset=preset,
        config=config,
        task_net=task_net,
        init=init,
        steps=steps,
        task_steps=task_steps,
        options=cudaghr.Options(device, precision, compiles),
        protocol=cudaghr.Protocol(
            judge,
            lpips,
            subsets,
            mixed_poses=mixed_poses,
            device=device,
            html=html,
            latex=latex,
            overwrite=overwrite,
        ),
    )
    if evaluation:
        report(evaluation.as_json(), as_text(evaluation), as_json)


def generate(
    model: opt.OneModel,
    out: Annotated[Path, output("The strip file.")] = Path("data/generated.h5"),
    source: opt.Source = opt.SOURCE,
    target: Target = opt.TARGET,
    per_subject: Annotated[
        int | None, typer.Option(help="Strips of each subject.", show_default="as many as it has")
    ] = None,
    subjects: opt.Subjects = None,
    seed: Draws = 0,
    mixed_poses: MixedPoses = False,
    device: opt.Device = None,
    precision: opt.Precision = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """New labelled strips: the target's people, at angles like the source's."""
    import cudaghr

    file = cudaghr.generate(
        cudaghr.load(model, precision, device),
        out,
        source,
        target,
        per_subject=per_subject,
        subjects=names(subjects),
        seed=seed,
        mixed_poses=mixed_poses,
        overwrite=overwrite,
    )
    line = f"{out}: {len(file):,} strips of {len(file.subjects):,} subject(s)."
    report({"output": out, "subjects": file.counts}, [line], as_json)


def downstream(
    models: opt.Models,
    source: opt.Source = opt.SOURCE,
    target: Target = opt.TARGET,
    out: Annotated[Path, output("The folder for its runs.")] = Path("runs/downstream"),
    preset: opt.Preset = "paper",
    config: opt.Config = None,
    folds: Annotated[
        int | None, typer.Option(help="K folds.", show_default="one per subject")
    ] = None,
    pretrain_on_everyone: Annotated[
        bool,
        typer.Option("--pretrain-on-everyone", help="Test subjects too, as in the paper."),
    ] = False,
    mixed_poses: MixedPoses = False,
    device: opt.Device = None,
    precision: opt.Precision = None,
    compiles: opt.Compile = None,
    as_json: opt.Json = False,
) -> None:
    """Table 3: estimators from random, ImageNet and generated starts. The same line resumes."""
    import cudaghr
    from cudaghr.experiments.downstream import as_text

    rows = cudaghr.downstream(
        models,
        source,
        target,
        out,
        preset=preset,
        config=config,
        folds=folds,
        pretrain_on_everyone=pretrain_on_everyone,
        mixed_poses=mixed_poses,
        options=cudaghr.Options(device, precision, compiles),
    )
    report([asdict(row) for row in rows], as_text(rows), as_json)
