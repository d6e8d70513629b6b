"""From each strip's errors to means, intervals and tables' rows."""

from dataclasses import dataclass

import numpy as np

from .measures import ERRORS, Measures

TASK, INDEPENDENT = "task network", "independent"
_RESAMPLINGS = 2000
Figures = dict[str, float | None]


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
    ) -> "Score":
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

    @classmethod
    def of(
        cls, measures: Measures, judge: str, subjects: list[str], places: list[int], seed: int
    ) -> "JudgeScores":
        rows = np.isin(measures.subjects, subjects)
        people = measures.subjects[rows]

        def score(place: int) -> Score:
            values = np.c_[measures.lpips[rows, place], measures.errors[judge][rows, place]]
            return Score.of(("lpips", *ERRORS), values, people, seed)

        own_error = Score.of(ERRORS[:2], measures.judge_errors[judge][rows], people, seed)
        return cls({place: score(place) for place in places}, score(-1), own_error)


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

    def as_json(self) -> list[dict]:
        """One object for each model and subset. Its own figures are the first judge's."""

        def block(verdict: JudgeScores, place: int) -> dict:
            return verdict.models[place].as_json() | {
                "doing_nothing": verdict.doing_nothing.as_json(),
                "judge_on_real_strips": verdict.own_error.as_json(),
            }

        return [
            {
                "model": self.models[place],
                "method": self.methods[place],
                "subset": subset,
                "subjects": self.subsets[subset],
                "strips": int(np.isin(self.measures.subjects, self.subsets[subset]).sum()),
                **block(next(iter(judges.values())), place),
                INDEPENDENT: block(judges[INDEPENDENT], place) if INDEPENDENT in judges else None,
                "judges": {name: block(scores, place) for name, scores in judges.items()},
                "setting": self.setting,
                "cautions": self.cautions,
            }
            for subset, judges in self.verdicts.items()
            for place in next(iter(judges.values())).models
        ]
