"""The command that measures FAZE's personalization."""

from pathlib import Path
from typing import Annotated

import typer

from gazeprep.errors import GazeError

from . import options as opt
from .options import output, report

STARTS = Path("runs/few-shot")


def few_shot(
    model: Annotated[str | None, typer.Argument(help="A FAZE model.")] = None,
    source: opt.Source = opt.SOURCE,
    target: Annotated[Path, typer.Option(help="The labelled strip file to test on.")] = opt.TARGET,
    out: Annotated[Path, output("The folder for the starts, the errors and the plot.")] = STARTS,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="Train both stages within the target.")
    ] = False,
    preset: Annotated[str, typer.Option(help="paper or tiny.")] = "paper",
    config: opt.Config = None,
    faze_config: Annotated[Path | None, typer.Option(help="Changes to each fold's DT-ED.")] = None,
    starts: Annotated[Path | None, typer.Option(help="Test these, and skip meta-training.")] = None,
    device: opt.Device = None,
    precision: opt.Precision = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """FAZE's personalization: gaze error against the number of calibration strips."""
    import cudaghr
    from cudaghr.evaluation.reports.text import aligned

    if (model is None) != leave_one_out:
        raise GazeError("Give a FAZE model, or --leave-one-out, which trains one for each person.")
    options = cudaghr.Options(device, precision, overwrite=overwrite)
    curves = cudaghr.few_shot(
        model,
        source,
        target,
        out,
        preset=preset,
        config=config,
        starts=starts,
        faze_config=faze_config,
        options=options,
    )
    table = [["k", *curves.errors]]
    for at, shots in enumerate(curves.shots):
        cells = (
            f"{errors[at]:.2f} ± {curves.deviations[way][at]:.2f}"
            for way, errors in curves.errors.items()
        )
        table.append([str(shots), *cells])
    lines = [f"Gaze error in degrees on {len(curves.people)} unseen person(s):", *aligned(table)]
    if curves.too_few_strips:
        lines.append(f"Left out for having too few strips: {' '.join(curves.too_few_strips)}")
    report(curves, [*lines, f"Plot: {out / 'errors.png'}"], as_json)
