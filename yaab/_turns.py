"""How work that need not wait gives an event loop's other tasks a turn."""

from collections.abc import Generator
from types import coroutine
from typing import Final

#: How long such work may keep the event loop to itself.
TIME_SLICE: Final = 0.002


@coroutine
def event_loop() -> Generator[None, None, None]:
    """Moves to an event loop. If there is one already, lets its other tasks run."""
    yield
