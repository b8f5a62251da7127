"""Tells a page how a thread stands, or a list of threads, at once and then at each change.

A watcher has no cursor. Each "state" event replaces all that came before it, and is followed by
the tokens of the tasks whose results it lacks. So a reader that starts again has lost nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Generic, TypeVar

from ..._core import decode_checkpoint
from ..._needs import Work
from ..._run import editing
from ..._run.admission import check_graph
from ..._run.delivery import Delivery, thread_topic
from ..._run.drivers import FOR_ASYNC_CALLERS, drive
from ..._run.events import Event
from ..._run.runtime import Runtime
from ..._storage.event_store import PAGE, Page, events_topic
from ..._storage.listing import ThreadInfo
from ..._storage.loading import Checkpoint
from ..._storage.signals import Alarm
from ..._storage.storage import Storage
from ..._thread.format2 import tasks_in
from ..._thread.letters import INPUTS, Letter, of_kind
from ..._thread.outcomes import is_finished
from ..._thread.snapshot import supersteps_at
from ..._thread.views import StateSnapshot
from .reading import FollowedEvent, has_expired
from .stored import KIND, TASK, Packed, batch_in, events_after, outbox_of, value_of

Item = TypeVar("Item")


@dataclass(frozen=True)
class WatchedState(StateSnapshot):
    """A thread as `watch` gives it.

    Attributes:
        queued: The inputs that were submitted and have not been started, oldest first.
    """

    queued: list[Any] = field(default_factory=list)


class Watcher(ABC, Generic[Item]):
    """Gives items for as long as somebody iterates."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._storage = runtime, runtime.storage

    def items(self) -> Generator[Item, None, None]:
        with self._listening():
            while True:
                yield from drive(self._runtime.with_classes(self._next_items()))

    async def async_items(self) -> AsyncGenerator[Item, None]:
        finish, with_classes = FOR_ASYNC_CALLERS.finish, self._runtime.with_classes
        with self._listening():
            while True:
                for item in await finish(with_classes(self._next_items())):
                    yield item

    @abstractmethod
    def _listening(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _next_items(self) -> Work[list[Item]]:
        """Waits for some."""


class Tokens:
    """What one run's tasks have emitted, less what is void or has become part of the state."""

    def __init__(self, storage: Storage, thread_id: str, run: str, log: int) -> None:
        self._storage, self._thread_id, self.names = storage, thread_id, (run, log)
        self._next_chunk, self._number = 1, 0
        self.kept: list[Packed] = []

    def read(self, fields: Any) -> Work[list[Packed]]:
        """The events of any kind that are new in the log, or in the outbox of `fields`."""
        events: list[Packed] = []
        (run, log), bodies = self.names, None
        while bodies is None or len(bodies) == PAGE:
            bodies = yield self._storage.events.read(Page(self._thread_id, log, self._next_chunk))
            for batch in map(batch_in, bodies):
                if batch.run != run or batch.first > self._number + 1:
                    return events  # The thread was deleted, or the log has expired.
                events += self._add(batch.events[self._number + 1 - batch.first :])
                self._next_chunk += 1
        return events + self._add(events_after(self._number, outbox_of(fields)[0]))

    def drop_stored(self, step: int, fields: Any, status: str) -> None:
        """The state of a thread that waits also has the updates of the finished siblings."""
        folded = supersteps_at(fields, step)
        tasks = tasks_in(fields) if status in ("paused", "waiting") else {}
        shown = {f"{folded + 1}:{key}" for key, task in tasks.items() if is_finished(task)}

        def is_stored(task: str) -> bool:
            return int(task.partition(":")[0]) <= folded or task.partition("/")[0] in shown

        self.kept = [event for event in self.kept if not is_stored(event[TASK])]

    def _add(self, events: list[Packed]) -> list[Packed]:
        self._number += len(events)
        for event in events:
            if event[KIND] == "custom":
                self.kept.append(event)
            elif event[KIND] == "reset":
                self.kept = [kept for kept in self.kept if kept[TASK] != event[TASK]]
        return events


class ThreadWatcher(Watcher[Event]):
    """Gives one thread's "state" and "custom" events.

    It reads the log after each look, so it has every token that the thread's state accounts for.
    """

    def __init__(self, runtime: Runtime, thread_id: str) -> None:
        super().__init__(runtime)
        self._thread_id = thread_id
        self._alarm = Alarm(self._storage.signals, events_topic(thread_id))
        self._look_at = 0.0
        # What the last look found.
        self._stored: Checkpoint | None = None
        self._fields: Any = None
        self._status = ""
        self._queued: list[Letter] = []
        self._tokens: Tokens | None = None
        #: Stands for the last state that was given, or is None before the first.
        self._given: object = None

    @contextmanager
    def _listening(self) -> Iterator[None]:
        unsubscribe = self._storage.signals.subscribe(thread_topic(self._thread_id), self._hear)
        try:
            with self._alarm:
                yield
        finally:
            unsubscribe()

    def _hear(self) -> None:
        self._look_at = 0.0
        self._alarm.ring()

    def _next_items(self) -> Work[list[Event]]:
        while True:
            if self._given is not None:
                yield self._alarm.wait()
            if self._status != "running" or monotonic() >= self._look_at:
                yield from self._look()
            new = yield from self._read_log()
            kinds = {event[KIND] for event in new}
            if "update" in kinds:  # The thread has a step that the last look may have missed.
                self._hear()
            if "reset" in kinds or self._given != self._summary():
                return self._from_the_start()
            if "custom" in kinds:
                return [_custom(event) for event in new if event[KIND] == "custom"]

    def _look(self) -> Work[None]:
        self._look_at = monotonic() + 0.9 * self._storage.signals.poll_seconds
        delivery = Delivery(self._storage, self._thread_id)
        yield from delivery.fetch()
        self._stored = stored = yield from delivery.load()
        if stored is None:
            self._fields, self._status, self._queued, self._tokens = None, "", [], None
            return
        check_graph(stored, self._runtime.program.name)
        self._fields = fields = stored.fields()
        self._status = stored.current_status()
        self._queued = of_kind(delivery.live(fields), INPUTS)
        if (
            "outbox" not in fields
            or self._status in ("done", "queued")
            or (yield from has_expired(self._storage, fields))
        ):
            self._tokens = None
            return
        names = fields["run"], fields["outbox"]["log"]
        if self._tokens is None or self._tokens.names != names:
            self._tokens = Tokens(self._storage, self._thread_id, *names)

    def _read_log(self) -> Work[list[Packed]]:
        return [] if self._tokens is None else (yield from self._tokens.read(self._fields))

    def _summary(self) -> object:
        """It leaves out the progress within a superstep, or each sibling would cost a state."""
        if (stored := self._stored) is None:
            return ()
        place = (self._fields.get("run"), stored.step) if self._status == "running" else stored.head
        return place, self._status, [letter.position for letter in self._queued]

    def _from_the_start(self) -> list[Event]:
        self._given = self._summary()
        if (stored := self._stored) is None:
            return [Event("state", 0, None, None)]
        tokens: list[Packed] = []
        if self._tokens is not None:
            self._tokens.drop_stored(stored.step, self._fields, self._status)
            tokens = self._tokens.kept
        view = editing.view(self._runtime.program, self._storage, stored, is_newest=True)
        queued = [decode_checkpoint(letter.body["inputs"]) for letter in self._queued]
        state = WatchedState(**vars(view), queued=queued)
        self._look_at = 0.0  # A checkpoint gives only one snapshot.
        return [Event("state", stored.step, None, state), *map(_custom, tokens)]


def _custom(packed: Packed) -> Event:
    kind, step, node, task, data = packed
    event = FollowedEvent(kind, step, node, value_of(data))
    event.task = task
    return event


class ListWatcher(Watcher[list[ThreadInfo]]):
    """Gives the pages that `list_threads` gives. The threads on the last one wake it."""

    def __init__(self, runtime: Runtime, list_threads: Callable[[], list[ThreadInfo]]) -> None:
        super().__init__(runtime)
        self._list_threads = list_threads
        self._alarm = Alarm(self._storage.signals)
        self._subscriptions: dict[str, Callable[[], None]] = {}
        self._given: list[ThreadInfo] | None = None

    @contextmanager
    def _listening(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._listen_to(set())

    def _next_items(self) -> Work[list[list[ThreadInfo]]]:
        while True:
            if self._given is not None:
                yield self._alarm.wait()
            page: list[ThreadInfo] = yield self._storage.calling(self._list_threads)
            if page != self._given:
                self._given = page
                self._listen_to({thread.thread_id for thread in page})
                return [page.copy()]

    def _listen_to(self, ids: set[str]) -> None:
        subscriptions, signals = self._subscriptions, self._storage.signals
        for thread_id in subscriptions.keys() - ids:
            subscriptions.pop(thread_id)()
        for thread_id in ids - subscriptions.keys():
            subscriptions[thread_id] = signals.subscribe(thread_topic(thread_id), self._alarm.ring)
