"""The whole of `gaze demo`: rendered frames through the real pipeline, to a picture and a score."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, claimed
from gazeprep.geometry.camera import STRIP
from gazeprep.media.items import save_photo
from gazeprep.media.pictures import Picture
from gazeprep.pipeline.job import preprocess
from gazeprep.pipeline.partial import is_built
from gazeprep.store.dataset import equalize
from gazeprep.store.splits import source_split, split
from gazeprep.store.strip_file import StripFile
from gazeprep.synth.datasets import KINDS, TRUTH_FILE, staging_folder, synthesize

from ..config import Changes, merged, read_changes
from ..evaluation.measures import mean_errors
from ..inference.model import Model, load
from ..inference.photos.editing import redirect_image
from ..inference.photos.reading import read_faces
from ..locations import SOURCE, TARGET
from ..training.methods.registry import DEFAULT_METHOD
from ..training.run import Options, Outcome
from ..training.run_folder import RunFolder
from ..training.train import train, train_estimator
from .sweeps import labelled, lines

SEEN = 11
_JUDGE_STEPS = 500
"""Rendered faces are quick to learn."""
_MARKER = ".demo"
_DEGREES = np.linspace(25, -25, 5)
_LOOKS = {
    "--look-at-camera": (0, 0),
    "--gaze 0,18": (0, 18),
    "--gaze 0,-18": (0, -18),
    "--gaze 12,0": (12, 0),
}
_ROWS = ["strip", "gaze yaw", "gaze pitch", "head yaw", "head pitch"]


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
        raw = root / "raw" / KINDS[kind].folder
        with claimed(raw):
            is_rendered = (raw / TRUTH_FILE).exists() and not staging_folder(raw).exists()
        if not is_rendered:
            synthesize(kind, root / "raw", frames=frames)
    for kind, strips in (("gazecapture", source), ("mpiigaze", target)):
        announce(f"gaze preprocess {kind} raw/{KINDS[kind].folder}")
        if not is_built(strips):  # Whichever release made it: the runs were trained on that.
            preprocess(kind, root / "raw" / KINDS[kind].folder, strips, overwrite=True)
    announce(f"gaze split --seen {SEEN}")
    unseen = split(target, seen=SEEN).unseen
    announce(f"gaze train --preset tiny -o runs/{DEFAULT_METHOD}")
    output = root / "runs" / DEFAULT_METHOD
    run = train(source, target, output, preset="tiny", config=config, options=options)
    # An earlier judge would score the run as it goes, which takes time.
    judged = _judge(source, root / "runs/judge", config, options, announce)

    hardware = (options.precision, options.device) if options else ()
    model, judge = load(run.folder, *hardware), load(judged.folder, *hardware)
    source_file, target_file = StripFile(source), StripFile(target)
    errors = mean_errors(model, judge, source_file, target_file, unseen).tolist()
    picture = root / "demo.png"
    photo = root / "raw" / KINDS["gazecapture"].folder / _level_frame(source_file)
    faces = _whole_faces(model, Picture(photo.read_bytes()).pixels()[0])
    save_photo(picture, np.vstack([faces, _sweeps(model, target_file.read(unseen[0], 0)[0])]))
    return DemoResult(picture, run.folder, judged.folder, unseen, *(Errors(*row) for row in errors))


def _judge(
    source: Path,
    folder: Path,
    config: Changes,
    options: Options | None,
    announce: Callable[[str], None],
) -> Outcome:
    """One that was begun before keeps its length."""
    begun = RunFolder(folder).stored_config()
    steps = begun["execution"]["steps"] if begun else _JUDGE_STEPS
    announce(f"gaze train-estimator --judge --preset tiny --steps {steps} -o runs/judge")
    config = merged({"judge": {"schedule": {"steps": steps}}}, read_changes(config))
    return train_estimator(
        source, folder, judge=True, preset="tiny", config=config, options=options
    )


def _level_frame(file: StripFile) -> str:
    """The test subjects' frame with the least pitch, in which the lids hide least of the irises."""
    subjects = source_split(file).test
    pitches = np.abs(file.labels(subjects)[:, ::2]).sum(1)
    return file.column("file_name", subjects)[pitches.argmin()].decode()


def _whole_faces(model: Model, photo: np.ndarray) -> np.ndarray:
    """A photo, and what `gaze redirect` makes of it, cut to the face."""
    eyes = read_faces(model, photo)[0].face.landmarks[36:48]
    side = round(2 * np.ptp(eyes[:, 0]))
    looks = [redirect_image(model, photo, np.radians(to), force=True) for to in _LOOKS.values()]
    cut = (
        cv2.getRectSubPix(image, (side, side), eyes.mean(0) + np.array([0, side / 8]))
        for image in (photo, *looks)
    )
    faces = [cv2.resize(face, (STRIP.width,) * 2, interpolation=cv2.INTER_CUBIC) for face in cut]
    return labelled(np.array([faces]), "", ["photo"], ["input", *_LOOKS])


def _sweeps(model: Model, strip: np.ndarray) -> np.ndarray:
    """The strip that went in, and four sweeps as the network draws them."""
    first = np.full((1, len(_DEGREES), *strip.shape), 255, np.uint8)
    first[0, len(_DEGREES) // 2] = equalize(strip)
    columns = [f"{degrees:+g}°" for degrees in _DEGREES]
    return labelled(np.vstack([first, lines(model, strip, _DEGREES)]), "", _ROWS, columns)
