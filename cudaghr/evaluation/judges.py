"""Finding a judge, and making sure that it deserves to be one."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from gazeprep.angles import label_errors
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.splits import source_split
from gazeprep.strip_file import StripFile

from ..locations import MODEL_FILE
from ..model import Model
from ..model_file import Card
from ..training.run_folder import RunFolder
from ..training.strips import LabelledStrips
from .measures import Measures, read

_TRIAL_STRIPS = 64
_SHARE_OF_GUESSING = 0.75
_NEAR_DEGREES, _FAR_DEGREES = 10, 25
"""Estimators lose up to the first on another dataset. Past the second, they read nothing."""


def judge_beside(run: AnyPath, source: StripFile) -> Path | None:
    """The longest finished run of `gaze train-estimator --judge` on this source, beside `run`.

    `run` is a run folder, the weights in one, or a weights file that stands alone.
    """
    run = Path(run)
    if run.is_file() and RunFolder(run.parent).config.exists():
        run = run.parent
    beside = run.resolve().parent if run.name in ("", "..") else run.parent
    configs = {}
    for model in sorted(beside.glob(f"judge*/{MODEL_FILE}")):
        with suppress(GazeError):  # It is no run folder.
            configs[model.parent] = RunFolder(model.parent).stored_config()
    content = source.fingerprint() if configs else None
    steps = {
        path: config["execution"]["steps"]
        for path, config in configs.items()
        if config
        and config["identity"]["method"] == "estimator"
        and config["identity"]["source"]["content"] == content
    }
    return max(steps, key=steps.__getitem__, default=None)


def incompetence(judge: Model, source: StripFile) -> str | None:
    """Why its verdicts mean nothing, or None if it reads the source clearly better than a guess."""
    strips = LabelledStrips(source, source_split(source).train)
    rows = np.unique(strips.spread(_TRIAL_STRIPS))
    labels = strips.labels[rows]
    own = label_errors(read(judge, strips.pixels(rows)), labels).mean(0)
    guessing = label_errors(labels.mean(0), labels).mean(0)
    for name, error, guess in zip(("gaze", "head"), own, guessing, strict=True):
        if not error < min(_SHARE_OF_GUESSING * guess, _FAR_DEGREES):
            return (
                f"its {name} error on {source.path} is {error:.1f} degrees, "
                f"where a constant guess gets {guess:.1f}"
            )
    return None


def disagreement(measures: Measures, judge: str, labels: np.ndarray) -> str | None:
    """How a judge is far from the target's own (N, 4) labels, or None if it is not."""
    known = np.isfinite(labels).all(1)
    if not known.any():
        return None
    errors, labels = measures.judge_errors[judge][known], labels[known]
    people, owners = np.unique(measures.subjects[known], return_inverse=True)
    guessing = label_errors(labels.mean(0), labels).mean(0)
    for name, error, guess in zip(("gaze", "head"), errors.T, guessing, strict=True):
        if not error.mean() < np.clip(_SHARE_OF_GUESSING * guess, _NEAR_DEGREES, _FAR_DEGREES):
            return f"its {name} error is {error.mean():.1f} degrees"
        each = np.bincount(owners, error) / np.bincount(owners)
        if each.max() > _FAR_DEGREES:
            return f"its {name} error for {people[each.argmax()]} is {each.max():.1f} degrees"
    return None


def require_independent(judge: Model, path: AnyPath, models: list[Card], source: StripFile) -> None:
    """Another seed of the same architecture is fooled along with the task network."""
    remedy = "`gaze train-estimator --judge` makes one."
    judge.card.require_camera_of(source)
    if not judge.card.estimator or judge.card.personal:
        raise GazeError(f"{path} cannot be a judge. {remedy}")
    if judge.card.estimator.architecture in [
        card.estimator.architecture for card in models if card.estimator
    ]:
        raise GazeError(f"The judge {path} has a task network's architecture. {remedy}")
    if problem := incompetence(judge, source):
        raise GazeError(f"The judge {path} is untrained: {problem}. {remedy}")
