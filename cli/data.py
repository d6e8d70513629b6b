"""Commands that make strip files."""

import math
from pathlib import Path
from typing import Annotated

import typer

from gazeprep.errors import GazeError

from .options import TARGET, Json, Overwrite, Workers, names, output, report


def preprocess(
    kind: Annotated[
        str,
        typer.Argument(
            help="gazecapture, mpiigaze, columbia, xgaze, eve, eyediap, gazehub or folder. "
            "mpiigaze and xgaze also take the normalized releases."
        ),
    ],
    raw: Annotated[Path, typer.Argument(help="The dataset's folder or archive, as downloaded.")],
    out: Annotated[Path | None, output("The strip file.", "data/<dataset>.h5")] = None,
    landmarker: Annotated[
        str | None,
        typer.Option(help="mesh, fan, or dataset for its own poses.", show_default="mesh"),
    ] = None,
    crop: Annotated[
        str | None,
        typer.Option(
            help="strip, face, xgaze, xgaze448, mpiifacegaze, eyes (a file for each), "
            "or WIDTHxHEIGHT,FOCAL,DISTANCE[,X,Y,Z].",
            show_default="strip",
        ),
    ] = None,
    xgaze_layout: Annotated[
        Path | None,
        typer.Option(help="Cut ETH-XGaze's crop, and also write this folder in its layout."),
    ] = None,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Flag doubtful frames instead of leaving them out.")
    ] = False,
    cameras: Annotated[
        str | None,
        typer.Option(help="EVE's: basler,webcam_l,webcam_c,webcam_r.", show_default="all"),
    ] = None,
    supplementary: Annotated[
        Path | None, typer.Option(help="Take poses from FAZE's side file, or from a strip file.")
    ] = None,
    face_model: Annotated[
        Path | None, typer.Option(help="sfm_shape_3448.bin, to fit each subject's face shape.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, to use its workers.")
    ] = None,
    models: Annotated[
        Path | None, typer.Option(help="A folder with the landmarker's weights.")
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Turn a raw dataset into normalized eye strips. The same line again carries on."""
    from gazeprep.inspection.mirroring import warn_if_mirrored
    from gazeprep.pipeline.job import preprocess
    from gazeprep.pipeline.summary import frames_in_all
    from gazeprep.runtime.workers import prepare_process
    from gazeprep.store.strip_format import skipped_path

    prepare_process()
    summary = preprocess(
        kind.lower(),
        raw,
        out,
        landmarker=landmarker,
        crop=crop,
        xgaze_layout=xgaze_layout,
        keep_all=keep_all,
        cameras=names(cameras),
        supplementary=supplementary,
        face_model=face_model,
        models=models,
        scheduler=scheduler,
        workers=workers,
        overwrite=overwrite,
    )
    total, files = frames_in_all(summary.kept, summary.skipped), map(str, summary.outputs)
    lines = [
        f"{' and '.join(files)}: kept {summary.kept:,} of {total:,} frames, {summary.subjects:,} "
        f"subject(s). Camera intrinsics: {summary.intrinsics}."
    ]
    lines += [f"  flagged {count:,}: {flag}" for flag, count in summary.flagged.items()]
    for reason, count in summary.skipped.items():
        lines.append(f"  skipped {count:,}: {reason}, such as {summary.examples[reason]}")
    if summary.skipped:
        lines.append(f"Each is listed in {skipped_path(summary.output)}.")
    if summary.without_gaze == summary.kept:
        hint = " Labels are read from a .csv or .tsv table, such as gaze.csv." * (
            kind.lower() == "folder"
        )
        lines.append(f"No frame has a gaze label, so it can be a target but not a source.{hint}")
    elif summary.without_gaze:
        lines.append(f"{summary.without_gaze:,} of the kept frames have no gaze label.")
    if summary.xgaze_layout:
        parts = ", ".join(f"{count:,} in {part}" for part, count in summary.xgaze_layout.items())
        lines.append(f"{xgaze_layout} has the faces in ETH-XGaze's layout: {parts}.")
        if left_out := summary.kept - sum(summary.xgaze_layout.values()):
            lines.append(f"{left_out:,} with no gaze label or no place in the split are left out.")
    if summary.was_finished:
        lines.append("It was finished already. To make it again, delete it first.")
    report(summary, lines, as_json)
    warn_if_mirrored(summary.output)


def inspect(
    file: Annotated[Path, typer.Argument(help="A strip file.")],
    html: Annotated[Path | None, typer.Option(help="Also write a page with pictures.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Say what a strip file holds, and check its labels. A failed check is a non-zero exit."""
    from gazeprep.inspection.report import inspect

    found = inspect(file, html, overwrite)
    counts = [f"{name} ({count:,})" for name, count in found.subjects.items()]
    lines = [
        f"{file}: {found.strips:,} strips of {len(counts):,} subject(s), {found.without_gaze:,} "
        "without gaze",
        "  " + ", ".join(counts if len(counts) <= 20 else [*counts[:10], "...", *counts[-3:]]),
        f"Frames: {found.headline}",
        *(f"  flagged {count:,}: {flag}" for flag, count in found.flagged.items()),
        *(f"  skipped {count:,}: {reason}" for reason, count in found.skipped.items()),
        "Provenance" if found.provenance else "Provenance: none is recorded",
        *(f"  {name}: {value}" for name, value in found.provenance.items()),
        f"{'Degrees':12}{'least':>8}{'mean':>8}{'most':>8}{'deviation':>11}",
        *(
            f"  {name:10}{row.least:8.1f}{row.mean:8.1f}{row.most:8.1f}{row.deviation:11.1f}"
            for name, row in found.ranges.items()
        ),
        "Checks",
        *(f"  {check.verdict:10}{check.name}: {check.detail}" for check in found.checks),
        *([f"Page: {html}"] if html else []),
    ]
    report(found, lines, as_json)
    if found.failures:
        raise GazeError(f"{file} failed these checks: {', '.join(found.failures)}.")


def split(
    file: Annotated[Path, typer.Argument(help="The target strip file.")] = TARGET,
    seen: Annotated[int | None, typer.Option(help="The first N subjects are seen.")] = None,
    subjects: Annotated[str | None, typer.Option(help="The seen subjects: p00,p03,...")] = None,
    folds: Annotated[int | None, typer.Option(help="K folds, of which --fold is unseen.")] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="A fold for each subject.")
    ] = False,
    fold: Annotated[int, typer.Option(help="The unseen fold, from 0.")] = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Choose which subjects of a target file training may see."""
    from gazeprep.inspection.checks import open_checked
    from gazeprep.store.splits import split, split_path

    open_checked(file, labels=False)
    result = split(
        file,
        seen=seen,
        subjects=names(subjects),
        folds=folds,
        leave_one_out=leave_one_out,
        fold=fold,
        overwrite=overwrite,
    )
    lines = [
        f"{split_path(file)}",
        f"  seen ({len(result.seen)}): {' '.join(result.seen)}",
        f"  unseen ({len(result.unseen)}): {' '.join(result.unseen)}",
    ]
    report(result, lines, as_json)


def synth(
    out: Annotated[Path, output("The folder that gets a subfolder for each layout.")],
    layout: Annotated[
        list[str] | None,
        typer.Option(help="A dataset kind. Repeatable.", show_default="gazecapture and mpiigaze"),
    ] = None,
    people: Annotated[int | None, typer.Option(help="People in each dataset.")] = None,
    frames: Annotated[int | None, typer.Option(help="Frames of each person.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other people.")] = 0,
    eye_offset: Annotated[
        float, typer.Option(help="Degrees by which each person's eyes mislead, as a deviation.")
    ] = 0,
    workers: Workers = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Render faces with exact labels, in the datasets' own raw layouts."""
    from gazeprep.runtime.workers import prepare_process
    from gazeprep.synth.datasets import synthesize

    prepare_process()
    roots = {
        kind: synthesize(
            kind,
            out,
            people=people,
            frames=frames,
            seed=seed,
            eye_offset=math.radians(eye_offset),
            workers=workers,
            overwrite=overwrite,
        )
        for kind in layout or ["gazecapture", "mpiigaze"]
    }
    report(roots, [f"Next: gaze preprocess {kind} {root}" for kind, root in roots.items()], as_json)
