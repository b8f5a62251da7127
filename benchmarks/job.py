"""What passes between the runner and a worker, as JSON."""

import statistics
from dataclasses import dataclass, field

from benchmarks.meter import Metric

USUAL_REPEATS = 3


@dataclass(frozen=True)
class Job:
    contender: str
    workload: str
    store: str
    address: str
    warm_up_size: int
    size: int
    once: bool


@dataclass(frozen=True)
class Outcome:
    repeats: list[dict[str, float]] = field(default_factory=list)  # each by metric
    description: str = ""
    failure: str | None = None

    def median(self, metric: Metric) -> float:
        return statistics.median(readings[metric] for readings in self.repeats)
