"""The whole of `gaze generate`: redirected strips with their labels, as a strip file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, refuse_existing, refuse_input, require_space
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
    """
    output, source_file, file = Path(output), StripFile(source), StripFile(target)
    refuse_input(output, source, target)
    refuse_existing(output, overwrite, suffix=".h5")
    if seed < 0 or (per_subject is not None and per_subject < 1):
        raise GazeError("--seed must be at least 0, and --per-subject at least 1.")
    model.card.require_redirector("The model")
    model.card.require_fit(source_file, mixed_poses)
    model.card.require_camera_of(file)
    counts = {name: per_subject or file.counts[name] for name in file.select(subjects)}
    density = Density.of(source_file)
    with (
        generated_file(output, model, file, counts, drawn=True, seed=seed) as written,
        progress_bar(output.name, sum(counts.values()), "strip", progress) as bar,
    ):
        for subject, count in counts.items():
            rng, group = subject_rng(seed, subject), written[subject]
            group["labels"] = labels = density.draw(count, rng)
            group["source_row"] = rows = np.resize(rng.permutation(file.counts[subject]), count)
            drawn = group["pixels"]
            for start in range(0, count, _BATCH):
                some = slice(start, start + _BATCH)
                pixels = file.rows(subject, rows[some])
                drawn[some] = model.variants(pixels, labels[some, None], file.equalized)[:, 0]
                bar.update(len(pixels))
    return StripFile(output)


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
    card = model.card
    origin |= {"method": card.method, "from": file.path.name, "generator_saw": card.has_seen(file)}
    equalized, poses = (True, card.pose_source) if drawn else (file.equalized, file.pose_source)
    with atomic(output) as temporary, h5py.File(temporary, "w") as written:
        written.attrs.update(root_attributes(file.crop, equalized=equalized, pose_source=poses))
        written.attrs["generated"] = json.dumps(origin)
        if "dataset" in file.attributes:  # They are still that dataset's people.
            written.attrs["dataset"] = file.attributes["dataset"]
        for subject, count in counts.items():
            group = written.create_group(subject)
            group.attrs.update(file.subject_attributes(subject))
            group.create_dataset("pixels", (count, *file.shape), np.uint8)
        yield written
