"""The whole of `gaze generate`: redirected strips with their labels, as a strip file."""

import json
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, refuse_existing, require_space
from gazeprep.progress import progress_bar
from gazeprep.strip_file import StripFile
from gazeprep.strip_format import root_attributes

from ..defaults import SOURCE, TARGET
from ..evaluation.pairs import Density, subject_rng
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
    refuse_existing(output, overwrite, suffix=".h5")
    if output.exists() and (output.samefile(source) or output.samefile(target)):
        raise GazeError(f"-o {output} is one of the inputs. Choose another name.")
    if seed < 0 or (per_subject is not None and per_subject < 1):
        raise GazeError("--seed must be at least 0, and --per-subject at least 1.")
    model.card.require_redirector("The model")
    model.card.require_fit(source_file, mixed_poses)
    model.card.require_camera_of(file)
    counts = {name: per_subject or file.counts[name] for name in file.select(subjects)}
    require_space(output, sum(counts.values()) * int(np.prod(file.shape)))
    density = Density.of(source_file)
    with (
        atomic(output) as temporary,
        h5py.File(temporary, "w") as written,
        progress_bar(output.name, sum(counts.values()), "strip", progress) as bar,
    ):
        origin = {"method": model.card.method, "from": file.path.name, "seed": seed}
        written.attrs.update(
            root_attributes(file.crop, equalized=True, pose_source=model.card.pose_source)
        )
        written.attrs["generated"] = json.dumps(
            origin | {"generator_saw": model.card.has_seen(file)}
        )
        if "dataset" in file.attributes:  # They are still that dataset's people.
            written.attrs["dataset"] = file.attributes["dataset"]
        for subject, count in counts.items():
            rng, group = subject_rng(seed, subject), written.create_group(subject)
            group["labels"] = labels = density.draw(count, rng)
            group["source_row"] = rows = np.resize(rng.permutation(file.counts[subject]), count)
            drawn = group.create_dataset("pixels", (count, *file.shape), np.uint8)
            for start in range(0, count, _BATCH):
                some = slice(start, start + _BATCH)
                pixels = np.array([file.read(subject, row)[0] for row in rows[some]])
                drawn[some] = model.variants(pixels, labels[some, None], file.equalized)[:, 0]
                bar.update(len(pixels))
    return StripFile(output)
