"""A thread's history, as `history` and `view` show it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._distribution import COMMAND
from .._storage.loading import Checkpoint
from .changes import Change
from .terminal import Exit, warn
from .waits import Described


class Task(NamedTuple):
    node: str
    #: In microseconds, like all times here. None where the store does not say.
    start: int | None
    duration: int | None


@dataclass(slots=True)
class Event:
    """A pause or a failure has the number of the step before it."""

    step: int
    #: docs/cli.md lists them.
    kind: str
    #: When it was recorded. 0 where the store does not say.
    time: int
    status: str
    #: How long its tasks took together, with their routers and retries.
    duration: int | None = None
    tasks: list[Task] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    retries: dict[str, int] = field(default_factory=dict)
    interrupts: list[Described] = field(default_factory=list)
    answers: list[Described] = field(default_factory=list)
    waits: list[Described] = field(default_factory=list)
    #: The waits that ended otherwise than by an answer.
    endings: list[Described] = field(default_factory=list)
    error: str | None = None
    #: On a LangGraph thread.
    checkpoint_id: str | None = None


class Story(NamedTuple):
    #: Oldest first.
    events: list[Event]
    #: Where they lead.
    last: Checkpoint
    #: Why some events are missing, if they are.
    damage: str | None = None

    def verdict(self) -> Exit:
        if self.damage is None:
            return Exit.OK
        warn(f"{self.damage}; only the readable steps are shown, see `{COMMAND} verify`")
        return Exit.FAILED
