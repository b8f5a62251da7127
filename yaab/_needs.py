"""How work says what it has to wait for, without knowing who does the waiting.

Work is a generator. It yields a `Need`, or an awaitable of the user's, and is resumed with the
result or the exception. A driver (see _run/drivers.py) blocks for it or suspends on an event loop,
whichever suits the caller. So one piece of logic serves `invoke` and `ainvoke`.
"""

import sys
from asyncio import CancelledError, _get_running_loop
from collections.abc import Awaitable, Generator
from types import coroutine
from typing import Any, Final, Protocol, TypeAlias, TypeVar

from .exceptions import InvalidArgumentError

T = TypeVar("T")

Work: TypeAlias = Generator[Any, Any, T]

#: How long work that need not wait may keep an event loop to itself.
TIME_SLICE: Final = 0.002


class HandOver(CancelledError):
    """Stops work whose process is going away, so that another process carries it on."""


class Waiter(Protocol):
    """What a need may ask of its driver."""

    @property
    def stop(self) -> object:
        """Stands in for cancellation, on an OS thread that cannot be cancelled. It may be None."""

    def check(self) -> None:
        """Raises CancelledError if `stop` is set."""


class Need:
    __slots__ = ()

    #: False if it can be met only on an event loop.
    can_block = True
    #: True if it stands for the user's own waiting, during which siblings should start.
    is_concurrent = False

    def block(self, driver: Waiter) -> Any:
        raise NotImplementedError

    def suspend(self, driver: Waiter) -> Awaitable[Any]:
        raise NotImplementedError


def require_asyncio() -> None:
    if _get_running_loop() is None:
        if "trio" not in sys.modules:
            raise InvalidArgumentError("the async methods need a running asyncio event loop")
        raise InvalidArgumentError(
            "Trio is not supported, as the async methods need asyncio; under trio, call the sync "
            "ones with `await trio.to_thread.run_sync(app.invoke, inputs)`"
        )


@coroutine
def other_tasks() -> Generator[None, None, None]:
    """Awaiting this gives the event loop's other tasks a turn."""
    yield
