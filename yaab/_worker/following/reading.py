"""Gives a run's events to whoever iterates over `follow` or `afollow`."""

from collections.abc import AsyncGenerator, Generator
from contextlib import ExitStack
from time import monotonic
from typing import Any, Final
from zlib import crc32

from ..._needs import Work
from ..._run.delivery import thread_topic
from ..._run.drivers import FOR_ASYNC_CALLERS, drive
from ..._run.events import DEFAULT_KINDS, Event
from ..._run.runtime import Runtime
from ..._storage.event_store import PAGE, Page, events_topic
from ..._storage.signals import Alarm
from ..._storage.storage import Storage
from ..._thread.format2 import tasks_in
from ..._thread.views import result_of
from ..._thread.waits import open_questions, ticket_of
from ...exceptions import InvalidArgumentError, ThreadStateError, YaabError
from ..results import cancelled, failed
from .cursors import Place, cursor_at, place_in, seed_of
from .locating import Locator, Sighting
from .stored import Packed, batch_in, events_after, expires_at, has_ended, outbox_of, value_of

KINDS: Final = DEFAULT_KINDS | {"reset"}


class FollowedEvent(Event):
    """An Event that has a cursor. It unpacks into the same four fields."""

    cursor: str = ""
    task: str | None = None


def check_kinds(kinds: Any) -> frozenset[str]:
    chosen = KINDS if kinds is None else frozenset([kinds] if isinstance(kinds, str) else kinds)
    if "values" in chosen:
        raise InvalidArgumentError(
            "follow has no 'values' events, as they would store the whole state again at each "
            "step; call get_state or history for the state"
        )
    for kind in chosen - KINDS:
        raise InvalidArgumentError(f"unknown kind of event {kind!r}: use any of {sorted(KINDS)}")
    return chosen


def has_expired(storage: Storage, fields: Any) -> Work[bool]:
    """Whether the events of the snapshot's run are no longer to be given."""
    if not has_ended(fields) or (expiry := expires_at(fields)) is None:
        return False
    if need := storage.clock.refresh():
        yield need
    return expiry <= storage.clock.now()


class Follower:
    """It looks at the thread before it reads the log, so the log has all that the outbox lacks."""

    def __init__(self, runtime: Runtime, thread_id: str, after: str | None, kinds: Any) -> None:
        self._runtime, self._storage, self._thread_id = runtime, runtime.storage, thread_id
        self._kinds, self._after = check_kinds(kinds), after
        self._start = Place(0, 0) if after is None else place_in(after)
        self._locator = Locator(runtime, thread_id, None if after is None else self._start.log)
        self._alarm = Alarm(self._storage.signals, events_topic(thread_id))
        #: The run's name once it has been seen, and its log once it has one.
        self._run: str | None = None
        self._log: int | None = None
        self._seed = 0
        #: The number of the last event that was given, and of the last that is known to exist.
        self._number, self._known = self._start.number, 0
        self._next_chunk = 1
        #: What the last look found, until the log has been read to its end.
        self._sighting: Sighting | None = None
        self._look_at = 0.0
        self._is_caught_up = self._has_ended = False
        self._error: YaabError | None = None

    def events(self) -> Generator[Event, None, None]:
        with self._listening():
            while events := drive(self._runtime.with_classes(self._next_events())):
                yield from events

    async def async_events(self) -> AsyncGenerator[Event, None]:
        finish, with_classes = FOR_ASYNC_CALLERS.finish, self._runtime.with_classes
        with self._listening():
            while events := await finish(with_classes(self._next_events())):
                for event in events:
                    yield event

    def _listening(self) -> ExitStack:
        stack = ExitStack()
        stack.enter_context(self._alarm)
        stack.callback(self._storage.signals.subscribe(thread_topic(self._thread_id), self._hear))
        return stack

    def _hear(self) -> None:
        self._look_at = 0.0
        self._alarm.ring()

    def _next_events(self) -> Work[list[Event]]:
        """Waits for some. There are none once the run has ended or opened a question."""
        while not self._has_ended:
            if self._is_caught_up:
                yield self._alarm.wait()
                if self._log is None or monotonic() >= self._look_at:
                    yield from self._look()
            elif self._run is None:
                yield from self._look()
            events = yield from self._read_log()
            if self._is_caught_up and self._sighting is not None:
                sighting, self._sighting = self._sighting, None
                events += self._read_thread(sighting)
            if events:
                return events
        if self._error is not None:
            raise self._error
        return []

    def _look(self) -> Work[None]:
        self._look_at = monotonic() + 0.9 * self._storage.signals.poll_seconds
        if (sighting := (yield from self._locator.look())) is None:
            return
        fields = sighting.fields
        run, log = fields.get("run", ""), fields.get("outbox", {}).get("log")
        if not self._run:  # A fork's run has no name until it is claimed.
            self._run, self._seed = run, seed_of(self._thread_id, run)
            seeds = [self._seed] if self._number else [self._seed, seed_of(self._thread_id, "")]
            if self._after not in (None, *(cursor_at(seed, *self._start) for seed in seeds)):
                raise self._unknown_cursor()
        elif run != self._run:
            raise ThreadStateError(f"thread {self._thread_id!r} was deleted, and its id used again")
        if self._log is None and log is not None:
            if (yield from has_expired(self._storage, fields)):
                if self._number or sighting.ending is not None:
                    raise self._expired()
                return  # It is about to be continued, with a new log.
            if self._number and log != self._start.log:
                raise self._expired()
            self._log = log
            yield from self._find_chunk()
        elif log != self._log:
            raise self._expired()
        self._sighting = sighting

    def _find_chunk(self) -> Work[None]:
        """The one that has the cursor's event, or else the last. No chunk is empty."""
        assert self._log is not None
        highest = self._number
        while self._next_chunk < highest:
            middle = (self._next_chunk + highest + 1) // 2
            bodies = yield self._storage.events.read(Page(self._thread_id, self._log, middle, 1))
            if bodies and batch_in(bodies[0]).first <= self._number:
                self._next_chunk = middle
            else:
                highest = middle - 1

    def _read_log(self) -> Work[list[Event]]:
        events: list[Event] = []
        bodies = []
        if self._log is not None:
            page = Page(self._thread_id, self._log, self._next_chunk)
            bodies = yield self._storage.events.read(page)
        self._is_caught_up = len(bodies) < PAGE
        for batch in map(batch_in, bodies):
            if batch.run != self._run or batch.first > self._number + 1:
                yield from self._look()
                raise self._expired()
            events += self._unpack(batch.events[self._number + 1 - batch.first :])
            self._next_chunk, self._known = self._next_chunk + 1, batch.last
        return events

    def _read_thread(self, sighting: Sighting) -> list[Event]:
        events: list[Event] = []
        if self._log is not None:
            numbered, count = outbox_of(sighting.fields)
            events = self._unpack(events_after(self._number, numbered))
            if self._number < count:
                raise self._expired()
            self._known = max(self._known, count)
        if self._number > self._known:  # The store has lost writes, or is an older copy.
            raise self._unknown_cursor()
        self._has_ended = sighting.ending is not None
        if sighting.ending == "failed":
            self._error = failed(self._thread_id, sighting.fields["error"])
        elif sighting.ending == "cancelled":
            self._error = cancelled(self._thread_id)
        elif self._has_ended:
            events += self._last_events(sighting)
        return events

    def _unpack(self, packed: list[Packed]) -> list[Event]:
        """These are the next events."""
        events: list[Event] = []
        seed, log = self._seed, self._log or 0
        for number, (kind, step, node, task, data) in enumerate(packed, self._number + 1):
            if kind in self._kinds:
                events.append(event := FollowedEvent(kind, step, node, value_of(data)))
                event.cursor, event.task = cursor_at(seed, log, number), task
        self._number += len(packed)
        return events

    def _last_events(self, sighting: Sighting) -> list[Event]:
        stored, start, events = sighting.stored, self._start, list[Event]()
        questions = open_questions(tasks_in(sighting.fields))
        stop = crc32(" ".join(ticket_of(wait) for _, _, wait in questions).encode())
        given = start.given if (start.number, start.stop) == (self._number, stop) else 0
        if given > len(questions) or self._kinds.isdisjoint(("interrupt", "result")):
            return []
        log = sighting.fields.get("started", 0) if self._log is None else self._log
        snapshot = stored.graph_snapshot()
        result = result_of(self._runtime.program, stored.step, snapshot, tasks_in(snapshot))
        made = [FollowedEvent("interrupt", stored.step, q.node, q) for q in result.interrupts]
        made.append(FollowedEvent("result", stored.step, None, result))
        for count, event in enumerate(made[given:], given + 1):
            if event.kind in self._kinds:
                event.cursor = cursor_at(self._seed, log, self._number, stop, count)
                events.append(event)
        return events

    def _unknown_cursor(self) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"the cursor {self._after!r} is unknown to thread {self._thread_id!r}; it may be "
            "another thread's, or from before this one was deleted. Follow with no cursor instead"
        )

    def _expired(self) -> YaabError:
        problem = (
            f"the events of that run of thread {self._thread_id!r} have expired, as they are kept "
            "only for the worker's keep_events; get_state and history still have its state"
        )
        if self._after is None:
            return ThreadStateError(problem)
        return InvalidArgumentError(f"the cursor {self._after!r} is too old: {problem}")
