"""What passes between the runner and a worker, as JSON."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    contender: str
    adapter: str
    workload: str  # "module:function"
    store: str
    address: str
    warm_up_size: int
    size: int
    variant: str
    floor: int
    floor_is_whole: bool
    network: bool
    quick: bool
    once: bool
    cap: float | None


@dataclass(frozen=True)
class Outcome:
    repeats: list[dict[str, float]] = field(default_factory=list)  # each by metric
    description: str = ""
    failure: str | None = None
    stopped_in: str | None = None  # the metric that ran into the cap, and so is a lower bound
