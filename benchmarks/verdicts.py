"""Holds figures to their rows' targets, for the terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.cases import GENERAL, Target
from benchmarks.contenders import OURS
from benchmarks.scores import Score
from benchmarks.tables import table
from benchmarks.units import quantity


class Way(NamedTuple):
    """One way to meet a target."""

    wanted: str
    found: str
    margin: float  # It is met from 1 upwards.


def ways(score: Score, target: Target) -> Iterator[Way]:
    """Those that there are figures for."""
    if target.lead and (lead := score.lead(target.peers)):
        wanted = f"{target.lead:g}x {score.ranking(target.peers)[0]}"
        yield Way(wanted, f"{lead:.3g}x", lead / target.lead)
    if target.floor and (ratio := score.over_floor):
        yield Way(f"≤ {target.floor:g}x floor", f"{ratio:.3g}x floor", target.floor / ratio)
    if target.limit and (ours := score.ours):
        wanted, found = (quantity(value, score.row.unit) for value in (target.limit, ours))
        yield Way(f"≤ {wanted}", found, target.limit / ours)


def margin(score: Score, target: Target) -> float | None:
    """How many times better than needed the row is. None if there is nothing to judge by."""
    if OURS.name in score.figures and score.figures[OURS.name].failure:
        return 0
    return max((way.margin for way in ways(score, target)), default=None)


def verdicts(scores: Sequence[Score]) -> str:
    own = [(each, target) for each in scores for target in each.row.own_targets]
    general = [margin(each, GENERAL) for each in scores if GENERAL in each.row.targets]
    judged = [each >= 1 for each in general if each is not None]
    summary = (
        f"Of {len(judged)} rows that are held to a lead of {GENERAL.lead:g}x over the best peer "
        f"or to {GENERAL.floor:g}x their floor, {sum(judged)} meet that."
    )
    return "\n\n".join(filter(None, ["## Targets", table([_line(*pair) for pair in own]), summary]))


def _line(score: Score, target: Target) -> dict[str, str]:
    found, reached = list(ways(score, target)), margin(score, target)
    return {
        "row": score.row.label,
        "target": " or ".join(way.wanted for way in found),
        "is": ", ".join(way.found for way in found),
        "result": "" if reached is None else "met" if reached >= 1 else "MISSED",
    }
