"""The events of a run, and the queue that takes them to a stream's reader.

The run waits after each superstep until its events have been taken, so a reader who stops
iterating stops the run there.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from concurrent.futures import Future, wait
from operator import add
from threading import Event as Flag
from typing import Any, Final, NamedTuple

from .._core import engine
from .._needs import Need, Waiter
from .._program.commands import Update
from .._program.messages import add_messages, as_list
from .._program.states import without_marks
from .._thread.views import GraphResult
from .._values import Overwrite
from ..exceptions import InvalidArgumentError, SerializationError

DEFAULT_KINDS: Final = frozenset({"update", "custom", "retry", "interrupt", "result"})
_KINDS: Final = DEFAULT_KINDS | {"values"}

# How far a run may get ahead of its reader within one superstep.
_MAX_BACKLOG: Final = 4096
_CLOSE_CHECK_SECONDS: Final = 0.05


class Event(NamedTuple):
    """Something that happened in a run, from `stream` or `astream`.

    `kind` says what `data` is: a task's "update", what a node emitted ("custom"), the details of a
    "retry", the Question of an "interrupt", the state ("values"), or the GraphResult ("result").
    """

    kind: str
    step: int
    #: Inside a subgraph, "subgraph/node". None for "values" and "result".
    node: str | None
    data: Any


_new_event: Final = tuple.__new__


def check_kinds(kinds: Iterable[str] | None) -> frozenset[str]:
    chosen = (
        DEFAULT_KINDS if kinds is None else frozenset([kinds] if isinstance(kinds, str) else kinds)
    )
    for kind in chosen - _KINDS:
        raise InvalidArgumentError(f"unknown kind of event {kind!r}: use any of {sorted(_KINDS)}")
    return chosen


class EventQueue:
    """It holds events, marks for the reader to resolve in passing, and at last None."""

    def __init__(self, kinds: frozenset[str]) -> None:
        self.kinds = kinds
        self.closed = Flag()
        #: How many events were put since the last mark.
        self.unread = 0

    def push(self, item: Any) -> None:
        raise NotImplementedError

    def put(self, kind: str, step: int, node: str | None, data: Any) -> None:
        if kind in self.kinds:
            self.unread += 1
            self.push(_new_event(Event, (kind, step, node, data)))

    def emit(self, step: int, node: str, data: Any) -> None:
        if self.closed.is_set():
            raise asyncio.CancelledError
        if "custom" in self.kinds:
            # Not through `put`: tokens come by the thousand, and the call would cost a fifth.
            if type(data) is not str and type(data) is not int:
                data = _detached(data)
            self.unread += 1
            self.push(_new_event(Event, ("custom", step, node, data)))
            if self.unread > _MAX_BACKLOG and not self.shares_this_thread():
                self.block_until_read()

    def put_updates(
        self, step: int, node: str, updates: list[Update], reducers: dict[str, Any]
    ) -> None:
        if "update" in self.kinds:
            updates = list(map(without_marks, updates))
            for update in updates if len(updates) == 1 else _merged(updates, reducers):
                self.unread += 1
                self.push(_new_event(Event, ("update", step, node, _detached(update))))

    def put_result(self, step: int, result: GraphResult) -> None:
        for question in result.interrupts:
            self.put("interrupt", step, question.node, question)
        self.put("result", step, None, result)

    def after_step(self) -> Need | None:
        """To wait until every event so far has been taken, and the next one is asked for."""
        if self.closed.is_set():
            raise asyncio.CancelledError
        return _Read(self) if self.unread else None

    def within_step(self) -> Need | None:
        """To give the reader a chance."""
        return self.after_step() if self.unread > _MAX_BACKLOG or self.closed.is_set() else None

    def shares_this_thread(self) -> bool:
        """Whether the reader needs this very OS thread, to hear what a node emits."""
        return False

    def block_until_read(self) -> None:
        mark = self._mark()
        while not self.closed.is_set() and not wait([mark], _CLOSE_CHECK_SECONDS).done:
            pass

    def until_read(self) -> Awaitable[None]:
        return asyncio.wrap_future(self._mark())

    def _mark(self) -> Future[None]:
        mark: Future[None] = Future()
        self.unread = 0
        self.push(mark)
        return mark


class _Read(Need):
    __slots__ = ("_events",)

    def __init__(self, events: EventQueue) -> None:
        self._events = events

    def block(self, driver: Waiter) -> None:
        self._events.block_until_read()
        if self._events.closed.is_set():
            raise asyncio.CancelledError

    def suspend(self, driver: Waiter) -> Awaitable[None]:
        return self._events.until_read()


def _merged(updates: list[Update], reducers: dict[str, Any]) -> list[Update]:
    """A subgraph's writes as few updates as have the same effect. No reducer of a user's is run."""
    last: dict[str, Any] = {}
    merged: list[Update] = [last]
    for update in map(_detached, updates):
        for key, value in (update or {}).items():
            reducer, earlier = reducers.get(key), last.get(key)
            if key not in last or reducer is None or type(value) is Overwrite:
                last[key] = value
            elif type(earlier) is not Overwrite and reducer in ("append", add_messages):
                last[key] = as_list(earlier)
                last[key] += as_list(value)
            elif reducer in ("add", add) and type(earlier) is type(value) in (int, str, list):
                last[key] += value
            else:
                merged.append(last := {key: value})
    return merged


def _detached(value: Any) -> Any:
    """So that neither the run nor the consumer sees what the other does to it later."""
    try:
        return engine.copy_value(value)
    except SerializationError:
        return value
