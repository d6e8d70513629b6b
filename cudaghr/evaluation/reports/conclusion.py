"""Who wins, in words.

A winner must look most like the real partner and be nearest to its gaze, each beyond the others'
intervals, and keep the person. Errors against the request play no part, because an average eye
wins them, and neither does PSNR, which rewards blur.
"""

from collections.abc import Collection
from dataclasses import dataclass

from ..measures import SAME_HEAD
from ..results import TASK
from .columns import column
from .names import DOING_NOTHING
from .tables import Table

_SHARE_OF_INPUTS_IDENTITY = 0.5
"""A model that is recognized less often than this share of its inputs draws somebody else."""


@dataclass(frozen=True)
class _Contest:
    leader: str
    is_clear: bool
    evidence: str


def conclusion(table: Table) -> list[str]:
    """Return the verdict in one sentence, and then the sentences that support it."""
    picture = "lpips" if table.ranking("lpips") else "ssim"
    heading = column(picture).heading
    if not (likeness := _contest(table, picture, f"In {heading}")):
        return ["No winner can be named, because no strip has a labelled partner to compare with."]
    strangers, leader = _strangers(table), likeness.leader
    by_gaze = f"gaze by {table.judged_by}"
    gaze = _contest(table, "partner_gaze_error", f"In {by_gaze}, measured against the partner")
    if gaze and strangers and (gaze.leader in strangers or not gaze.is_clear):
        # An average eye can have the right gaze, and must not block a model that keeps the person.
        by_gaze += " among those that keep the person"
        gaze = _contest(
            table,
            "partner_gaze_error",
            f"In {by_gaze}, measured against the partner",
            without=strangers,
        )
    same_head = _contest(table, SAME_HEAD + picture, f"In {heading} with the same head pose")
    dissent = same_head if same_head and same_head.leader != leader else None
    reservations = {
        "no judge can read gaze on these people": not gaze,
        "its judge is not independent": gaze and table.judge == TASK,
        "the labels cannot confirm the judge": "gaze" in table.verdict.fitness.unchecked,
        "the intervals do not separate it from the next best": not all(
            contest.is_clear for contest in (likeness, gaze) if contest
        ),
        "it is not the best with the same head pose": dissent,
        "identity was not measured": not table.ranking("identity"),
    }
    if leader == DOING_NOTHING:
        verdict = "No model wins: none looks more like the real partner than doing nothing does."
    elif leader in strangers:
        verdict = f"No model wins: {leader} has the best {heading}, but does not keep the person."
    elif gaze and gaze.leader != leader:
        verdict = (
            f"No model wins outright: {leader} has the best {heading}, and {gaze.leader} the "
            f"nearest {by_gaze}."
        )
    elif doubts := [text for text, applies in reservations.items() if applies]:
        verdict = f"{leader} leads, but {_listed(doubts)}."
    else:
        verdict = f"{leader} wins: it has the best {heading}, and the nearest {by_gaze}."
    evidence = [contest.evidence for contest in (likeness, gaze, dissent) if contest]
    identity = dict(table.ranking("identity"))
    if leader in identity and leader not in (DOING_NOTHING, *strangers):
        figures = f"{identity[leader]:.2f}, against {identity[DOING_NOTHING]:.2f} for its inputs"
        evidence.append(f"In identity, {leader} has {figures}.")
    if strangers:
        shares = [f"{name} ({share:.2f})" for name, share in strangers.items()]
        evidence.append(f"Identity shows that the person is mostly lost by {_listed(shares)}.")
    return [verdict, *evidence]


def _contest(
    table: Table, score: str, opening: str, without: Collection[str] = ()
) -> _Contest | None:
    if len(ranking := [row for row in table.ranking(score) if row[0] not in without]) < 2:
        return None
    if dict(ranking).get(DOING_NOTHING) == ranking[0][1]:  # A tie with it is no lead.
        ranking.sort(key=lambda row: row[0] != DOING_NOTHING)
    (leader, best), (second, next_best) = ranking[:2]
    first, *others = (table.scores[name].intervals[score] for name, _ in ranking)
    overlapping = [
        name
        for (name, _), other in zip(ranking[1:], others, strict=True)
        if not (first and other) or (first[0] <= other[1] and other[0] <= first[1])
    ]
    if not first:
        certainty = "One subject gives no interval."
    elif overlapping:
        certainty = f"Its interval overlaps with {_listed(overlapping)}."
    else:
        certainty = "Its interval overlaps with no other."
    number = column(score).number
    figures = f"{leader} has {number(best)}, against {number(next_best)} for {second}"
    return _Contest(leader, not overlapping, f"{opening}, {figures}. {certainty}")


def _strangers(table: Table) -> dict[str, float]:
    shares = dict(table.ranking("identity"))
    least = _SHARE_OF_INPUTS_IDENTITY * shares.get(DOING_NOTHING, 0)
    return {name: share for name, share in shares.items() if share < least}


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
