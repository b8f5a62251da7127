"""What passes between the runner and a worker, as JSON."""

from dataclasses import dataclass, field

USUAL_REPEATS = 3


@dataclass(frozen=True)
class Job:
    contender: str
    workload: str  # "module:function"
    store: str
    address: str
    warm_up_size: int
    size: int
    variant: str
    floor: bool
    once: bool


@dataclass(frozen=True)
class Outcome:
    repeats: list[dict[str, float]] = field(default_factory=list)  # each by metric
    description: str = ""
    failure: str | None = None
