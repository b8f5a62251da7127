"""How work says what it has to wait for, without knowing who does the waiting.

Work is a generator. It yields a `Need`, or an awaitable of the user's, and is resumed with the
result or the exception. A driver (see _run/drivers.py) blocks for it or suspends on an event loop,
whichever suits the caller. So one piece of logic serves `invoke` and `ainvoke`.
"""

from asyncio import CancelledError
from collections.abc import Awaitable, Generator
from threading import Event
from types import coroutine
from typing import Any, Final, Protocol, TypeAlias, TypeVar

T = TypeVar("T")

Work: TypeAlias = Generator[Any, Any, T]

#: How long work that need not wait may keep an event loop to itself.
TIME_SLICE: Final = 0.002


class HandOver(CancelledError):
    """Stops work whose process is going away, so that another process carries it on."""


class Waiter(Protocol):
    """What a need may ask of its driver."""

    #: Stands in for cancellation, on an OS thread that cannot be cancelled.
    stop: Event | None

    def check(self) -> None:
        """Raises CancelledError if `stop` is set."""

    async def finish(self, work: Work[T], need: Any = None) -> T:
        """Run other work on the same event loop. `need` is what it has yielded already."""


class Need:
    __slots__ = ()

    #: False if it can be met only on an event loop.
    can_block = True
    #: True if it is met sooner by blocking, where nobody else depends on the event loop.
    prefers_to_block = False
    #: True if it stands for the user's own waiting, during which siblings should start.
    is_concurrent = False

    def block(self, driver: Waiter) -> Any:
        raise NotImplementedError

    def suspend(self, driver: Waiter) -> Awaitable[Any]:
        raise NotImplementedError


@coroutine
def other_tasks() -> Generator[None, None, None]:
    """Awaiting this gives the event loop's other tasks a turn."""
    yield
