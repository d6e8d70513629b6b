"""Finding a judge, and making sure that it deserves to be one."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from gazeprep.angles import label_errors
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from ..data.datasets import LabelledStrips
from ..inference.model import Model
from ..locations import CONFIG_FILE, MODEL_FILE
from ..models.card import ESTIMATOR, Card
from .measures import Measures, Scored, read

_TRIAL_STRIPS = 64
_SHARE_OF_GUESSING = 0.75
_NEAR_DEGREES, _FAR_DEGREES = 10, 25
"""Estimators lose up to the first on another dataset. Past the second, they read nothing."""


def judge_beside(run: AnyPath, source: StripFile) -> Path | None:
    """The longest finished run of `gaze train-estimator --judge` on this source, beside `run`.

    `run` is a run folder, the weights in one, or a weights file that stands alone.
    """
    run = Path(run)
    if run.is_file() and (run.parent / CONFIG_FILE).exists():
        run = run.parent
    beside, steps = run.resolve().parent if run.name in ("", "..") else run.parent, {}
    for model in sorted(beside.glob(f"judge*/{MODEL_FILE}")):
        with suppress(OSError, ValueError, KeyError, TypeError):  # It is no estimator's run.
            config = json.loads(model.with_name(CONFIG_FILE).read_bytes())
            kind, content = config["identity"]["method"], config["identity"]["source"]["content"]
            if kind == ESTIMATOR and content == source.fingerprint():
                steps[model.parent] = config["execution"]["steps"]
    return max(steps, key=steps.__getitem__, default=None)


def incompetence(judge: Scored, source: StripFile) -> str | None:
    """Why its verdicts mean nothing, or None if it reads the source clearly better than a guess."""
    strips = LabelledStrips(source, source_split(source).train, equalized=False)
    rows = np.unique(strips.spread(_TRIAL_STRIPS))
    labels = strips.labels[rows]
    own = label_errors(read(judge, strips.pixels(rows), strips.equalized), labels).mean(0)
    guessing = label_errors(labels.mean(0), labels).mean(0)
    for name, error, guess in zip(("gaze", "head"), own, guessing, strict=True):
        if _is_read(name, error) and not error < min(_SHARE_OF_GUESSING * guess, _FAR_DEGREES):
            return (
                f"its {name} error on {source.path} is {error:.1f} degrees, "
                f"where a constant guess gets {guess:.1f}"
            )
    return None


def _is_read(factor: str, error: float) -> bool:
    """A judge may read gaze alone."""
    return factor == "gaze" or not np.isnan(error)


def disagreement(measures: Measures, judge: str, labels: np.ndarray) -> str | None:
    """How a judge is far from the target's own (N, 4) labels, or None if it is not."""
    known = np.isfinite(labels).all(1)
    if not known.any():
        return None
    errors, labels = measures.judge_errors[judge][known], labels[known]
    people, owners = np.unique(measures.subjects[known], return_inverse=True)
    guessing = label_errors(labels.mean(0), labels).mean(0)
    for name, error, guess in zip(("gaze", "head"), errors.T, guessing, strict=True):
        if _is_read(name, error.mean()) and not error.mean() < np.clip(
            _SHARE_OF_GUESSING * guess, _NEAR_DEGREES, _FAR_DEGREES
        ):
            return f"its {name} error is {error.mean():.1f} degrees"
        each = np.bincount(owners, error) / np.bincount(owners)
        if each.max() > _FAR_DEGREES:
            return f"its {name} error for {people[each.argmax()]} is {each.max():.1f} degrees"
    return None


def require_independent(judge: Scored, models: list[Card], source: StripFile) -> None:
    """Another seed of the same architecture is fooled along with the task network."""
    remedy, own = "`gaze train-estimator --judge` makes one.", judge.card.estimator
    judge.card.require_camera_of(source)
    if judge.card.personal or (isinstance(judge, Model) and not own):
        raise GazeError(f"{judge} cannot be a judge. {remedy}")
    if own and own.architecture in [c.estimator.architecture for c in models if c.estimator]:
        raise GazeError(f"The judge {judge} has a task network's architecture. {remedy}")
    if problem := incompetence(judge, source):
        raise GazeError(f"The judge {judge} is untrained: {problem}. {remedy}")
