"""The events of a run, and the queue that takes them to a stream's reader.

The run waits after each superstep until its events have been taken, so a reader who stops
iterating stops the run there.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from operator import add
from typing import Any, Final, NamedTuple

from .._core import engine
from .._needs import Need, Waiter
from .._program.commands import Update
from .._program.messages import add_messages, as_list
from .._program.states import without_marks
from .._storage.journal import Journal
from .._thread.views import GraphResult
from .._values import Overwrite
from ..exceptions import InvalidArgumentError, SerializationError
from .loops import call_on
from .needs import PARK, TURN
from .threads import Stop, Stopped, new_bell

DEFAULT_KINDS: Final = frozenset({"update", "custom", "retry", "interrupt", "result"})
_KINDS: Final = DEFAULT_KINDS | {"values"}

# How far a run may get ahead of its reader within one superstep.
_MAX_BACKLOG: Final = 4096


class Event(NamedTuple):
    """Something that happened in a run, from `stream` or `follow`, or their async twins.

    `kind` says what `data` is: a task's "update", what a node emitted ("custom"), the details of a
    "retry", the Question of an "interrupt", the state ("values"), or the GraphResult ("result").
    """

    kind: str
    step: int
    #: Inside a subgraph, "subgraph/node". None for "values" and "result".
    node: str | None
    data: Any

    @property
    def cursor(self) -> str | None:
        """Give it to `follow` as `after`, to go on behind this event. None from `stream`."""
        return None

    @property
    def task(self) -> str | None:
        """From `follow`, the task that it is about. A "reset" voids that task's tokens."""
        return None


_new_event: Final = tuple.__new__


def check_kinds(kinds: Iterable[str] | None) -> frozenset[str]:
    chosen = (
        DEFAULT_KINDS if kinds is None else frozenset([kinds] if isinstance(kinds, str) else kinds)
    )
    for kind in chosen - _KINDS:
        raise InvalidArgumentError(f"unknown kind of event {kind!r}: use any of {sorted(_KINDS)}")
    return chosen


class EventQueue:
    """It holds events, and after those of each superstep a note of how the run stands."""

    #: Whether the reader is stepping the run, and so gets nothing until that is parked.
    is_inline = False
    #: That of an async reader.
    loop: asyncio.AbstractEventLoop | None = None

    def __init__(
        self, kinds: frozenset[str], stop: Stop, on_claim: Callable[[Journal, Stop], None]
    ) -> None:
        self.kinds = kinds
        self.items: deque[Any] = deque()
        self.stopped = stop.reasons
        #: To be called once the run has begun to claim its thread, with what `Run.stop` sets.
        self.on_claim: Callable[[Journal, Stop], None] | None = on_claim
        self._has_news = False
        # What wakes the reader, and those who wait for room.
        self._readers: list[Callable[[], None]] = []
        self._writers: list[Callable[[], None]] = []
        stop.listeners[partial(_wake, self._writers)] = None

    def push(self, item: Any) -> None:
        self.items.append(item)
        if self._readers:
            _wake(self._readers)

    def await_item(self, wake: Callable[[], None]) -> bool:
        """For a reader that has taken everything. False if there is an item after all."""
        self._readers.append(wake)
        _wake(self._writers)
        return not self.items

    def put(self, kind: str, step: int, node: str | None, data: Any) -> None:
        if kind in self.kinds:
            self._has_news = True
            self.push(_new_event(Event, (kind, step, node, data)))

    def emit(self, step: int, node: str, data: Any) -> None:
        if self.stopped:
            if type(self.stopped[0]) is Stopped:  # That lets sync nodes finish.
                return
            raise asyncio.CancelledError
        if "custom" in self.kinds:
            # Not through `put`: tokens come by the thousand, and the calls would cost a third.
            if type(data) is not str and type(data) is not int:
                data = _detached(data)
            self._has_news = True
            self.items.append(_new_event(Event, ("custom", step, node, data)))
            if self._readers:
                _wake(self._readers)
            if len(self.items) > _MAX_BACKLOG and self._may_block():
                self.block_for_room()

    def put_updates(
        self, step: int, node: str, updates: list[Update], reducers: dict[str, Any]
    ) -> None:
        if "update" in self.kinds:
            for update in updates_to_show(updates, reducers):
                self._has_news = True
                self.push(_new_event(Event, ("update", step, node, _detached(update))))

    def put_result(self, step: int, result: GraphResult) -> None:
        for question in result.interrupts:
            self.put("interrupt", step, question.node, question)
        self.put("result", step, None, result)

    def after_step(self) -> Need | None:
        """To wait until every event so far has been taken, and the next one is asked for."""
        if self.stopped:
            return TURN
        has_news, self._has_news = self._has_news, False
        return PARK if has_news else None

    def within_step(self) -> Need | None:
        """To give the reader a chance."""
        if self.is_inline or self.stopped:
            return self.after_step()
        if self.is_full():
            return _Room(self)
        shares_loop = self.loop is not None and self.loop is asyncio._get_running_loop()
        return TURN if shares_loop and self.items else None

    def is_full(self) -> bool:
        return len(self.items) > _MAX_BACKLOG and not self.stopped

    def block_for_room(self) -> None:
        bell = new_bell()
        while self._await_room(bell.ring):
            bell.wait()

    async def room(self) -> None:
        has_room = asyncio.Event()
        if self._await_room(partial(call_on, asyncio.get_running_loop(), has_room.set)):
            await has_room.wait()

    def _await_room(self, wake: Callable[[], None]) -> bool:
        self._writers.append(wake)
        return self.is_full()

    def _may_block(self) -> bool:
        """An async node waits at its next `await`. Only one that has none holds its loop up."""
        if asyncio._get_running_loop() is None:
            return not self.is_inline
        return self.loop is None and not self.is_inline and len(self.items) > 2 * _MAX_BACKLOG


def _wake(sleepers: list[Callable[[], None]]) -> None:
    while sleepers:
        try:
            wake = sleepers.pop()
        except IndexError:  # Another OS thread took the last one.
            return
        wake()


class _Room(Need):
    __slots__ = ("_events",)

    def __init__(self, events: EventQueue) -> None:
        self._events = events

    def block(self, driver: Waiter) -> None:
        self._events.block_for_room()

    def suspend(self, driver: Waiter) -> Awaitable[None]:
        return self._events.room()


def updates_to_show(updates: list[Update], reducers: dict[str, Any]) -> list[Update]:
    """The data of a task's "update" events."""
    updates = list(map(without_marks, updates))
    return updates if len(updates) == 1 else _merged(updates, reducers)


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
