"""Checks the lengths of time, and the moments, that callers give."""

from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Final, NamedTuple, TypeAlias

from ..exceptions import InvalidArgumentError

#: Seconds, a timedelta, or an aware datetime.
When: TypeAlias = float | timedelta | datetime

_LONGEST: Final = timedelta(days=36_500)
_EPOCH: Final = datetime.fromtimestamp(0, UTC)
_MILLISECOND: Final = timedelta(milliseconds=1)


class Term(NamedTuple):
    ms: int
    #: Whether `ms` counts from the epoch, and not from now.
    is_absolute: bool = False

    def end(self, start: int) -> int:
        return self.ms if self.is_absolute else start + self.ms


AT_ONCE: Final = Term(0)


def term_of(name: str, when: object) -> Term:
    """It is rounded up, so that nothing happens early."""
    if isinstance(when, datetime):
        if when.utcoffset() is None:
            raise InvalidArgumentError(
                f"{name} is a naive datetime, which means another moment on each host; give it a "
                "time zone, as datetime.now(UTC) does"
            )
        if when - datetime.now(UTC) > _LONGEST:
            raise InvalidArgumentError(f"{name} is more than 100 years away")
        return Term(max(-((_EPOCH - when) // _MILLISECOND), 0), True)
    return Term(ceil(seconds_of(name, when, ", a timedelta or an aware datetime") * 1000))


def seconds_of(name: str, length: object, others: str = " or a timedelta") -> float:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise InvalidArgumentError(f"{name} is a number of seconds{others}, not {length!r:.40}")
    if not 0 <= seconds <= _LONGEST.total_seconds():
        raise InvalidArgumentError(f"{name} cannot be negative or over 100 years, as {length!r} is")
    return seconds
