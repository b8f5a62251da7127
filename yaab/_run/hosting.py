"""Runs a guest, which is a graph of another library, as one task. See _program/guests.py.

The guest keeps what it needs to go on in a snapshot under its task, as a subgraph does. That starts
with a reference to the parent's keys, and its changes are deltas in the thread's chain. So a runner
that has lost its claim cannot write them.

The guest skips its finished steps when it runs again. So answers and `once` results cannot be
matched by their order in the node. Each of the guest's own tasks and questions gets a key under the
guest's current step instead, and a context for that key.
"""

from asyncio import CancelledError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any, Final, NoReturn

from .._core import Tracker
from .._needs import Work
from .._program.commands import Outcome, Update
from .._program.guests import Seat
from .._program.nodes import Node
from .._program.states import State, fields_of
from .._thread.snapshot import SUBGRAPH_DEPTH, task_key
from .._thread.waits import is_waiting
from ..exceptions import Interrupt, InvalidArgumentError, InvalidUpdateError, ThreadStateError
from .attempt import AttemptContext, GuestContext
from .context import GraphContext
from .current import CONTEXT, RUNNING, SCOPE
from .drivers import DRIVER
from .scope import Scope
from .storing import astore_progress, store_progress

#: A snapshot with no frontier would count as finished.
_UNDER_WAY: Final = ["__guest__"]


class Host:
    """One attempt of a guest's task. It takes the place of the attempt's context.

    `keys` picks those of the parent's state that the guest starts with. `signal` makes what a
    context raises in one of the guest's tasks, to have the guest put that task aside.
    """

    def __init__(
        self,
        keys: Callable[[Seat], list[str]],
        signal: Callable[[], BaseException],
    ) -> None:
        if (running := RUNNING.get()) is None or running[SCOPE] is None:
            raise InvalidArgumentError("this runs only as a node; give it to add_node")
        scope: Scope = running[SCOPE]
        self._scope, self._recorder, self._driver = scope, scope.run.recorder, DRIVER.get()
        self._node: Node = running[SCOPE + 1]
        self._index: int = running[SCOPE + 2]
        self._key, self._signal = scope.key_of(self._index), signal
        self._own: AttemptContext = running[CONTEXT]
        #: A checkpointer of the user's may be tied to the OS thread that the attempt is on. Then
        #: `store` does nothing, and the guest calls `poll` on this OS thread before each step.
        self.is_tied = self._recorder.journal.needs_polling and self._driver.home is None
        self.name = scope.prefix + self._node.name
        self.seat = Seat(
            scope.program,
            scope.tracker.state,
            scope.is_send(self._index),
            scope.frontier.lone is None,
        )
        #: Names the guest's task that the calling code is a part of, and which try of it this is.
        self.calling_task: Callable[[], tuple[str, int] | None] = lambda: None
        self.pause: Interrupt | None = None
        self._has_ended = False
        self._contexts: list[GuestContext] = []
        # Of the guest's current pass over its current step: the latest context for each key, and
        # the keys that were waiting before it.
        self._current: dict[str, GuestContext] = {}
        self._still_waiting: set[str] = set()

        progress = self._recorder.progress
        tracker = None if progress is None else progress.trackers.get(self._key)
        self._tracker = self._start(keys) if tracker is None else tracker
        if "guest" not in self.snapshot:
            raise ThreadStateError(
                f"node {self.name!r} of thread {self._own.thread_id!r} was begun as a subgraph; "
                "put the subgraph back, or abandon that run with restart=True"
            )
        running[CONTEXT] = self
        self._waited: list[str] = self.snapshot.get("waiting", [])
        if self._waited:
            if self.is_waiting():
                self._stop()
            with self.changing():
                del self.snapshot["waiting"]

    # For the guest.

    @property
    def snapshot(self) -> Any:
        """Its "state" is what the guest started with. Its "guest" is a dict for the guest's use."""
        return self._tracker.snapshot

    @property
    def has_listeners(self) -> bool:
        run = self._scope.run
        return "custom" in run.events.kinds if run.events else run.log is not None

    @contextmanager
    def changing(self, *, ends_step: bool = False) -> Iterator[None]:
        """Change the snapshot only in here, with plain data. The change is stored promptly."""
        recorder = self._recorder
        with recorder.lock:
            self._check_not_ended()
            yield
            if ends_step:
                self.snapshot["steps"] += 1
                self.snapshot.pop("asked", None)
            progress = recorder.changing()
            progress.operations += filter(None, [progress.change_in(self._key)])
            if ends_step:
                progress.end_step_of(self._key)
                self.begin_pass()
        recorder.changed()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """No change is under way in here."""
        with self._recorder.lock:
            yield

    def store(self) -> None:
        """Wait until the changes so far are stored."""
        if not self.is_tied and (storing := store_progress(self._recorder)) is not None:
            storing.result()

    def poll(self) -> None:
        if self.is_tied:
            self._recorder.journal.poll()

    async def astore(self) -> None:
        await astore_progress(self._recorder)

    def is_stopping(self) -> bool:
        """Whether the guest should start no further step, and call `check`."""
        return bool(self._scope.run.stopper.reasons or self._driver.stopped)

    def check(self) -> None:
        self._scope.run.stopper.check()
        self._driver.check()

    def begin_pass(self) -> None:
        """The guest is about to run its unfinished tasks from their start."""
        self._current, self._still_waiting = {}, set()

    def question(self, name: str) -> GuestContext:
        """The context in which to ask what the guest calls `name`. It may raise the signal."""
        return self._context_for(self._question_key(name), 1)

    def breakpoint(self, name: str, value: Any) -> bool:
        """Whether the guest may go past. If not, it has to wait."""
        key = self._question_key(name)
        if "waits" not in self._scope.progress_of(key):
            self._scope.open_breakpoint(key, self._node, value)
        if is_waiting(self._scope.progress_of(key)):
            self._still_waiting.add(key)
        return key not in self._still_waiting

    def has_acted(self) -> bool:
        """Whether a task of this pass has begun a `once` or read its idempotency key."""
        return any(context.has_acted for context in self._current.copy().values())

    def begin_again(self, task: str) -> None:
        """What that task of the guest's has emitted so far is void."""
        if (log := self._scope.run.log) is not None:
            log.begin_again(self._scope, self._emitter(task))

    def emit(self, task: str | None, data: Any) -> None:
        log = self._scope.run.log
        if task is None or log is None or self._scope.run.events is not None:
            self._own.emit(data)
        elif not self._has_ended:
            log.emit(self._scope, self._node, self._emitter(task), data)

    def must_wait(self) -> bool:
        """Whether a task or a question of this pass has stopped for a wait."""
        return bool(self._still_waiting or self._paused())

    def wait(self) -> NoReturn:
        """End the attempt, until one of those waits is over."""
        waiting = sorted({*self._still_waiting, *self._paused()})
        with self.changing():
            self.snapshot["waiting"] = waiting
            progress = self._recorder.changing()
            for key in set(self._waited).difference(waiting):
                if "waits" in progress.tasks.get(key, ()):
                    progress.drop_open_waits(key)
        self._stop()

    def outcome(self, updates: list[Update], goto: list[Any]) -> Outcome:
        scope = self._scope
        entries = scope.program.topology.entries(f"node {self.name!r}", goto, {})
        return Outcome(updates, scope.savable(entries, self._node, "goto"))

    # As the attempt's context.

    @property
    def may_repeat(self) -> bool:
        return all(context.may_repeat for context in self._contexts)

    def for_caller(self) -> GraphContext[Any]:
        if (task := self.calling_task()) is None:
            raise InvalidArgumentError(
                f"current_context() was called in node {self.name!r}, outside its graph's tasks"
            )
        name, number = task
        # Not by order, since the idempotency key must be the same after a crash.
        index = int.from_bytes(blake2b(name.encode(), digest_size=12).digest())
        return self._context_for(task_key(self._key, self.snapshot["steps"], index), number)

    def is_waiting(self) -> bool:
        return all(is_waiting(self._scope.progress_of(key)) for key in self.snapshot["waiting"])

    def end_plainly(self) -> bool:
        return False

    def end(self, *, is_cancelled: bool = False) -> Work[None]:
        with self._recorder.lock:
            self._has_ended = True
        for context in (self._own, *self._contexts):
            yield from context.end(is_cancelled=is_cancelled)

    def open_waits(self) -> Work[None]:
        assert self.pause is not None
        self.pause.__traceback__ = None
        for context in self._paused().values():
            yield from context.open_waits()

    def _start(self, keys_for: Callable[[Seat], list[str]]) -> Tracker:
        scope, keys = self._scope, None
        source: list[Any] = ["state"]
        if self.seat.is_send:
            source = ["frontier", self._index, "arg"]
            shared = scope.tracker.raw(*source)
        else:
            keys = keys_for(self.seat)
            shared = {key: scope.tracker.raw("state", key) for key in keys}
        is_shared = type(shared) is dict
        saved = {"state": shared if is_shared else {}}
        tracker: Tracker = scope.run.engine.Tracker(
            self._own.thread_id, 0, saved, 0, SUBGRAPH_DEPTH
        )
        if not is_shared:
            tracker.state.update(self._fields_of_send())
        tracker.snapshot.update(steps=0, frontier=_UNDER_WAY, guest={})
        share = [["tasks", scope.key, "graph", *source] if scope.key else source, keys]
        with self._recorder.lock:
            progress = self._recorder.changing()
            progress.start_subgraph(self._key, tracker, share if is_shared else None)
            progress.forget_effects(self._key)
        return tracker

    def _fields_of_send(self) -> State:
        argument = self._scope.input_for(self._index)
        if (fields := fields_of(argument)) is None:
            kind = type(argument).__name__
            raise InvalidUpdateError(f"a Send to node {self.name!r} takes a dict, not {kind}")
        return fields

    def _question_key(self, name: str) -> str:
        """Questions are listed by their keys, so those go by the order in which they came up."""
        if name not in self.snapshot.get("asked", ()):
            with self.changing():
                self.snapshot.setdefault("asked", []).append(name)
        return task_key(self._key, self.snapshot["steps"], self.snapshot["asked"].index(name))

    def _context_for(self, key: str, number: int) -> GuestContext:
        with self._recorder.lock:
            self._check_not_ended()
            context = self._current.get(key)
            if context is None and is_waiting(self._scope.progress_of(key)):
                self._still_waiting.add(key)
                raise self._signal()
            if context is None or context.inner_attempt != number:
                context = GuestContext(self._scope, self._node, key, self._own.attempt)
                context.signal, context.inner_attempt = self._signal, number
                context.emitter = self._emit_for_caller
                self._current[key] = context
                self._contexts.append(context)
            return context

    def _emit_for_caller(self, data: Any) -> None:
        task = self.calling_task()
        self.emit(task and task[0], data)

    def _emitter(self, task: str) -> str:
        return f"{self._key}/{task}"

    def _paused(self) -> dict[str, GuestContext]:
        current: Iterable[tuple[str, GuestContext]] = self._current.copy().items()
        return {key: context for key, context in current if context.pause is not None}

    def _stop(self) -> NoReturn:
        self.pause = Interrupt(None)
        raise self.pause

    def _check_not_ended(self) -> None:
        if self._has_ended:
            raise CancelledError(f"the task of node {self.name!r} has ended")
