"""Strip files whose pictures a model has drawn or changed."""

import json

import h5py
import numpy as np

from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import root_attributes

from .model import Model


def generated_attributes(
    model: Model, file: StripFile, drawn: bool, **origin: object
) -> dict[str, object]:
    """`drawn` strips are the network's own, with its head poses.

    The file gets no geometry, which belongs to the raw frames and would contradict the new labels.
    """
    card = model.card
    origin |= {"method": card.method, "from": file.path.name, "generator_saw": card.has_seen(file)}
    equalized = file.equalized or (drawn and card.equalized)
    poses = card.pose_source if drawn else file.pose_source
    attributes = root_attributes(file.crop, equalized=equalized, pose_source=poses)
    if "dataset" in file.attributes:  # They are still that dataset's people.
        attributes["dataset"] = file.attributes["dataset"]
    return attributes | {"generated": json.dumps(origin)}


def subject_group(written: h5py.File, file: StripFile, subject: str, count: int) -> h5py.Group:
    group = written.create_group(subject)
    group.attrs.update(file.subject_attributes(subject))
    group.create_dataset("pixels", (count, *file.shape), np.uint8)
    return group
