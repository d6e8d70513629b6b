"""`--face-model`: a first pass over a few frames of each subject, for the shape of their face."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice

import numpy as np

from ..face_shape import FaceModel
from ..frames import Frame, Recording
from ..head_pose import POSE_LANDMARKS
from ..progress import progress_bar
from ..workers import Workers
from .strips import Options, Strip, make_strips
from .tasks import frames_of

VIEWS = 32


def fit_subjects(
    recordings: Sequence[Recording],
    model: FaceModel,
    options: Options,
    workers: Workers,
    progress: bool,
) -> dict[str, np.ndarray]:
    subjects = {name: list(own) for name, own in groupby(recordings, lambda r: r.subject)}
    results = workers.map(partial(_fit, model=model, options=options), subjects.values())
    shapes = {}
    with progress_bar("face shapes", len(subjects), "subject", progress) as bar:
        for name, shape in zip(subjects, results, strict=True):
            shapes[name] = shape
            bar.update()
    return shapes


def _fit(recordings: Sequence[Recording], model: FaceModel, options: Options) -> np.ndarray:
    step = max(1, sum(recording.count for recording in recordings) // VIEWS)
    spread = islice(chain.from_iterable(map(frames_of, recordings)), 0, step * VIEWS, step)
    frames = (replace(frame, follows=False) for frame in spread if isinstance(frame, Frame))
    views = [
        (strip.landmarks[POSE_LANDMARKS], strip.camera)
        for strip in make_strips(enumerate(frames), replace(options, keep_all=False))
        if isinstance(strip, Strip) and strip.landmarks is not None
    ]
    return model.fit(views)
