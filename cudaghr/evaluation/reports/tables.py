"""An evaluation as tables, whatever they are then written in."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..measures import ERRORS, PARTNER_SCORES, SAME_HEAD
from ..results import INDEPENDENT, TASK, Evaluation, JudgeScores, Score
from .columns import Column, column
from .names import DOING_NOTHING


@dataclass(frozen=True)
class Cell:
    column: Column
    mean: float | None
    interval: list[float] | None
    is_best: bool

    @property
    def number(self) -> str:
        return self.column.number(self.mean)

    def span(self, dash: str = "-") -> str:
        return self.column.span(self.interval, dash)


@dataclass(frozen=True)
class Block:
    """The rows of one test, with doing nothing last. It has no column that is wholly empty."""

    title: str
    columns: list[Column]
    rows: list[tuple[str, list[Cell]]]


@dataclass(frozen=True)
class Table:
    """One judge on one subset."""

    evaluation: Evaluation
    subset: str
    judge: str

    @classmethod
    def leading(cls, evaluation: Evaluation, subset: str | None = None) -> Table:
        """By default the first subset that has every model, under its most trustworthy judge."""
        verdicts = evaluation.verdicts
        subset = subset or max(verdicts, key=lambda s: len(next(iter(verdicts[s].values())).models))

        def doubts(judge: str) -> tuple[bool, ...]:
            fitness = verdicts[subset][judge].fitness
            return "gaze" in fitness.failed, judge == TASK, "gaze" in fitness.unchecked

        return cls(evaluation, subset, min(verdicts[subset], key=doubts))

    def others(self) -> Iterator[Table]:
        """The rest, but for a subset that is another under a second name."""
        subsets, verdicts = self.evaluation.subsets, self.evaluation.verdicts
        shown = []
        for subset in dict.fromkeys([self.subset, *verdicts]):
            if subsets[subset] not in shown:
                shown.append(subsets[subset])
                tables = (Table(self.evaluation, subset, judge) for judge in verdicts[subset])
                yield from (t for t in tables if (subset, t.judge) != (self.subset, self.judge))

    @property
    def verdict(self) -> JudgeScores:
        return self.evaluation.verdicts[self.subset][self.judge]

    @property
    def scores(self) -> dict[str, Score]:
        """By the row's name."""
        names, verdict = self.evaluation.names, self.verdict
        models = {names[place]: score for place, score in verdict.models.items()}
        return models | {DOING_NOTHING: verdict.doing_nothing}

    @property
    def people(self) -> str:
        count = len(self.evaluation.subsets[self.subset])
        subjects = "subject" if count == 1 else "subjects"
        if self.subset == "all":
            return f"the target's {count} {subjects}"
        return f"{count} {self.subset} {subjects}"

    @property
    def judged_by(self) -> str:
        if self.judge == TASK:
            evaluation = self.evaluation
            owner = evaluation.models.index(str(evaluation.setting["task_network"]))
            return f"the task network of {evaluation.names[owner]}"
        return "the independent judge" if self.judge == INDEPENDENT else f"judge {self.judge}"

    @property
    def title(self) -> str:
        return f"Scores on {self.people}, by {self.judged_by}"

    def ranking(self, score: str) -> list[tuple[str, float]]:
        """The rows that compete for a score, with their means and the best first."""
        kind = column(score)
        means = [
            (name, mean)
            for name, each in self.scores.items()
            if (mean := each.means[score]) is not None
            and not (kind.nothing_is_perfect and name == DOING_NOTHING)
        ]
        return sorted(means, key=lambda row: row[1], reverse=kind.higher_is_better)

    @property
    def blocks(self) -> list[Block]:
        strips, same_head = self.evaluation.strip_counts(self.subset)
        tests = {
            "Any partner": PARTNER_SCORES,
            f"Same head pose ({same_head:,} of {strips:,} strips)": [
                SAME_HEAD + name for name in PARTNER_SCORES
            ],
            "Requested angles": ERRORS,
        }
        blocks = []
        for title, scores in tests.items():
            if shown := [score for score in scores if self.ranking(score)]:
                cells = zip(*map(self._cells, shown), strict=True)
                rows = list(zip(self.scores, map(list, cells), strict=True))
                blocks.append(Block(title, list(map(column, shown)), rows))
        return blocks

    def _cells(self, score: str) -> list[Cell]:
        """Whatever reads the same as the best value is marked with it, if there was a contest."""
        kind, ranking = column(score), self.ranking(score)
        best = [name for name, mean in ranking if kind.number(mean) == kind.number(ranking[0][1])]
        return [
            Cell(kind, each.means[score], each.intervals[score], name in best and len(ranking) > 1)
            for name, each in self.scores.items()
        ]

    @property
    def judge_notes(self) -> list[str]:
        """How good the judge is on these people, and what it may not score."""
        judge, fitness = self.judged_by[0].upper() + self.judged_by[1:], self.verdict.fitness
        errors = [
            f"{error:.1f} degrees from the {name.removesuffix('_error')} labels"
            for name, error in self.verdict.own_error.means.items()
            if error is not None
        ]
        notes = [f"{judge} reads the real strips {' and '.join(errors)}."] if errors else []
        if failed := " and ".join(fitness.failed):
            notes.append(f"It is no fit judge of {failed} here, so those scores are left out.")
        return notes

    @property
    def legend(self) -> list[tuple[str, str]]:
        """The heading and the meaning of each column that is shown."""
        shown = dict.fromkeys(each for block in self.blocks for each in block.columns)
        return [
            (c.heading, f"{c.meaning} {'Higher' if c.higher_is_better else 'Lower'} is better.")
            for c in shown
        ]


PARTNERS = (
    "A partner is another real strip of the same person. Each model redirects a strip to its "
    "partner's angles, and the output is compared with that partner."
)


def setting_lines(evaluation: Evaluation) -> list[str]:
    facts = {name.replace("_", " "): value for name, value in evaluation.setting.items()}
    facts |= {name: " ".join(some) for name, some in evaluation.subsets.items() if name != "all"}
    lines = [f"{name}: {value}" for name, value in facts.items() if value is not None]
    models = zip(evaluation.names, evaluation.models, strict=True)
    return lines + [f"{name}: {model}" for name, model in models if name != model]
