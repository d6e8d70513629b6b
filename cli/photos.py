"""Commands that use a model on photos, videos and strip files."""

import math
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from gazeprep.errors import GazeError

from .options import Device, Json, OneModel, Overwrite, Precision, Subjects, names, output, report

Input = Annotated[
    Path,
    typer.Argument(metavar="INPUT", help="A photo, a video, a folder of them, or a strip file."),
]
Face = Annotated[
    int | None, typer.Option(min=0, help="Only this one, from 0 at the left.", show_default="all")
]
Calibration = Annotated[
    Path | None, typer.Option(help="OpenCV's file for the camera.", show_default="EXIF, or a guess")
]
ScreenFile = Annotated[
    Path | None,
    typer.Option(help="A screen.toml, for the point of gaze.", show_default="a strip file's own"),
]


def _angles(help_text: str) -> object:
    return typer.Option(metavar="PITCH,YAW", help=f"{help_text} Degrees: up and image left are +.")


def _radians(option: str, text: str | None) -> list[float] | None:
    if text is None:
        return None
    parts = re.split(r"[\s,;]+", text.replace("\N{MINUS SIGN}", "-").strip("()[] "))
    try:
        pitch, yaw = (float(part.removesuffix("°")) for part in parts)
    except ValueError:
        raise GazeError(f"{option} {text} is not PITCH,YAW in degrees, such as 5,-10.5.") from None
    if not (abs(pitch) <= 90 and abs(yaw) <= 90):
        raise GazeError(f"{option} {text} is not within 90 degrees.")
    return [math.radians(pitch), math.radians(yaw)]


def redirect(
    model: OneModel,
    source: Input,
    out: Annotated[Path, output("The copy, of the same kind as the input.")],
    gaze: Annotated[str | None, _angles("Look there.")] = None,
    by: Annotated[str | None, _angles("Turn the eyes by so much.")] = None,
    look_at_camera: Annotated[
        bool, typer.Option("--look-at-camera", help="The same as --gaze 0,0.")
    ] = False,
    head: Annotated[str | None, _angles("Turn the head, which gives only strips.")] = None,
    face: Face = None,
    subjects: Subjects = None,
    calibration: Calibration = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Also doubtful faces, and angles beyond the model's range."),
    ] = False,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Change where the eyes look, and get the whole photo or video back."""
    if look_at_camera and gaze:
        raise GazeError("Give only one of --gaze, --by and --look-at-camera.")
    asked = {"--gaze": "0,0" if look_at_camera else gaze, "--by": by, "--head": head}
    angles = [_radians(option, text) for option, text in asked.items()]
    import cudaghr
    from cudaghr.inference.photos.redirect import ONLY_STRIPS

    done = cudaghr.redirect(
        cudaghr.load(model, precision, device),
        source,
        out,
        *angles,
        face=face,
        subjects=names(subjects),
        calibration=calibration,
        force=force,
        overwrite=overwrite,
    )
    lines = [f"{out}: redirected {done.faces:,} face(s) in {done.files:,} file(s)."]
    lines += [f"  left alone {count:,}: {reason}" for reason, count in done.left_alone.items()]
    lines += [f"  skipped {name}: {reason}" for name, reason in done.skipped.items()]
    for name, parts in done.left_out.items():
        lines += [f"  left out of {name}, {part}: {reason}" for part, reason in parts.items()]
    report(done, lines + [ONLY_STRIPS] * done.only_strips, as_json)


def estimate(
    model: OneModel,
    source: Input,
    out: Annotated[Path | None, output("A .csv or .json file.", "CSV on stdout")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Also write a copy with arrows.")] = None,
    face: Face = None,
    subjects: Subjects = None,
    calibration: Calibration = None,
    screen: ScreenFile = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Gaze and head angles in degrees, and the point of gaze on a screen."""
    import cudaghr
    from cudaghr.inference.photos.estimate import estimating
    from cudaghr.inference.photos.table import save_table, write_table
    from gazeprep.files import refuse_input
    from gazeprep.media.items import is_media

    if out and calibration:
        refuse_input(out, calibration)
    if screen and not calibration and is_media(source):
        caution = (
            "Without --calibration, the point of gaze rests on EXIF or a guessed focal length."
        )
        print(f"Caution: {caution}", file=sys.stderr)
    options = overlay, face, names(subjects), calibration, overwrite
    loaded = cudaghr.load(model, precision, device)
    with estimating(loaded, source, *options, progress=True, screen=screen) as (
        estimates,
        carries_on,
    ):
        if out is None:
            write_table(estimates, sys.stdout, as_json)
            return
        rows = save_table(estimates, out, overwrite, carries_on)
    report({"output": out, "rows": rows}, [f"{out}: {rows:,} row(s)."], as_json)


def studio(
    model: OneModel = "starter",
    file: Annotated[
        Path | None,
        typer.Argument(help="A strip file to pick from.", show_default="data/MPIIGaze.h5, if any"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 7860,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """A page with live controls for gaze and head, on this machine only."""
    import cudaghr

    cudaghr.studio(
        cudaghr.load(model, precision, device),
        file,
        port=port,
        announce=lambda address: print(f"Open {address} in a browser. Ctrl-C stops.", flush=True),
    )
