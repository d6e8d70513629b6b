"""The whole of `gaze preprocess`."""

import errno
import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path

from .. import landmarks
from ..camera import VirtualCamera
from ..cluster import cluster_workers
from ..entries import Entry, natural_order
from ..errors import GazeError
from ..face_shape import FaceModel
from ..files import AnyPath, exclusive, refuse_existing, require_space
from ..frames import Recording
from ..landmarks.mesh_weights import model_folder
from ..progress import progress_bar
from ..readers import OUTPUT_NAMES, POSES_ONLY, Reader, reader_for
from ..strip_format import open_hdf5, root_attributes
from ..workers import Workers, core_count, local_workers
from .partial import PartialFile, differences, partial_folder
from .shapes import fit_subjects
from .strips import DETECT_EVERY, Options
from .summary import Summary, tally
from .supplementary import Supplementary
from .tasks import Task, divide, part_dtype, run_task

LANDMARKERS = ("mesh", "fan", "dataset")
MAX_FAN_WORKERS = 4
"""Each holds both networks, and torch already spreads them over the cores or the GPU."""


def preprocess(
    kind: str | Reader,
    raw: AnyPath,
    output: AnyPath | None = None,
    *,
    landmarker: str | None = None,
    crop: str | VirtualCamera = "strip",
    keep_all: bool = False,
    supplementary: AnyPath | None = None,
    face_model: AnyPath | None = None,
    models: AnyPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Summary:
    """Turn a raw dataset into a strip file. The same call carries on after an interruption.

    `kind` names a dataset, or is a reader of your own. `landmarker` is `mesh` unless given.
    """
    reader, dataset = (reader_for(kind), kind) if isinstance(kind, str) else (kind, "custom")
    source = Entry.at(raw)
    if output is None:
        output = Path("data", f"{OUTPUT_NAMES.get(dataset) or source.entered().name}.h5")
    output = Path(output)
    if supplementary and (landmarker or face_model):
        raise GazeError(
            "--supplementary brings its poses. Leave out --landmarker and --face-model."
        )
    if face_model and landmarker == "dataset" and dataset in POSES_ONLY:
        raise GazeError(f"--face-model needs landmarks, and {dataset} ships only poses.")
    shapes = FaceModel.load(Path(face_model)) if face_model else None
    side_file = Supplementary(Path(supplementary), dataset) if supplementary else None
    options = Options(
        landmarker="dataset" if side_file else landmarker or "mesh",
        crop=VirtualCamera.named(crop) if isinstance(crop, str) else crop,
        keep_all=keep_all or bool(side_file),
        recentred=bool(side_file and side_file.recentred),
        models=Path(models).absolute() if models else None,
    )
    if options.landmarker not in LANDMARKERS:
        raise GazeError(f"--landmarker {landmarker} is not one of {', '.join(LANDMARKERS)}.")
    recordings = list(reader(source))
    if side_file:
        recordings = side_file.apply(recordings)
    recordings.sort(key=lambda recording: natural_order(recording.subject))
    job = _describe_job(source, dataset, recordings, options, side_file)
    job["--face-model"] = str(bool(shapes))
    own_source = dataset if options.landmarker == "dataset" else options.landmarker
    attributes = root_attributes(
        options.crop,
        dataset=dataset,
        landmarker="supplementary" if side_file else options.landmarker,
        pose_source=side_file.pose_source if side_file else own_source,
        face_shape="fitted to each subject" if shapes else "mean",
        recentred=options.recentred,
        job=json.dumps(job),
    )

    output.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(output.with_name(f".{output.name}.lock"), output):
        if not overwrite and _is_finished(output, job):
            return Summary.of(output, was_finished=True)
        refuse_existing(output, overwrite)
        _fetch_weights(options)
        try:
            building = PartialFile(output, job, overwrite)
            remaining = _after(building.progress.subjects, recordings)
            require_space(
                output, sum(r.count for r in remaining) * part_dtype(options.crop).itemsize
            )
            with (
                cluster_workers(scheduler, workers)
                if scheduler
                else local_workers(_worker_count(workers, remaining, options))
            ) as pool:
                fitted = fit_subjects(remaining, shapes, options, pool, progress) if shapes else {}
                tasks = divide(remaining, pool.count, fitted)
                total = sum(recording.count for recording in recordings)
                _fill(building, source, tasks, options, pool, total, progress)
            _require_strips(building, source)
            building.finish(attributes)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise GazeError(
                f"There is no room left for {output}. Make some, then run the same line again."
            ) from None
    return Summary.of(output)


def _describe_job(
    source: Entry,
    dataset: str,
    recordings: Sequence[Recording],
    options: Options,
    side_file: Supplementary | None,
) -> dict[str, str]:
    """Everything that decides the result, by the name that a user knows it under."""
    for subject in {recording.subject for recording in recordings}:
        if subject in ("", ".") or "/" in subject or not subject.isprintable():
            raise GazeError(f"{subject!r} cannot be a subject's name in HDF5. Rename it.")
    contents = [str(source), *((r.subject, r.count, r.stamp) for r in recordings)]
    return {
        "the dataset kind": dataset,
        "the raw data": hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16],
        "--landmarker": options.landmarker,
        "--crop": json.dumps(asdict(options.crop)),
        "--keep-all": str(options.keep_all),
        "--supplementary": side_file.path.name if side_file else "",
    }


def _is_finished(output: Path, job: dict[str, str]) -> bool:
    stored = {}
    with suppress(GazeError), open_hdf5(output) as file:
        stored = json.loads(file.attrs.get("job", "{}"))
    if stored and stored != job:
        raise GazeError(
            f"{output} already exists, and differs in {differences(stored, job)}. "
            "Choose another with -o, or pass --overwrite."
        )
    if stored and not (partial_folder(output) / "strips").exists():  # Killed while tidying up.
        shutil.rmtree(partial_folder(output), ignore_errors=True)
    return bool(stored)


def _fetch_weights(options: Options) -> None:
    """Once, before the workers all try at the same time."""
    if options.landmarker == "mesh":
        model_folder(options.models)
    elif options.landmarker == "fan":
        landmarks.load("fan", options.models)


def _after(subjects_done: int, recordings: Sequence[Recording]) -> list[Recording]:
    done = set(list(dict.fromkeys(r.subject for r in recordings))[:subjects_done])
    return [recording for recording in recordings if recording.subject not in done]


def _worker_count(asked: int | None, recordings: Sequence[Recording], options: Options) -> int:
    if asked is not None:
        return asked
    worthwhile = 1 + sum(recording.count for recording in recordings) // (4 * DETECT_EVERY)
    return min(core_count(), worthwhile, MAX_FAN_WORKERS if options.landmarker == "fan" else 2**16)


def _fill(
    building: PartialFile,
    source: Entry,
    tasks: Sequence[Task],
    options: Options,
    workers: Workers,
    total: int,
    progress: bool,
) -> None:
    work = partial(
        run_task, options=options, raw=Path(source.path), folder=building.parts.absolute()
    )
    results = workers.map(work, tasks)
    done = total - sum(task.size for task in tasks)
    with progress_bar(building.output.name, total, "frame", progress, done) as bar:
        for subject, group in groupby(tasks, lambda task: task.recording.subject):
            parts = []
            for task in group:
                parts.append(next(results))
                bar.update(task.size)
            building.add_subject(subject, parts, options.crop)


def _require_strips(building: PartialFile, source: Entry) -> None:
    if not building.progress.kept:
        counts, examples = tally(building.skipped)
        building.discard()
        reasons = "; ".join(f"{n} {reason} ({examples[reason]})" for reason, n in counts.items())
        raise GazeError(f"No frame of {source} could be kept: {reasons or 'it has none'}.")
