"""Turns a row's outcomes into ratios and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.contenders import FLOOR, OURS, PEERS, Contender
from benchmarks.job import Outcome
from benchmarks.rows import Row


@dataclass(frozen=True)
class Score:
    """A figure that can't be had, since someone failed or didn't run, is None."""

    row: Row
    outcomes: Mapping[Contender, Outcome]

    def median(self, contender: Contender) -> float | None:
        outcome = self.outcomes.get(contender)
        return None if outcome is None or outcome.failure else outcome.median(self.row.metric)

    @property
    def lead(self) -> float | None:
        """The best peer's figure over ours."""
        figures = [figure for peer in PEERS if (figure := self.median(peer)) is not None]
        return _ratio(min(figures, default=None), self.median(OURS))

    @property
    def against_target(self) -> float | None:
        """The ratio that the row's target is about."""
        match self.row.target and self.row.target.against:
            case "peers":
                return self.lead
            case "floor":
                return _ratio(self.median(OURS), self.median(FLOOR))
            case "payload":
                return self.median(OURS)
        return None

    @property
    def met(self) -> bool | None:
        target, measured = self.row.target, self.against_target
        if target is None or measured is None:
            return None
        return measured >= target.ratio if target.against == "peers" else measured <= target.ratio


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or not denominator else numerator / denominator
