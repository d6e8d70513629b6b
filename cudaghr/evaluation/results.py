"""From each strip's errors to means and intervals."""

from dataclasses import dataclass

import numpy as np

from ..data.pairs import NO_PARTNER
from .judges import Fitness
from .measures import ERRORS, SAME_HEAD, SCORES, Measures

TASK, INDEPENDENT = "task network", "independent"
_RESAMPLINGS = 2000
Figures = dict[str, float | None]
_READS = {"gaze": ("gaze_error", "to_gaze"), "head": ("head_error", "to_head")}
"""How the scores end that rest on a judge's reading of each factor."""


@dataclass(frozen=True)
class Score:
    """Means over strips. None where there was nothing to measure."""

    means: Figures
    intervals: dict[str, list[float] | None]
    """95%, from resampling subjects. None for a single subject."""
    per_subject: dict[str, Figures]

    @classmethod
    def of(
        cls, names: tuple[str, ...], values: np.ndarray, subjects: np.ndarray, seed: int
    ) -> Score:
        people, owners = np.unique(subjects, return_inverse=True)
        sums, counts = (
            np.stack([np.bincount(owners, column, len(people)) for column in table.T], 1)
            for table in (np.nan_to_num(values), np.isfinite(values))
        )
        shares = np.full(len(people), 1 / len(people))
        draws = np.random.default_rng(seed).multinomial(len(people), shares, _RESAMPLINGS)
        with np.errstate(invalid="ignore"):
            means = sums.sum(0) / counts.sum(0)
            each = sums / counts
            resampled = draws @ sums / (draws @ counts)
        intervals = {
            name: np.nanpercentile(column, [2.5, 97.5]).tolist() if measured > 1 else None
            for name, column, measured in zip(names, resampled.T, (counts > 0).sum(0), strict=True)
        }
        by_person = {str(p): _figures(names, row) for p, row in zip(people, each, strict=True)}
        return cls(_figures(names, means), intervals, by_person)

    def as_json(self) -> dict:
        return {**self.means, "intervals": self.intervals, "per_subject": self.per_subject}


def _figures(names: tuple[str, ...], values: np.ndarray) -> Figures:
    return {n: float(v) if np.isfinite(v) else None for n, v in zip(names, values, strict=True)}


@dataclass(frozen=True)
class JudgeScores:
    """One judge on one subset."""

    models: dict[int, Score]
    """By their place among the models."""
    doing_nothing: Score
    own_error: Score
    fitness: Fitness
    """The scores of a factor that failed are None."""

    @classmethod
    def of(
        cls,
        measures: Measures,
        judge: str,
        rows: np.ndarray,
        places: list[int],
        fitness: Fitness,
        seed: int,
    ) -> JudgeScores:
        people = measures.subjects[rows]
        withheld = [any(name.endswith(_READS[f]) for f in fitness.failed) for name in SCORES]

        def score(place: int) -> Score:
            values = np.where(withheld, np.nan, measures.scores(judge, place, rows))
            return Score.of(SCORES, values, people, seed)

        own_error = Score.of(ERRORS[:2], measures.judge_errors[judge][rows], people, seed)
        return cls({place: score(place) for place in places}, score(-1), own_error, fitness)


@dataclass(frozen=True)
class Evaluation:
    """The scores of `evaluate`. `as_json()` gives them as plain values."""

    models: list[str]
    methods: list[str]
    subsets: dict[str, list[str]]
    verdicts: dict[str, dict[str, JudgeScores]]
    """By subset, then by judge."""
    setting: dict[str, str | int | None]
    """The data, seed, judges, LPIPS backbone and precision."""
    cautions: list[str]
    measures: Measures
    names: list[str]
    """Short and distinct, for the rows of reports."""

    def strip_counts(self, subset: str) -> tuple[int, int]:
        """How many strips were scored, and how many had a partner with the same head pose."""
        partners = self.measures.partners[np.isin(self.measures.subjects, self.subsets[subset])]
        return len(partners), int((partners[:, 1] != NO_PARTNER).sum())

    def as_json(self) -> list[dict]:
        """One object for each model and subset. Its own figures are the first judge's."""

        def block(verdict: JudgeScores, place: int) -> dict:
            return verdict.models[place].as_json() | {
                "doing_nothing": verdict.doing_nothing.as_json(),
                "judge_on_real_strips": verdict.own_error.as_json(),
                "withheld": verdict.fitness.failed,
                "unchecked": verdict.fitness.unchecked,
            }

        keys = ("strips", f"{SAME_HEAD}strips")
        counts = {s: dict(zip(keys, self.strip_counts(s), strict=True)) for s in self.subsets}

        return [
            {
                "model": self.models[place],
                "name": self.names[place],
                "method": self.methods[place],
                "subset": subset,
                "subjects": self.subsets[subset],
                **counts[subset],
                **block(next(iter(judges.values())), place),
                INDEPENDENT: block(judges[INDEPENDENT], place) if INDEPENDENT in judges else None,
                "judges": {name: block(scores, place) for name, scores in judges.items()},
                "setting": self.setting,
                "cautions": self.cautions,
            }
            for subset, judges in self.verdicts.items()
            for place in next(iter(judges.values())).models
        ]
