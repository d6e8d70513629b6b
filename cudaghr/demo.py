"""The whole of `gaze demo`: rendered frames through the real pipeline, to a picture and a score."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from gazeprep.dataset import equalize
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic
from gazeprep.pipeline.job import preprocess
from gazeprep.splits import source_split, split
from gazeprep.strip_file import StripFile
from gazeprep.synth.datasets import KINDS, TRUTH_FILE, synthesize

from .estimator_runs import SOURCE, train_estimator
from .model import Model, load
from .presets import Changes
from .runs import TARGET, train
from .scoring import SWEEP_DEGREES, Errors, errors, redirection_errors, sweeps
from .training.job import Options
from .training.strips import LabelledStrips

SEEN = 11
_MARKER = ".demo"
_TARGETS_PER_STRIP = 4
_MARGIN = 90
_ROWS = ("gaze yaw", "gaze pitch", "head yaw", "head pitch")


@dataclass(frozen=True)
class DemoResult:
    picture: Path
    model: Path
    judge: Path
    unseen: list[str]
    redirected: Errors
    doing_nothing: Errors
    judge_on_real_strips: Errors


def demo(
    folder: AnyPath = "demo",
    *,
    frames: int | None = None,
    config: Changes = None,
    options: Options | None = None,
    announce: Callable[[str], None] = lambda line: None,
) -> DemoResult:
    """`announce` gets the command line of each stage. Stages that finished before are kept."""
    root = Path(folder)
    if any(root.glob("*")) and not (root / _MARKER).exists():
        raise GazeError(f"{root} holds files that are not a demo's. Choose another with -o.")
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARKER).touch()
    source, target = root / SOURCE, root / TARGET
    announce("gaze synth -o raw")
    for kind in ("gazecapture", "mpiigaze"):
        if not (root / "raw" / KINDS[kind].folder / TRUTH_FILE).exists():
            synthesize(kind, root / "raw", frames=frames)
    for kind, strips in (("gazecapture", source), ("mpiigaze", target)):
        announce(f"gaze preprocess {kind} raw/{KINDS[kind].folder}")
        preprocess(kind, root / "raw" / KINDS[kind].folder, strips)
    announce(f"gaze split --seen {SEEN}")
    unseen = split(target, seen=SEEN).unseen
    announce("gaze train --preset tiny -o runs/cudaghr")
    run = train(
        source, target, root / "runs/cudaghr", preset="tiny", config=config, options=options
    )
    announce("gaze train-estimator --judge --preset tiny -o runs/judge")
    judged = train_estimator(
        source, root / "runs/judge", judge=True, preset="tiny", config=config, options=options
    )

    device = options.device if options else None
    model, judge = load(run.folder, device=device), load(judged.folder, device=device)
    source_file, target_file = StripFile(source), StripFile(target)
    pixels = np.repeat(target_file.pixels(unseen), _TARGETS_PER_STRIP, 0)
    truth = np.repeat(target_file.labels(unseen), _TARGETS_PER_STRIP, 0)
    known = LabelledStrips(source_file, source_split(source_file).train).labels
    wanted = np.random.default_rng(0).choice(known, len(pixels))
    untouched = judge.estimate(pixels)
    picture = root / "sweeps.png"
    with atomic(picture) as temporary:
        _picture(model, [target_file.read(name, 0)[0] for name in unseen[:2]]).save(temporary)
    return DemoResult(
        picture,
        run.folder,
        judged.folder,
        unseen,
        redirected=redirection_errors(model, judge, pixels, wanted),
        doing_nothing=errors(*untouched, wanted),
        judge_on_real_strips=errors(*untouched, truth),
    )


def _picture(model: Model, strips: list[np.ndarray]) -> Image.Image:
    """For each person: the strip that went in, the angles, and four sweeps."""
    grids = [Image.fromarray(sweeps(model, strip)) for strip in strips]
    row, column = grids[0].height // len(_ROWS), grids[0].width // len(SWEEP_DEGREES)
    block = grids[0].height + row + 24
    page = Image.new("RGB", (_MARGIN + grids[0].width, block * len(grids)), "white")
    pen = ImageDraw.Draw(page)
    for place, (strip, grid) in enumerate(zip(strips, grids, strict=True)):
        top = place * block + 4
        page.paste(Image.fromarray(equalize(strip)), (_MARGIN, top))
        pen.text((6, top + row / 2), "input", "black", anchor="lm", font_size=14)
        top += row + 18
        page.paste(grid, (_MARGIN, top))
        for index, degrees in enumerate(SWEEP_DEGREES):
            middle = _MARGIN + (index + 0.5) * column
            pen.text((middle, top - 2), f"{0 - degrees:+g}°", "black", anchor="mb", font_size=14)
        for index, name in enumerate(_ROWS):
            pen.text((6, top + (index + 0.5) * row), name, "black", anchor="lm", font_size=14)
    return page
