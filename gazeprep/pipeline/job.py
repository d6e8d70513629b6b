"""The whole of `gaze preprocess`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from .. import weights
from ..errors import GazeError
from ..faces.landmarkers.registry import LANDMARKERS
from ..files import AnyPath, refuse_existing, refuse_input, require_space
from ..geometry.camera import XGAZE_CROPS, VirtualCamera, crops_named
from ..geometry.face_shape import FaceModel
from ..media.entries import Entry, natural_order
from ..progress import progress_bar
from ..readers.frames import Recording
from ..readers.registry import OUTPUT_NAMES, POSES_ONLY, Reader, reader_for
from ..runtime.cluster import cluster_workers
from ..runtime.gpus import gpu_count
from ..runtime.workers import Workers, core_count, local_workers
from ..store.strip_format import VERSION_ATTRIBUTE, open_hdf5, root_attributes
from . import xgaze_layout as xgaze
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
    crop: str | VirtualCamera | None = None,
    xgaze_layout: AnyPath | None = None,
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
    `crop` is `strip` unless given. `eyes` writes a file for each eye, and both are in the summary's
    `outputs`. `xgaze_layout` is a folder that also gets the faces in ETH-XGaze's own layout, and
    makes `xgaze` the default crop. `cameras` chooses among EVE's.
    """
    dataset = kind if isinstance(kind, str) else "custom"
    if cameras is not None and dataset != "eve":
        raise GazeError("--cameras is only for eve.")
    crop = crop or ("xgaze" if xgaze_layout else "strip")
    crops = crops_named(crop) if isinstance(crop, str) else {"": crop}
    first, *further = crops.values()
    as_makers = landmarker == "dataset" and not face_model and first in XGAZE_CROPS.values()
    reader = reader_for(kind, cameras, as_makers) if isinstance(kind, str) else kind
    source = Entry.at(raw)
    if output is None:
        output = Path("data", f"{OUTPUT_NAMES.get(dataset) or source.entered().name}.h5")
    output = Path(output)
    outputs = {
        output.with_stem(f"{output.stem}-{name}") if further else output: own
        for name, own in crops.items()
    }
    for path in outputs:
        _refuse_inputs(path, Path(raw), *filter(None, [supplementary, face_model]))
    if xgaze_layout:
        xgaze.require_possible(Path(xgaze_layout), first, Path(raw), output)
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
        crop=first,
        further_crops=tuple(further),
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
        "--keep-all": str(options.keep_all),
        "--supplementary": side_file.path.name if side_file else "",
        "--face-model": str(bool(shapes)),
        "--cameras": ",".join(sorted({name.lower() for name in cameras or ()})),
    }
    # Only the path tells apart the data of a reader that gives no stamps.
    subjects = subject_digests(recordings, str(source) if dataset == "custom" else "")
    pose_source = options.landmarker
    if pose_source == "dataset":
        pose_source = ", ".join(sorted({r.pose_source for r in recordings} - {""})) or dataset
    provenance: dict[str, str | bool] = {
        "dataset": dataset,
        "landmarker": "supplementary" if side_file else options.landmarker,
        "pose_source": side_file.pose_source if side_file else pose_source,
        "face_shape": "fitted to each subject" if shapes else "mean",
        "recentred": options.recentred,
    }
    jobs = {path: job | {"--crop": json.dumps(asdict(own))} for path, own in outputs.items()}
    whole_jobs = {path: own | {"the raw data": digest(subjects)} for path, own in jobs.items()}

    with ExitStack() as held:
        for path in outputs:
            held.enter_context(building_place(path))
        unfinished = [p for p in outputs if not _is_finished(p, whole_jobs[p], overwrite)]
        for path in unfinished:
            refuse_existing(path, overwrite)
        if unfinished:
            if options.landmarker != "dataset":  # Once, before the workers all try at once.
                weights.find(options.landmarker, options.models)
            files = {p: PartialFile(p, jobs[p], subjects, overwrite) for p in unfinished}
            done = set.intersection(*(set(file.progress.subjects) for file in files.values()))
            remaining = [r for r in recordings if r.subject not in done]
            row_bytes = sum(part_dtype(own).itemsize for own in outputs.values())
            require_space(output, sum(r.count for r in remaining) * row_bytes)
            with (
                cluster_workers(scheduler, workers)
                if scheduler
                else local_workers(_worker_count(workers, remaining, options))
            ) as pool:
                fitted = fit_subjects(remaining, shapes, options, pool, progress) if shapes else {}
                tasks = divide(remaining, pool.count, fitted)
                total = sum(recording.count for recording in recordings)
                _fill(outputs, files, source, tasks, options, pool, total, progress)
            _require_strips(list(files.values()), source)
            for path, file in files.items():
                file.list_skipped()
                stated = {"intrinsics": ", ".join(file.progress.intrinsics)}
                stated["job"] = json.dumps(whole_jobs[path])
                file.finish(root_attributes(outputs[path], **provenance, **stated))
        summary = Summary.of(list(outputs), was_finished=not unfinished)
        if xgaze_layout:
            counts = xgaze.write(output, Path(xgaze_layout), overwrite, progress)
            summary = replace(summary, xgaze_layout=counts)
    return summary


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
    outputs: Mapping[Path, VirtualCamera],
    files: Mapping[Path, PartialFile],
    source: Entry,
    tasks: Sequence[Task],
    options: Options,
    workers: Workers,
    total: int,
    progress: bool,
) -> None:
    """`files` are the unfinished `outputs`. An interruption can leave one a subject ahead."""
    any_file = next(iter(files.values()))
    folders = [files.get(path, any_file).parts.absolute() for path in outputs]
    work = partial(run_task, options=options, raw=Path(source.path), folders=folders)
    results = workers.map(work, tasks)
    done = total - sum(task.size for task in tasks)
    with progress_bar(any_file.output.name, total, "frame", progress, done) as bar:
        for subject, group in groupby(tasks, lambda task: task.recording.subject):
            finished = []
            for task in group:
                finished.append(next(results))
                bar.update(task.size)
            for path, parts in zip(outputs, zip(*finished, strict=True), strict=True):
                if path in files and subject not in files[path].progress.subjects:
                    files[path].add_subject(subject, parts, outputs[path])


def _require_strips(files: Sequence[PartialFile], source: Entry) -> None:
    if not files[0].progress.kept:
        counts, examples = tally(files[0].skipped)
        for file in files:
            file.discard()
        reasons = "; ".join(f"{n} {reason} ({examples[reason]})" for reason, n in counts.items())
        raise GazeError(f"No frame of {source} could be kept: {reasons or 'it has none'}.")
