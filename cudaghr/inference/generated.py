"""Strip files whose pictures a model has drawn or changed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from gazeprep.files import atomic, require_space
from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import root_attributes

from .model import Model


def generated_attributes(
    model: Model, file: StripFile, drawn: bool, **origin: object
) -> dict[str, object]:
    card = model.card
    origin |= {"method": card.method, "from": file.path.name, "generator_saw": card.has_seen(file)}
    equalized, poses = (
        (card.equalized or file.equalized, card.pose_source)
        if drawn
        else (file.equalized, file.pose_source)
    )
    attributes = root_attributes(file.crop, equalized=equalized, pose_source=poses)
    if "dataset" in file.attributes:  # They are still that dataset's people.
        attributes["dataset"] = file.attributes["dataset"]
    return attributes | {"generated": json.dumps(origin)}


def subject_group(written: h5py.File, file: StripFile, subject: str, count: int) -> h5py.Group:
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

    `drawn` strips are the network's own, with its head poses. The file gets no
    geometry, which belongs to the raw frames and would contradict the new labels.
    """
    require_space(output, sum(counts.values()) * int(np.prod(file.shape)))
    with atomic(output) as temporary, h5py.File(temporary, "w", locking=False) as written:
        written.attrs.update(generated_attributes(model, file, drawn, **origin))
        for subject, count in counts.items():
            subject_group(written, file, subject, count)
        yield written
