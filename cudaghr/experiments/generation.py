"""The whole of `gaze generate`: redirected strips with their labels, as a strip file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, refuse_existing, refuse_input, require_space
from gazeprep.inspection.checks import open_checked
from gazeprep.pipeline.partial import PartialFile, building_place
from gazeprep.progress import progress_bar
from gazeprep.store.strip_file import StripFile

from ..data.pairs import Density, subject_rng
from ..inference.generated import generated_attributes, subject_group
from ..inference.model import load
from ..locations import SOURCE, TARGET
from ..models.bundle import ModelLike

_BATCH = 256


def generate(
    model: ModelLike,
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
    """Write a strip file of the target's people, redrawn at angles like the source's labels.

    Each subject gets as many strips as it has, unless `per_subject` is given.
    The same call carries on after an interruption.
    """
    model, output = load(model), Path(output)
    source_file, file = open_checked(source), open_checked(target, labels=False)
    refuse_input(output, source, target)
    if seed < 0 or (per_subject is not None and per_subject < 1):
        raise GazeError("--seed must be at least 0, and --per-subject at least 1.")
    model.card.require("gaze")
    model.card.require_fit(source_file, mixed_poses)
    model.card.require_camera_of(file)
    counts = {name: per_subject or file.counts[name] for name in file.select(subjects)}
    density = Density.of(source_file)
    job = {
        "the model": model.fingerprint,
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
                    group = subject_group(written, file, subject, count)
                    group["pixels"][:] = np.memmap(waiting, mode="r").reshape(count, *file.shape)
                    group.update(labels=labels, source_row=rows)
        building.finish(generated_attributes(model, file, drawn=True, seed=seed))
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
