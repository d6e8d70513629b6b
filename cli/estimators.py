"""Commands that score an estimator, and fit it to one person."""

from pathlib import Path
from typing import Annotated

import typer

from . import options as opt
from .options import names, output, report
from .photos import ScreenFile

Labelled = Annotated[Path, typer.Argument(help="A strip file with gaze labels.")]
_COLUMNS = {
    "gaze_error": ("gaze", ".2f"),
    "constant_gaze_error": ("constant", ".2f"),
    "pitch_bias": ("pitch bias", "+.1f"),
    "yaw_bias": ("yaw bias", "+.1f"),
    "head_error": ("head", ".2f"),
    "screen_error_mm": ("screen mm", ".0f"),
    "screen_error_px": ("screen px", ".0f"),
}
_ENOUGH_DOTS = 5


def score(
    model: opt.OneModel,
    file: Labelled,
    subjects: opt.Subjects = None,
    screen: ScreenFile = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the error by angle.")] = None,
    device: opt.Device = None,
    precision: opt.Precision = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """An estimator's error on labelled strips, by subject, beside that of a constant guess."""
    import cudaghr
    from cudaghr.evaluation.evaluate import is_ours
    from cudaghr.evaluation.reports.text import aligned

    loaded = cudaghr.load(model, precision, device) if is_ours(model) else model
    scores = cudaghr.score(
        loaded, file, subjects=names(subjects), screen=screen, plot=plot, overwrite=overwrite
    )
    shown = {key: how for key, how in _COLUMNS.items() if scores.overall.means[key] is not None}
    rows = [(name + "*" * (name in scores.seen), own) for name, own in scores.subjects.items()]
    table = [["subject", "strips", *(heading for heading, _ in shown.values())]]
    for name, errors in rows + [("all", scores.overall)] * (len(rows) > 1):
        cells = [
            "" if errors.means[key] is None else format(errors.means[key], style)
            for key, (_, style) in shown.items()
        ]
        if interval := errors.intervals["gaze_error"]:
            cells[0] += " ({:.2f} to {:.2f})".format(*interval)
        table.append([name, f"{errors.strips:,}", *cells])
    lines = [
        f"{model} on {file}: mean errors, in degrees unless a unit is given.",
        *aligned(table),
        "In brackets is the 95% interval. `constant` always answers the mean of the labels."
        + " * was seen." * bool(scores.seen),
        *(f"Caution: {caution}" for caution in scores.cautions),
        *[f"Plot: {plot}"] * bool(plot),
    ]
    report(scores.as_json(), lines, as_json)


def calibrate(
    model: opt.OneModel,
    file: Labelled,
    out: Annotated[Path, output("The person's model, such as anna.safetensors.")],
    subject: Annotated[str | None, typer.Option(help="Who, if the file has several.")] = None,
    shots: Annotated[
        int | None, typer.Option(help="Fit to N spread-out strips.", show_default="up to 128")
    ] = None,
    starts: Annotated[
        Path | None,
        typer.Option(help="FAZE's, from `gaze few-shot`.", show_default="runs/few-shot, if any"),
    ] = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Fit any model's gaze estimate to one person, and test it on held-out strips."""
    from cudaghr.experiments.few_shot.calibration import calibrate_file

    fit = calibrate_file(
        model, file, out, subject=subject, shots=shots, starts=starts, overwrite=overwrite
    )
    basis = f"{fit.samples} strip(s) in {fit.dots} direction(s)"
    lines = [
        f"{out}: NOT calibrated, and the same as {model}. A fit to {basis} was no better."
        if fit.is_no_better
        else f"{out}: calibrated on {basis} ({fit.way}).",
        fit.in_words,
    ]
    if fit.dots < _ENOUGH_DOTS:
        lines.append("Caution: so few directions say little about others. Use about nine dots.")
    facts = {"model": out, "calibrated": not fit.is_no_better, "strips": fit.samples}
    report(facts | fit.model_dump(exclude={"samples"}), lines, as_json)
