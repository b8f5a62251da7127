"""Turns a row's figures into ratios."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from benchmarks.cases import Peers, Row
from benchmarks.contenders import OURS
from benchmarks.results import Figure, Results
from benchmarks.units import number, quantity


@dataclass(frozen=True)
class Score:
    """A ratio that can't be had, since someone failed or didn't run, is None."""

    row: Row
    figures: Mapping[str, Figure]

    @property
    def ours(self) -> float | None:
        figure = self.figures.get(OURS.name)
        return None if figure is None or figure.failure else figure.median

    @property
    def floor(self) -> float | None:
        floors = self.figures[OURS.name].floors if self.ours else []
        return statistics.median(floors) if floors else None

    @property
    def over_floor(self) -> float | None:
        """Each repeat is divided by the floor that was taken beside it."""
        if not self.floor:
            return None
        figure = self.figures[OURS.name]
        pairs = zip(chain.from_iterable(figure.rounds), figure.floors, strict=True)
        return statistics.median(ours / floor for ours, floor in pairs)

    def ranking(self, peers: Peers = ()) -> list[str]:
        """Those of `peers`, or of all, that have a figure, best first. A bound counts as it is."""
        names = [peer.name for peer in peers or self.row.case.peers]
        medians = [(self.figures[name].median, name) for name in names if name in self.figures]
        return [name for _, name in sorted(pair for pair in medians if pair[0] is not None)]

    def lead(self, peers: Peers = ()) -> float | None:
        """The figure of the best of `peers`, or of all, over ours."""
        ranking = self.ranking(peers)
        best = self.figures[ranking[0]].median if ranking else None
        return best / self.ours if best and self.ours else None

    def lead_text(self, peers: Peers = ()) -> str:
        if (lead := self.lead(peers)) is None:
            return ""
        return f"{'>' * self.figures[self.ranking(peers)[0]].stopped}{number(lead)}x"

    def lead_range(self) -> tuple[float, float] | None:
        """The lowest and the highest lead of a round, where there were several."""
        if self.lead() is None:
            return None
        ours, best = self.figures[OURS.name], self.figures[self.ranking()[0]]
        leads = [peer / us for peer, us in zip(best.medians, ours.medians, strict=False)]
        return (min(leads), max(leads)) if len(leads) > 1 else None

    def figure_text(self, name: str) -> str:
        """Only ours says what the figure is for, such as a step."""
        figure = self.figures[name]
        if figure.failure or figure.median is None:
            return "failed" if figure.failure else "stopped"
        unit = self.row.unit if name == OURS.name else self.row.unit.partition("/")[0]
        return ">" * figure.stopped + quantity(figure.median, unit)


Sections = Mapping[str, Sequence[Score]]


def score(results: Results, sections: Mapping[str, Iterable[Row]]) -> Sections:
    """The rows that have figures."""
    scored = {
        title: [Score(row, results.rows[row.label]) for row in rows if row.label in results.rows]
        for title, rows in sections.items()
    }
    return {title: scores for title, scores in scored.items() if scores}


def all_scores(sections: Sections) -> list[Score]:
    return list(chain.from_iterable(sections.values()))
