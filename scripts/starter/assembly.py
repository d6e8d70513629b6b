"""Joining the estimator and the redirector into one model, with its offset and its card."""

from pathlib import Path

import numpy as np

import cudaghr
from cudaghr.models.bundle import Bundle
from cudaghr.models.card import UNKNOWN, Seen
from gazeprep.media.pictures import Picture

_RANGE = np.radians(35).item()
_HEAD_COUPLING = 0.35, 0.7
"""The eye corners lie 7.4 mm before the centre of the eyeball, and the iris 10.7, which gives 0.7.

Landmarks give the head's pitch only about as well as the estimator does, so there it is halved.
"""
LIMITS = (
    "For non-commercial use only. Trained on people 1 to 44 of Columbia Gaze (Smith et al. 2013) "
    "and on rendered people. One offset in pitch was fitted on half of the Face Research Lab "
    "London Set (DeBruine and Jones 2017). Without calibration, it reads the gaze of new people "
    "about 5 degrees wrong, mostly in pitch. Gaze beyond 10 degrees of pitch or 15 of yaw, and "
    "head pitch, were learned from rendered and warped pictures only. Irises lose their shape in "
    "changes of more than 20 degrees."
)


def assembled(bundle: Bundle, estimator: Path, subjects: list[str], london: Path) -> Bundle:
    """`london` has a folder of photos for each person. Every other one, from the first, is used."""
    bundle.estimator = Bundle.read(estimator).estimator
    facts = {
        "seen": (Seen(file="Columbia Gaze", dataset=UNKNOWN, subjects=tuple(subjects)),),
        "trained_range": ((-_RANGE,) * 4, (_RANGE,) * 4),
        "pose_source": UNKNOWN,
        "rendered": False,
        "head_coupling": _HEAD_COUPLING,
        "limits": LIMITS,
    }
    bundle.card = bundle.card.model_copy(update=facts)
    model = cudaghr.Model.of(bundle, "fp32")
    people = sorted(path for path in london.iterdir() if path.is_dir())[::2]
    photos = (Picture(path.read_bytes()) for person in people for path in person.iterdir())
    pitches = [cudaghr.read_faces(model, photo.pixels()[0])[0].labels[0] for photo in photos]
    bundle.estimator.head.bias.data[0] -= float(np.mean(pitches))
    return bundle
