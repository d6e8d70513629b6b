"""Finding a judge, and making sure that it deserves to be one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gazeprep.angles import error_degrees, label_errors
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from ..data.datasets import LabelledStrips
from ..inference.model import Model
from ..locations import CONFIG_FILE, MODEL_FILE
from ..models.card import ESTIMATOR, Card
from .measures import Scored, read

_TRIAL_STRIPS = 64
_SHARE_OF_GUESSING = 0.75
_NEAR_DEGREES, _FAR_DEGREES = 10, 25
"""Estimators lose up to the first on another dataset. Past the second, they read nothing."""
_NARROW_DEGREES = 4
"""Where a constant is this near to the labels, even a good estimator cannot clearly beat it."""
FACTORS = ("gaze", "head")


@dataclass(frozen=True)
class Fitness:
    """What some labels say about a judge. Each reason is filed under its factor, gaze or head."""

    failed: dict[str, str] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)
    """These labels can neither confirm the judge nor refute it."""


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


def _trials(errors: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, float, float]]:
    """For each factor that the judge reads, its mean error and that of a constant."""
    for name, error, angles in zip(FACTORS, errors.mean(0), np.hsplit(labels, 2), strict=True):
        if name == "gaze" or not np.isnan(error):  # A judge may read gaze alone.
            constants = (angles.mean(0), np.median(angles, 0))
            yield name, error, min(error_degrees(each, angles).mean() for each in constants)


def _beats(error: float, guess: float) -> bool:
    return error < min(_SHARE_OF_GUESSING * guess, _FAR_DEGREES)


def _comparison(factor: str, where: object, error: float, guess: float) -> str:
    return (
        f"its {factor} error on {where} is {error:.1f} degrees, "
        f"where a constant guess gets {guess:.1f}"
    )


def incompetence(judge: Scored, source: StripFile) -> dict[str, str]:
    """The factors that it reads on the source no better than a guess, each with the figures."""
    strips = LabelledStrips(source, source_split(source).train, equalized=False)
    rows = np.unique(strips.spread(_TRIAL_STRIPS))
    labels = strips.labels[rows]
    errors = label_errors(read(judge, strips.pixels(rows), strips.equalized), labels)
    return {
        name: _comparison(name, source.path, error, guess)
        for name, error, guess in _trials(errors, labels)
        if not _beats(error, guess)
    }


def fitness(
    errors: np.ndarray, labels: np.ndarray, where: str, on_source: dict[str, str]
) -> Fitness:
    """Test a judge by its (N, 2) errors on some of the target's (N, 4) labels, which may be NaN.

    Where those cannot tell, its `incompetence` on the source decides.
    """
    known, failed, unchecked = np.isfinite(labels).all(1), {}, {}
    if not known.any():
        unchecked = dict.fromkeys(FACTORS, f"{where} have no labels")
    for name, error, guess in _trials(errors[known], labels[known]) if known.any() else ():
        is_narrow = guess < _NARROW_DEGREES
        # Wide labels are easy to beat, even for a judge whose error dwarfs those that it reports.
        limit = min(_NEAR_DEGREES, np.inf if is_narrow else _SHARE_OF_GUESSING * guess)
        if not error < limit:
            failed[name] = f"{_comparison(name, where, error, guess)} and the limit is {limit:.1f}"
        elif not _beats(error, guess):
            unchecked[name] = f"the {name} labels of {where} hardly vary"
    failed |= {name: on_source[name] for name in unchecked if name in on_source}
    return Fitness(failed, {name: why for name, why in unchecked.items() if name not in failed})


def outlier(errors: np.ndarray, subjects: np.ndarray) -> str | None:
    """The person for whom a judge's (N, 2) errors are so large that it reads nothing, if any."""
    for name, error in zip(FACTORS, errors.T, strict=True):
        known = np.isfinite(error)
        people, owners = np.unique(subjects[known], return_inverse=True)
        each = np.bincount(owners, error[known]) / np.bincount(owners)
        if each.max(initial=0) > _FAR_DEGREES:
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
    if problems := list(incompetence(judge, source).values()):
        raise GazeError(f"The judge {judge} is untrained: {problems[0]}. {remedy}")
