"""The whole of `gaze demo`: rendered frames through the real pipeline, to a picture and a score."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gazeprep.dataset import equalize
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic
from gazeprep.pipeline.job import preprocess
from gazeprep.splits import split
from gazeprep.strip_file import StripFile
from gazeprep.synth.datasets import KINDS, TRUTH_FILE, synthesize

from .estimator_runs import train_estimator
from .evaluation.measures import mean_errors
from .experiments.sweeps import labelled, lines
from .locations import SOURCE, TARGET
from .model import Model, load
from .presets import Changes
from .runs import train
from .training.job import Options

SEEN = 11
_MARKER = ".demo"
_DEGREES = np.linspace(25, -25, 5)
_ROWS = ["input", "gaze yaw", "gaze pitch", "head yaw", "head pitch"]


@dataclass(frozen=True)
class Errors:
    """Mean angles in degrees."""

    gaze: float
    head: float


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
    announce("gaze train-estimator --judge --preset tiny -o runs/judge")
    judged = train_estimator(
        source, root / "runs/judge", judge=True, preset="tiny", config=config, options=options
    )
    announce("gaze train --preset tiny -o runs/cudaghr")
    run = train(
        source, target, root / "runs/cudaghr", preset="tiny", config=config, options=options
    )

    device = options.device if options else None
    model, judge = load(run.folder, device=device), load(judged.folder, device=device)
    source_file, target_file = StripFile(source), StripFile(target)
    errors = mean_errors(model, judge, source_file, target_file, unseen).tolist()
    picture = root / "sweeps.png"
    with atomic(picture) as temporary:
        _picture(model, [target_file.read(name, 0)[0] for name in unseen[:2]]).save(temporary)
    return DemoResult(picture, run.folder, judged.folder, unseen, *(Errors(*row) for row in errors))


def _picture(model: Model, strips: list[np.ndarray]) -> Image.Image:
    """For each person: the strip that went in, and four sweeps."""
    blocks, columns = [], [f"{degrees:+g}°" for degrees in _DEGREES]
    for strip in strips:
        first = np.full((1, len(_DEGREES), *strip.shape), 255, np.uint8)
        first[0, len(_DEGREES) // 2] = equalize(strip)
        blocks.append(
            labelled(np.vstack([first, lines(model, strip, _DEGREES)]), "", _ROWS, columns)
        )
    return Image.fromarray(np.vstack(blocks))
