"""A bound on how much work runs at once, or how often it starts, across a whole store."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Final

from ..exceptions import InvalidArgumentError

MAX_NAME_LENGTH: Final = 200
_MOST: Final = 10**9
_SHORTEST_SECONDS: Final = 0.001


@dataclass(frozen=True, slots=True, init=False)
class Limit:
    """Bounds the runs and tasks that carry it, across all workers and callers on the store.

        openai = Limit("openai", concurrency=20, rate=500, per=60)
        graph.add_node("ask", ask, limit=openai)
        app.submit(inputs, limit=Limit(f"tenant {tenant}", concurrency=2))

    Attributes:
        name: Limits with the same name count together, whichever graphs they are in.
        concurrency: The most that may be at work at once. One that waits does not count.
        rate: The most that may start in any `per` seconds.
        per: The length of that window, which may be given as a timedelta.
    """

    name: str
    concurrency: int | None
    rate: int | None
    per: float

    def __init__(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: float | timedelta = 1.0,
    ) -> None:
        name = check_name("a limit", name)
        if concurrency is None and rate is None:
            raise InvalidArgumentError(f"limit {name!r} needs concurrency=, rate= or both")
        for what, count in ("concurrency", concurrency), ("rate", rate):
            is_count = isinstance(count, int) and not isinstance(count, bool)
            if count is not None and not (is_count and 1 <= count <= _MOST):
                raise InvalidArgumentError(
                    f"{what} of limit {name!r} is an int from 1 to {_MOST:,}, not {count!r:.40}"
                    + ("; for less than one a second, raise per=" if what == "rate" else "")
                )
            object.__setattr__(self, what, count and int(count))
        seconds = per.total_seconds() if isinstance(per, timedelta) else per
        is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
        if not is_number or not _SHORTEST_SECONDS <= seconds <= _MOST:
            raise InvalidArgumentError(
                f"per of limit {name!r} is a timedelta or a number of seconds from "
                f"{_SHORTEST_SECONDS} to {_MOST:,}, not {per!r:.40}"
            )
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "per", float(seconds))


def check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidArgumentError(
            f"the name of {what} is a str of 1 to {MAX_NAME_LENGTH} printable characters, not "
            f"{name!r:.40}"
        )
    return str.__str__(name)


def stored_form(limit: Limit) -> list[Any]:
    return [limit.name, limit.concurrency, limit.rate, limit.per]


def limit_from(stored: Sequence[Any]) -> Limit:
    name, concurrency, rate, per = stored
    return Limit(name, concurrency=concurrency, rate=rate, per=per)
