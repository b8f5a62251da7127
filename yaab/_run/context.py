"""What a node can know about its run, and what it can ask of it."""

import asyncio
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar, overload
from uuid import uuid4

from ..exceptions import Interrupt, InvalidArgumentError, SerializationError, ThreadStateError

if TYPE_CHECKING:
    from .._program.topology import Node
    from .tasks import Tasks

T = TypeVar("T")


class GraphContext:
    """Given to a node that has a second required parameter, or one named `ctx`.

    One made by hand, to test a node, has no run: `emit` does nothing and `once` just calls.
    """

    __slots__ = (
        "_answers",
        "_index",
        "_node",
        "_once_locks",
        "_pause",
        "_step",
        "_tasks",
        "_unsavable",
        "attempt",
        "deps",
        "thread_id",
        "timeout",
    )

    _node: "Node"
    _index: int
    _step: int

    def __init__(self, thread_id: str = "default", deps: Any = None) -> None:
        self.thread_id = thread_id
        #: Whatever the caller passed as `deps`. It is never saved.
        self.deps = deps
        #: 1 for the first try.
        self.attempt = 1
        #: The seconds that this attempt may take, or None.
        self.timeout: float | None = None
        self._tasks: Tasks | None = None
        self._answers: list[Any] | None = None
        self._once_locks: dict[str, asyncio.Lock] | None = None
        # Kept here as well as raised, so that a node that swallows it still pauses.
        self._pause: Interrupt | None = None
        self._unsavable = False

    @property
    def idempotency_key(self) -> str:
        """The same for every try of this task, across pauses and crashes, and for no other task."""
        return uuid4().hex if self._tasks is None else self._live().idempotency_key(self._index)

    def interrupt(self, value: Any = None) -> Any:
        """Pause the run with `value` as the question.

        On resume the node runs again from its start, and this call returns the answer. A node's
        calls get their answers in the order in which it makes them.
        """
        if self._answers:
            return self._answers.pop(0)
        if self._pause is None:
            self._pause = Interrupt(value)
        raise self._pause

    def emit(self, data: Any) -> None:
        """Send a "custom" event to whoever streams this run. It is not saved."""
        tasks = self._tasks
        if tasks is not None and tasks.feed is not None:
            tasks.feed.emit(tasks.ledger.step + 1, tasks.scope + self._node.name, data)

    def once(self, name: str, fn: Callable[[], T]) -> T:
        """Call `fn` and store its result, or return the result that this task stored before."""
        if self._tasks is None:
            return fn()
        if (stored := self._recall(name)) is None:
            result = fn()
            if isawaitable(result):
                getattr(result, "close", lambda: None)()
                raise InvalidArgumentError("once takes a sync function; use `await ctx.aonce(...)`")
            stored = self._remember(name, result)
            self._tasks.ledger.flush(blocking=True)
        value: T = self._tasks.copy(stored[0])
        return value

    @overload
    async def aonce(self, name: str, fn: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def aonce(self, name: str, fn: Callable[[], T]) -> T: ...
    async def aonce(self, name: str, fn: Callable[[], Any]) -> Any:
        """`once` for async nodes. `fn` may be sync or async."""
        if self._tasks is None:
            return await _call(fn)
        if self._once_locks is None:
            self._once_locks = {}
        async with self._once_locks.setdefault(name, asyncio.Lock()):
            if (stored := self._recall(name)) is None:
                stored = self._remember(name, await _call(fn))
                if waiting := self._tasks.ledger.flush(blocking=False):
                    await waiting
        return self._tasks.copy(stored[0])

    def _live(self) -> "Tasks":
        if self._tasks is None or self._tasks.step != self._step:
            raise ThreadStateError(f"the context of node {self._node.name!r} outlived its step")
        return self._tasks

    def _once_key(self, name: str) -> str:
        if not isinstance(name, str):
            raise InvalidArgumentError(f"once takes a str as its name, not {type(name).__name__}")
        return f"{self._live().key_of(self._index)}:{name}"

    def _recall(self, name: str) -> list[Any] | None:
        if self._pause is not None:
            raise self._pause
        stored: list[Any] | None = self._live().ledger.get("once", self._once_key(name))
        return stored

    def _remember(self, name: str, result: Any) -> list[Any]:
        tasks = self._live()
        try:
            stored = [tasks.savable(result, self._node, f"once {name}")]
        except SerializationError:
            # A retry would repeat the very effect that `once` is there to protect.
            self._unsavable = True
            raise
        tasks.ledger.put("once", self._once_key(name), stored)
        return stored


async def _call(fn: Callable[[], Any]) -> Any:
    result = fn()
    return await result if isawaitable(result) else result


def interrupt(ctx: GraphContext, value: Any = None) -> Any:
    """The same as `ctx.interrupt(value)`."""
    return ctx.interrupt(value)
