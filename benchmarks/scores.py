"""Turns a row's figures into ratios and a verdict."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.cases import GENERAL_FLOOR, GENERAL_LEAD, Peers, Row, Target
from benchmarks.contenders import OURS
from benchmarks.results import Figure, Results


@dataclass(frozen=True)
class Score:
    """A ratio that can't be had, since someone failed or didn't run, is None."""

    row: Row
    figures: Mapping[str, Figure]

    @property
    def ours(self) -> float | None:
        return self.figures[OURS.name].median if OURS.name in self.figures else None

    @property
    def floor(self) -> float | None:
        return _median(self.figures[OURS.name].floors) if self.ours else None

    @property
    def over_floor(self) -> float | None:
        """Each repeat is divided by the floor that was taken beside it."""
        if not self.floor:
            return None
        figure = self.figures[OURS.name]
        return _median([a / b for a, b in zip(figure.repeats, figure.floors, strict=True)])

    @property
    def lead(self) -> float | None:
        """The best peer's figure over ours."""
        return self.lead_over(self.row.case.peers)

    def lead_over(self, peers: Peers) -> float | None:
        ranking = self.ranking(peers)
        return ranking[0][0] / self.ours if ranking and self.ours else None

    def lead_text(self, peers: Peers) -> str:
        if (lead := self.lead_over(peers)) is None:
            return ""
        _, best = self.ranking(peers)[0]
        return f"{'>' * self.figures[best].stopped}{number(lead)}x"

    def ranking(self, peers: Peers) -> list[tuple[float, str]]:
        """The figures and names of those that have one, best first. A bound counts as it is."""
        medians = {p.name: self.figures[p.name].median for p in peers if p.name in self.figures}
        return sorted((median, name) for name, median in medians.items() if median is not None)

    def meets(self, target: Target) -> bool | None:
        match target.against:
            case "peers":
                return _at_most(target.ratio, self.lead_over(target.peers))
            case "floor":
                return _at_most(self.over_floor, target.ratio)
            case "limit":
                return _at_most(self.ours, target.ratio)
            case "general":
                ways = {_at_most(GENERAL_LEAD, self.lead), _at_most(self.over_floor, GENERAL_FLOOR)}
                return None if ways == {None} else True in ways

    @property
    def met(self) -> bool | None:
        if OURS.name in self.figures and self.figures[OURS.name].failure:
            return False
        verdicts = set(map(self.meets, self.row.targets))
        return False if False in verdicts else None if None in verdicts else True


Sections = Mapping[str, Sequence[Score]]


def score(results: Results, sections: Mapping[str, Iterable[Row]]) -> Sections:
    """The rows that have figures, judged by the targets as they are now."""
    scored = {
        title: [Score(row, results.rows[row.label]) for row in rows if row.label in results.rows]
        for title, rows in sections.items()
    }
    return {title: scores for title, scores in scored.items() if scores}


def number(value: float) -> str:
    decimals = 0 if value >= 100 or value == round(value) else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None


def _at_most(value: float | None, limit: float | None) -> bool | None:
    return None if value is None or limit is None else value <= limit
