"""The whole of `gaze generate`: redirected strips with their labels, as a strip file."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, refuse_existing, refuse_input, require_space
from gazeprep.inspection.checks import open_checked
from gazeprep.pipeline.partial import PartialFile, building_place
from gazeprep.progress import progress_bar
from gazeprep.strip_file import StripFile
from gazeprep.strip_format import root_attributes

from ..evaluation.pairs import Density, subject_rng
from ..locations import SOURCE, TARGET
from ..model import Model

_BATCH = 256


def generate(
    model: Model,
    output: AnyPath,
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    *,
    per_subject: int | None = None,
    subjects: Sequence[str] | None = None,
    seed: int = 0,
    mixed_poses: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> StripFile:
    """Redraw the target's people at angles from the density of the source's labels.

    Each subject gets as many strips as it has, unless `per_subject` is given.
    The same call carries on after an interruption.
    """
    output = Path(output)
    source_file, file = open_checked(source), open_checked(target, labels=False)
    refuse_input(output, source, target)
    if seed < 0 or (per_subject is not None and per_subject < 1):
        raise GazeError("--seed must be at least 0, and --per-subject at least 1.")
    model.card.require_redirector("The model")
    model.card.require_fit(source_file, mixed_poses)
    model.card.require_camera_of(file)
    counts = {name: per_subject or file.counts[name] for name in file.select(subjects)}
    density = Density.of(source_file)
    job = {
        "the model": _fingerprint(model),
        "--precision": model.hardware.precision,
        "--source": source_file.fingerprint(),
        "--target": file.fingerprint(False),
        "--seed": str(seed),
        "--per-subject": str(per_subject),
        "--subjects": ",".join(counts),
    }
    with building_place(output):
        refuse_existing(output, overwrite, suffix=".h5")
        building = PartialFile(output, job, dict.fromkeys(counts, ""), overwrite)
        left = {name: n for name, n in counts.items() if name not in building.progress.subjects}
        # A subject's strips wait in a file of their own until they are all drawn.
        needed = sum(left.values()) + max(left.values(), default=0)
        require_space(output, needed * int(np.prod(file.shape)))
        total, waiting = sum(counts.values()), building.parts / "pixels"
        with progress_bar(output.name, total, "strip", progress, total - sum(left.values())) as bar:
            for subject, count in left.items():
                rng = subject_rng(seed, subject)
                labels = density.draw(count, rng)
                rows = np.resize(rng.permutation(_open_eyed(file, subject)), count)
                with waiting.open("wb") as drawn:
                    for start in range(0, count, _BATCH):
                        some = slice(start, start + _BATCH)
                        pixels, asked = file.rows(subject, rows[some]), labels[some, None]
                        drawn.write(model.variants(pixels, asked, file.equalized).tobytes())
                        bar.update(len(pixels))
                with building.adding(subject) as written:
                    group = _subject_group(written, file, subject, count)
                    group["pixels"][:] = np.memmap(waiting, mode="r").reshape(count, *file.shape)
                    group.update(labels=labels, source_row=rows)
        building.finish(_attributes(model, file, drawn=True, seed=seed))
    return StripFile(output)


def _open_eyed(file: StripFile, subject: str) -> np.ndarray:
    """The rows that are not known to show a shut eye. The blink flags of 0.1 do not tell."""
    if not file.has_column("eye_state", subject):
        return np.arange(file.counts[subject])
    if not len(rows := np.flatnonzero(~file.column("eye_state", subject).any(1))):
        raise GazeError(
            f"No strip of {subject} shows two open eyes. Choose others with --subjects."
        )
    return rows


def _fingerprint(model: Model) -> str:
    weights = hashlib.sha256()
    for network in model._networks.values():
        for parameter in network.parameters():
            weights.update(parameter.detach().float().cpu().numpy().tobytes())
    return weights.hexdigest()[:16]


def _attributes(model: Model, file: StripFile, drawn: bool, **origin: object) -> dict[str, object]:
    card = model.card
    origin |= {"method": card.method, "from": file.path.name, "generator_saw": card.has_seen(file)}
    equalized, poses = (True, card.pose_source) if drawn else (file.equalized, file.pose_source)
    attributes = root_attributes(file.crop, equalized=equalized, pose_source=poses)
    if "dataset" in file.attributes:  # They are still that dataset's people.
        attributes["dataset"] = file.attributes["dataset"]
    return attributes | {"generated": json.dumps(origin)}


def _subject_group(written: h5py.File, file: StripFile, subject: str, count: int) -> h5py.Group:
    group = written.create_group(subject)
    group.attrs.update(file.subject_attributes(subject))
    group.create_dataset("pixels", (count, *file.shape), np.uint8)
    return group


@contextmanager
def generated_file(
    output: Path,
    model: Model,
    file: StripFile,
    counts: Mapping[str, int],
    drawn: bool,
    **origin: object,
) -> Iterator[h5py.File]:
    """For strips made from `file`'s, with a group and empty `pixels` for each subject.

    `drawn` strips are the network's own, equalized and with its head poses. The file gets no
    geometry, which belongs to the raw frames and would contradict the new labels.
    """
    require_space(output, sum(counts.values()) * int(np.prod(file.shape)))
    with atomic(output) as temporary, h5py.File(temporary, "w", locking=False) as written:
        written.attrs.update(_attributes(model, file, drawn, **origin))
        for subject, count in counts.items():
            _subject_group(written, file, subject, count)
        yield written
