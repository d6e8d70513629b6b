"""`--face-model`: a first pass over a few frames of each subject, for the shape of their face."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from ..geometry.face_shape import FaceModel
from ..geometry.head_pose import POSE_LANDMARKS
from ..progress import progress_bar
from ..readers.frames import Recording
from ..runtime.workers import Workers
from .strips import Options, Strip, make_strips
from .tasks import spread_frames, subject_of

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
    total, options, views = sum(r.count for r in recordings), replace(options, keep_all=False), []
    ends = np.cumsum([0, *(recording.count for recording in recordings)]) * VIEWS // max(1, total)
    for recording, count in zip(recordings, np.diff(ends).tolist(), strict=True):
        if count:
            frames = (replace(frame, follows=False) for frame in spread_frames(recording, count))
            strips = make_strips(enumerate(frames), options, subject=subject_of(recording, options))
            views += [
                (strip.landmarks[POSE_LANDMARKS], strip.camera)
                for strip in strips
                if isinstance(strip, Strip) and strip.landmarks is not None
            ]
    return model.fit(views)
