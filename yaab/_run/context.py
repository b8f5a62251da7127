"""What a node can know about its run, and what it can ask of it."""

import asyncio
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any, TypeVar, overload
from uuid import uuid4

from .._program.nodes import Node
from .._thread.waits import answers_of
from ..exceptions import Interrupt, InvalidArgumentError, SerializationError, ThreadStateError
from .drivers import FOR_ASYNC_CALLERS, FOR_SYNC_CALLERS
from .scope import Scope

T = TypeVar("T")


class GraphContext:
    """What a node can know about its run, and what it can ask of it.

    A node gets one if it has a second required parameter, or one named `ctx`:

        def approve(state, ctx):
            return {"approved": ctx.interrupt(f"Pay {state['amount']}?")}

    One made by hand, to test a node, has no run: `emit` does nothing and `once` just calls.

    Attributes:
        thread_id: The id of the thread that is being run.
        deps: Whatever the caller passed as `deps`. It is never saved.
        attempt: Which try of the node this is, counting from 1.
        timeout: The seconds that this attempt may take, or None.
    """

    __slots__ = ("attempt", "deps", "thread_id", "timeout")

    def __init__(self, thread_id: str = "default", deps: Any = None) -> None:
        self.thread_id = thread_id
        self.deps = deps
        self.attempt = 1
        self.timeout: float | None = None

    @property
    def idempotency_key(self) -> str:
        """The same for every try of this task, across pauses and crashes, and for no other task."""
        return uuid4().hex

    def interrupt(self, value: Any = None) -> Any:
        """Pause the run with `value` as the question.

        On resume the node runs again from its start, and this call returns the answer. A node's
        calls get their answers in the order in which it makes them.
        """
        raise Interrupt(value)

    def emit(self, data: Any) -> None:
        """Send a "custom" event to whoever streams this run. It is not saved."""

    def once(self, name: str, fn: Callable[[], T]) -> T:
        """Call `fn` and store its result, or return the result that this task stored before.

        A crash between the call and the write can still repeat it, so pass `idempotency_key` to
        the service that `fn` calls.
        """
        return fn()

    @overload
    async def aonce(self, name: str, fn: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def aonce(self, name: str, fn: Callable[[], T]) -> T: ...
    async def aonce(self, name: str, fn: Callable[[], Any]) -> Any:
        """`once` for async nodes. `fn` may be sync or async."""
        return await _call(fn)


class AttemptContext(GraphContext):
    """The context of one attempt of a task."""

    __slots__ = (
        "_answers",
        "_key",
        "_node",
        "_once_locks",
        "_scope",
        "_step",
        "may_repeat",
        "pause",
    )

    def __init__(self, scope: Scope, node: Node, key: str, number: int) -> None:
        request = scope.run.request
        self.thread_id, self.deps = request.thread_id, request.deps
        self.attempt, self.timeout = number, node.timeout
        self._scope, self._node, self._key, self._step = scope, node, key, scope.step
        self._answers: list[Any] | None = None
        self._once_locks: dict[str, asyncio.Lock] | None = None
        #: Kept here as well as raised, so that a node that swallows it still pauses.
        self.pause: Interrupt | None = None
        #: False once a retry would repeat the very effect that `once` is there to protect.
        self.may_repeat = True

    @property
    def idempotency_key(self) -> str:
        return self._live().digest(16, self._key)

    def interrupt(self, value: Any = None) -> Any:
        if self._answers is None:
            task = self._scope.progress_of(self._key) if self._scope.step == self._step else {}
            # Copies, so that what one attempt does to an answer is not seen by the next.
            self._answers = self._scope.run.engine.copy_value(answers_of(task)) if task else []
        if self._answers:
            return self._answers.pop(0)
        if self.pause is None:
            self.pause = Interrupt(value)
        raise self.pause

    def emit(self, data: Any) -> None:
        scope = self._scope
        if (events := scope.run.events) is not None:
            step = scope.step if scope.outer is None else scope.thread_step
            events.emit(step + 1, scope.prefix + self._node.name, data)

    def once(self, name: str, fn: Callable[[], T]) -> T:
        if name not in self._results(name):
            result = fn()
            if isawaitable(result):
                getattr(result, "close", lambda: None)()
                raise InvalidArgumentError("once takes a sync function; use `await ctx.aonce(...)`")
            self._remember(name, result)
            if stored := self._scope.run.recorder.flush():
                stored.block(FOR_SYNC_CALLERS)
        value: T = self._recall(name)
        return value

    async def aonce(self, name: str, fn: Callable[[], Any]) -> Any:
        if self._once_locks is None:
            self._once_locks = {}
        async with self._once_locks.setdefault(name, asyncio.Lock()):
            if name not in self._results(name):
                self._remember(name, await _call(fn))
                if stored := self._scope.run.recorder.flush():
                    await stored.suspend(FOR_ASYNC_CALLERS)
        return self._recall(name)

    def _live(self) -> Scope:
        if self._scope.step != self._step:
            raise ThreadStateError(f"the context of node {self._node.name!r} outlived its step")
        return self._scope

    def _results(self, name: str) -> dict[str, Any]:
        if self.pause is not None:
            raise self.pause
        if not isinstance(name, str):
            raise InvalidArgumentError(f"once takes a str as its name, not {type(name).__name__}")
        return self._live().progress_of(self._key).get("once", {})

    def _recall(self, name: str) -> Any:
        scope = self._live()
        return scope.run.engine.copy_value(scope.progress_of(self._key)["once"][name])

    def _remember(self, name: str, result: Any) -> None:
        try:
            result = self._live().savable(result, self._node, f"once {name}")
        except SerializationError:
            self.may_repeat = False
            raise
        recorder = self._scope.run.recorder
        with recorder.lock:
            recorder.changing().remember(self._key, str.__str__(name), result)


async def _call(fn: Callable[[], Any]) -> Any:
    result = fn()
    return await result if isawaitable(result) else result


def interrupt(ctx: GraphContext, value: Any = None) -> Any:
    """Pause the run with `value` as the question, and on resume return the answer.

    It is the same as `ctx.interrupt(value)`.
    """
    return ctx.interrupt(value)
