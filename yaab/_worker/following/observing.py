"""Turns what happens in one of a worker's calls into events. It is that call's `EventLog`."""

from typing import Any, Final

from ..._core import encode_checkpoint
from ..._needs import Work
from ..._program.commands import Update
from ..._program.nodes import Node
from ..._run import saving
from ..._run.drivers import DRIVER
from ..._run.ending import describe
from ..._run.events import updates_to_show
from ..._run.scope import Scope
from ..._storage.event_store import PAGE, Page
from ..._thread.lifecycle import Call
from ..._thread.outcomes import is_finished, outcome_of
from ..._thread.snapshot import Outbox, supersteps_at
from ..._thread.waits import is_waiting
from ...exceptions import StorageError
from ..posting import frame_of
from .backlog import Backlog
from .stored import (
    KIND,
    NODE,
    STEP,
    TASK,
    Packed,
    batch_in,
    events_after,
    expires_at,
    frame_of_update,
    outbox_of,
)
from .writing import EventWriter

MAX_EVENT_BYTES: Final = 1 << 20
#: A str of up to this length cannot exceed that.
_SHORT_TEXT: Final = MAX_EVENT_BYTES // 8


class Observer:
    """_run/event_log.py says when each method is called."""

    _backlog: Backlog

    def __init__(self, writer: EventWriter) -> None:
        self._writer, self._storage = writer, writer.storage
        # Of the thread's current superstep, by task: the last thing that it emitted since it last
        # began, and whether its update is reported.
        self._emitted: dict[str, Packed] = {}
        self._reported: set[str] = set()
        #: By subgraph, the updates of a step that is folded and not yet saved.
        self._folded: dict[str, list[Packed]] = {}
        #: The number of the last event that is in an outbox.
        self._in_outbox = 0
        #: False until the backlog has all that the run's earlier calls left unlogged.
        self._is_taken_up = False

    def before_claim(self, scope: Scope) -> None:
        run, snapshot, writer = scope.run, scope.tracker.snapshot, self._writer
        self._journal, self._tracker = run.recorder.journal, scope.tracker
        expiry = expires_at(snapshot)
        if "outbox" not in snapshot or (expiry and expiry <= self._storage.clock.latest()):
            self._is_taken_up = True
            snapshot["outbox"] = {"log": scope.step, "chunks": 0, "first": 1, "events": []}
        snapshot["outbox"].pop("ended", None)
        snapshot["outbox"]["keep"] = writer.keep_ms
        names = snapshot["run"], snapshot["outbox"]["log"]
        self._backlog = Backlog(self._storage, run.recorder, *names, writer.hurry, writer.linger)
        writer.backlogs.add(self._backlog)

    def after_claim(self, scope: Scope) -> Work[None]:
        self._storage.events.attach(self._journal.thread_id, self._journal.owner)
        if not self._is_taken_up:
            yield from self._take_up_log(scope)
            self._is_taken_up = True

    def begin_step(self, scope: Scope) -> None:
        has_finished = scope.frontier.lone is None and scope.run.recorder.progress is not None
        if not (self._emitted or has_finished):
            return
        for index, node in enumerate(scope.frontier.nodes):
            key = scope.key_of(index)
            task = scope.progress_of(key)
            if not is_finished(task):
                if not is_waiting(task):
                    self.begin_again(scope, key)
            elif has_finished and self._task_id(scope, key) not in self._reported:
                self.report(scope, node, index, outcome_of(task).updates)

    def begin_again(self, scope: Scope, key: str) -> None:
        task = self._task_id(scope, key)
        self._reported.discard(task)
        if last := self._emitted.pop(task, None):
            details = encode_checkpoint({"task": task})
            self._backlog.add(["reset", last[STEP], last[NODE], task, details])

    def emit(self, scope: Scope, node: Node, key: str, data: Any) -> None:
        backlog = self._backlog
        if backlog.error is not None:
            raise backlog.error
        if type(data) is not str or len(data) > _SHORT_TEXT:
            data = frame_of(data, "event", MAX_EVENT_BYTES)
        task = self._task_id(scope, key)
        event = ["custom", scope.thread_step + 1, scope.prefix + node.name, task, data]
        self._emitted[task] = event
        backlog.add(event)
        if backlog.is_full():
            backlog.block_if_full()

    def retry(self, scope: Scope, name: str, key: str, details: dict[str, Any]) -> None:
        data = encode_checkpoint(details | {"error": describe(details["error"])})
        self._backlog.add(["retry", scope.thread_step + 1, name, self._task_id(scope, key), data])

    def is_full(self) -> bool:
        return self._backlog.is_full()

    async def room(self) -> None:
        await self._backlog.room()

    def catch_up(self, scope: Scope) -> Work[None]:
        """A run that is being stopped does not wait, and leaves its tokens in the outbox."""
        if self._backlog.is_behind() and not (scope.run.stopper.reasons or DRIVER.get().stopped):
            yield from self._backlog.caught_up()

    def report(self, scope: Scope, node: Node, index: int, updates: list[Update]) -> None:
        key = scope.key_of(index)
        self._reported.add(self._task_id(scope, key))
        self._backlog.add_updates(self._update_events(scope, node, key, updates))

    def before_fold(self, scope: Scope) -> None:
        events = []
        if (node := scope.frontier.lone) is not None:  # Siblings were reported as they finished.
            events = self._update_events(scope, node, scope.key_of(0), scope.shown or scope.updates)
        self._folded[scope.key] = events

    def after_fold(self, scope: Scope) -> Work[None]:
        try:
            yield from self.catch_up(scope)
        except GeneratorExit:
            raise
        except BaseException:
            self._end_superstep(scope)
            saving.keep_folded_step(scope)
            raise
        self._end_superstep(scope)

    def before_end(self) -> None:
        self._tracker.snapshot["outbox"]["ended"] = self._storage.clock.latest()

    def after_save(self, scope: Scope) -> None:
        backlog = self._backlog
        if scope.outer is None:
            backlog.release()
            return
        if events := self._folded.pop(scope.key, None):
            backlog.add_updates(events)
        first, events = backlog.unlogged(self._in_outbox)
        if events and not self._journal.is_in_memory:
            scope.run.recorder.changing().keep_events([backlog.log, first, events], backlog.logged)
            self._in_outbox = first + len(events) - 1

    def before_pause(self, scope: Scope) -> Work[None]:
        yield from self.catch_up(scope)
        self._fill_outbox()

    def ending(self, status: str) -> dict[str, Any]:
        outbox: Outbox = {}
        if self._is_taken_up:
            outbox["first"], outbox["events"] = self._backlog.unlogged(with_held=False)
        if status != "abandoned":
            outbox["ended"] = self._storage.clock.latest()
        return {"outbox": outbox}

    def must_hand_over(self, error: BaseException) -> bool:
        return isinstance(error, StorageError) and error.transient and error is self._backlog.error

    def close(self) -> None:
        if hasattr(self, "_backlog"):
            self._backlog.close()
            self._writer.forget(self._backlog)
            self._storage.events.detach(self._journal.thread_id, self._journal.owner)

    def _take_up_log(self, scope: Scope) -> Work[None]:
        """Reads what the superstep has logged so far, and queues what only the outbox has."""
        backlog, outbox, run = self._backlog, self._tracker.snapshot["outbox"], scope.run
        backlog.logged, backlog.chunks = outbox["first"] - 1, outbox["chunks"]
        is_takeover, bodies = run.request.call is Call.RECOVER, None
        while bodies is None or len(bodies) == PAGE:
            page = Page(self._journal.thread_id, backlog.log, backlog.chunks + 1, PAGE, is_takeover)
            try:
                bodies, is_takeover = (yield self._storage.events.read(page)), False
            except StorageError as error:
                backlog.error = error
                raise
            for batch in map(batch_in, bodies):
                backlog.logged, backlog.chunks = batch.last, backlog.chunks + 1
                self._recall(batch.events)
        tasks = run.recorder.progress.tasks if run.recorder.progress else {}
        numbered, self._in_outbox = outbox_of({**self._tracker.snapshot, "tasks": tasks})
        self._recall(events := events_after(backlog.logged, numbered))
        backlog.add_updates(events)

    def _recall(self, events: list[Packed]) -> None:
        for event in events:
            if event[KIND] == "custom":
                self._emitted[event[TASK]] = event
            elif event[KIND] == "reset":
                self._emitted.pop(event[TASK], None)
            elif event[KIND] == "update":
                self._reported.add(event[TASK])

    def _end_superstep(self, scope: Scope) -> None:
        """From here on, any record of the thread has the step in it."""
        if scope.outer is None:
            self._backlog.add_updates(self._folded.pop(""), hold=True)
            self._tracker.snapshot["outbox"]["chunks"] = self._backlog.chunks
            self._fill_outbox()
            self._emitted.clear()
            self._reported.clear()

    def _fill_outbox(self) -> None:
        outbox = self._tracker.snapshot["outbox"]
        outbox["first"], outbox["events"] = first, events = self._backlog.unlogged()
        self._in_outbox = first + len(events) - 1

    def _update_events(
        self, scope: Scope, node: Node, key: str, updates: list[Update]
    ) -> list[Packed]:
        head = "update", scope.thread_step + 1, scope.prefix + node.name, self._task_id(scope, key)
        shown = updates_to_show(updates, scope.program.reducers)
        return [[*head, frame_of_update(update)] for update in shown]

    def _task_id(self, scope: Scope, key: str) -> str:
        """Steps would not do, as each resume takes one."""
        return f"{supersteps_at(self._tracker.snapshot, scope.thread_step) + 1}:{key}"
