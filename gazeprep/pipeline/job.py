"""The whole of `gaze preprocess`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path

from .. import weights
from ..errors import GazeError
from ..faces.landmarkers.registry import LANDMARKERS
from ..files import AnyPath, refuse_existing, refuse_input, require_space
from ..geometry.camera import VirtualCamera
from ..geometry.face_shape import FaceModel
from ..media.entries import Entry, natural_order
from ..progress import progress_bar
from ..readers.frames import Recording
from ..readers.registry import OUTPUT_NAMES, POSES_ONLY, Reader, reader_for
from ..runtime.cluster import cluster_workers
from ..runtime.gpus import gpu_count
from ..runtime.workers import Workers, core_count, local_workers
from ..store.strip_format import VERSION_ATTRIBUTE, open_hdf5, root_attributes
from .identity import RULES, RULES_KEY, difference, digest, subject_digests
from .partial import PartialFile, building_place, partial_folder
from .shapes import fit_subjects
from .strips import DETECT_EVERY, Options
from .summary import Summary, tally
from .supplementary import Supplementary
from .tasks import Task, divide, part_dtype, run_task

MAX_FAN_WORKERS = 4
"""Each holds both networks, and torch already spreads them over the cores."""


def preprocess(
    kind: str | Reader,
    raw: AnyPath,
    output: AnyPath | None = None,
    *,
    landmarker: str | None = None,
    crop: str | VirtualCamera = "strip",
    keep_all: bool = False,
    cameras: Sequence[str] | None = None,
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
    `cameras` chooses among EVE's.
    """
    dataset = kind if isinstance(kind, str) else "custom"
    if cameras is not None and dataset != "eve":
        raise GazeError("--cameras is only for eve.")
    reader = reader_for(kind, cameras) if isinstance(kind, str) else kind
    source = Entry.at(raw)
    if output is None:
        output = Path("data", f"{OUTPUT_NAMES.get(dataset) or source.entered().name}.h5")
    output = Path(output)
    _refuse_inputs(output, Path(raw), *filter(None, [supplementary, face_model]))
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
    for subject in {recording.subject for recording in recordings}:
        if subject in ("", ".") or "/" in subject or not subject.isprintable():
            raise GazeError(f"{subject!r} cannot be a subject's name in HDF5. Rename it.")
    # The settings that decide the result, by the names that a user knows them under.
    job = {
        RULES_KEY: RULES,
        "the dataset kind": dataset,
        "--landmarker": options.landmarker,
        "--crop": json.dumps(asdict(options.crop)),
        "--keep-all": str(options.keep_all),
        "--supplementary": side_file.path.name if side_file else "",
        "--face-model": str(bool(shapes)),
        "--cameras": ",".join(sorted({name.lower() for name in cameras or ()})),
    }
    # Only the path tells apart the data of a reader that gives no stamps.
    subjects = subject_digests(recordings, str(source) if dataset == "custom" else "")
    whole_job = job | {"the raw data": digest(subjects)}
    own_source = dataset if options.landmarker == "dataset" else options.landmarker
    attributes = root_attributes(
        options.crop,
        dataset=dataset,
        landmarker="supplementary" if side_file else options.landmarker,
        pose_source=side_file.pose_source if side_file else own_source,
        face_shape="fitted to each subject" if shapes else "mean",
        recentred=options.recentred,
        job=json.dumps(whole_job),
    )

    with building_place(output):
        if _is_finished(output, whole_job, overwrite):
            return Summary.of(output, was_finished=True)
        refuse_existing(output, overwrite)
        if options.landmarker != "dataset":  # Once, before the workers all try at the same time.
            weights.find(options.landmarker, options.models)
        building = PartialFile(output, job, subjects, overwrite)
        remaining = [r for r in recordings if r.subject not in building.progress.subjects]
        require_space(output, sum(r.count for r in remaining) * part_dtype(options.crop).itemsize)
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
        building.list_skipped()
        building.finish(attributes | {"intrinsics": ", ".join(building.progress.intrinsics)})
    return Summary.of(output)


def _refuse_inputs(output: Path, raw: Path, *others: AnyPath) -> None:
    """A strip file may lie inside the raw folder, but it never replaces a file of the dataset."""
    refuse_input(output, *others)
    if raw.resolve().is_relative_to(partial_folder(output).resolve()):
        raise GazeError(f"-o {output} would be built in the input's folder. Choose another name.")
    if output.is_file() and VERSION_ATTRIBUTE not in _attributes(output):
        refuse_input(output, raw)
        refuse_existing(output, overwrite=True, suffix=(".h5", ".hdf5"))  # A link may lead to it.


def _attributes(path: Path) -> dict:
    with suppress(GazeError), open_hdf5(path) as file:
        return dict(file.attrs)
    return {}


def _is_finished(output: Path, job: dict[str, str], overwrite: bool) -> bool:
    stored = json.loads(_attributes(output).get("job", "{}"))
    if stored and stored != job and not overwrite:
        raise GazeError(
            f"{output} already exists, and {difference(stored, job)}. "
            "Choose another with -o, or pass --overwrite to make it again."
        )
    return stored == job


def _worker_count(asked: int | None, recordings: Sequence[Recording], options: Options) -> int:
    if asked is not None:
        return asked
    worthwhile = 1 + sum(recording.count for recording in recordings) // (4 * DETECT_EVERY)
    if options.landmarker == "fan":
        return min(core_count(), worthwhile, gpu_count() or MAX_FAN_WORKERS)
    return min(core_count(), worthwhile)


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
