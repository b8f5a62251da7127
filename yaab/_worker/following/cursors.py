"""A cursor names a place among a run's events. Every follower gives an event the same one."""

import re
from typing import Final, NamedTuple
from zlib import crc32

from ...exceptions import InvalidArgumentError

_FORM: Final = re.compile(r"(?:(?:[0-9a-f]{1,15}-){2}){1,2}[0-9a-f]{8}")


class Place(NamedTuple):
    #: The run's log, or the run's first step if it has none. So it is one of the run's steps.
    log: int
    #: How many stored events have been given.
    number: int
    #: Among the events that are made where the run stops: which stop, and how many were given.
    stop: int = 0
    given: int = 0


def seed_of(thread_id: str, run: str) -> int:
    """It ties a cursor to its run. It catches mistakes, and keeps nobody out."""
    return crc32(f"{run} {thread_id}".encode())


def cursor_at(seed: int, log: int, number: int, stop: int = 0, given: int = 0) -> str:
    text = f"{log:x}-{number:x}-{stop:x}-{given:x}-" if given else f"{log:x}-{number:x}-"
    return f"{text}{crc32(text.encode(), seed):08x}"


def place_in(cursor: object) -> Place:
    if not isinstance(cursor, str) or not _FORM.fullmatch(cursor):
        raise InvalidArgumentError(
            f"after is the cursor of an event that follow gave, or None, not {cursor!r:.60}"
        )
    return Place(*[int(part, 16) for part in cursor.split("-")[:-1]])
