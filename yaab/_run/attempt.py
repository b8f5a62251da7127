"""The context of one attempt of a task: its waits, its effects, and its end."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from inspect import isawaitable
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from .._needs import Work
from .._program.nodes import Node
from .._thread.snapshot import Wait
from .._thread.waits import TIMED_OUT, UNSET, check_topic, is_waiting
from ..exceptions import Interrupt, InvalidArgumentError, SerializationError, ThreadStateError
from .asking import Questions
from .context import GraphContext, after_timeout
from .current import CONTEXT, FRAME, RUNNING, SCOPE
from .drivers import FOR_ASYNC_CALLERS, drive
from .durations import When, term_of
from .effects import Effect, Effects
from .scope import Scope
from .storing import astore_progress, store_progress

if TYPE_CHECKING:
    from .timing import Timers

T = TypeVar("T")

_term_of_wait = itemgetter(1)


class AttemptContext(GraphContext):
    """Any OS thread and any coroutine may use it, until the attempt ends."""

    __slots__ = (
        "_effects",
        "_has_ended",
        "_key",
        "_misuse",
        "_node",
        "_questions",
        "_scope",
        "_step",
        "_timers",
        "_unstored",
        "may_repeat",
        "pause",
    )

    def __init__(self, scope: Scope, node: Node, key: str, number: int) -> None:
        request = scope.run.request
        self.thread_id, self.deps = request.thread_id, request.deps
        self.attempt, self.timeout = number, node.timeout
        self._scope, self._node, self._key, self._step = scope, node, key, scope.step
        self._questions: Questions | None = None
        self._timers: Timers | None = None
        self._effects: Effects | None = None
        self._has_ended = False
        self._unstored: Future[None] | None = None
        #: What is wrong with a question. It fails the task, which must not go on unanswered.
        self._misuse: Exception | None = None
        #: Kept here as well as raised, so that a node that swallows it still pauses.
        self.pause: Interrupt | None = None
        #: False once a retry would repeat the very effect that `once` is there to protect.
        self.may_repeat = True

    @property
    def idempotency_key(self) -> str:
        scope = self._scope
        if scope.step != self._step:
            raise ThreadStateError(f"the context of node {self._node.name!r} outlived its step")
        self._may_act()
        return scope.idempotency_key(self._key)

    def interrupt(
        self,
        value: Any = None,
        *,
        key: str | None = None,
        expects: Any = None,
        timeout: When | None = None,
        default: Any = UNSET,
    ) -> Any:
        with self._scope.run.recorder.lock:
            self._check_not_ended()
            if self._questions is None:
                self._questions = Questions(self._scope, self._node, self._key)
        try:
            term = None if timeout is None else term_of("timeout", timeout)
            answer = self._questions.ask(value, key, expects, term)
        except (InvalidArgumentError, SerializationError) as error:
            self._misuse, answer = error, UNSET
        if answer is UNSET:
            self._stop(value)
        return answer if answer is not TIMED_OUT else after_timeout(default, "a question")

    def sleep(self, duration: When) -> None:
        if self._timing().sleep(term_of("the duration of a sleep", duration)) is None:
            self._stop(None)

    def receive(self, topic: str, *, timeout: When | None = None, default: Any = UNSET) -> Any:
        return self._received(drive(self._receiving(topic, timeout)), topic, default)

    async def areceive(
        self, topic: str, *, timeout: When | None = None, default: Any = UNSET
    ) -> Any:
        wait = await FOR_ASYNC_CALLERS.finish(self._receiving(topic, timeout))
        return self._received(wait, topic, default)

    def emit(self, data: Any) -> None:
        scope = self._scope
        if (events := scope.run.events) is not None:
            step = scope.step if scope.outer is None else scope.thread_step
            events.emit(step + 1, scope.prefix + self._node.name, data)
        elif scope.run.log is not None and not self._has_ended:  # Or it could follow its reset.
            scope.run.log.emit(scope, self._node, self._key, data)

    def once(self, name: str, fn: Callable[[], T]) -> T:
        if self._unstored is not None:  # No effect follows one that is not yet on record.
            self._unstored.result()
        effect = Effect(name)
        try:
            if self._begin(effect):
                result = fn()
                if isawaitable(result):
                    getattr(result, "close", lambda: None)()
                    raise InvalidArgumentError(
                        "once takes a sync function; use `await ctx.aonce(...)`"
                    )
                self._remember(name, result)
                effect.end(has_failed=False)
        except BaseException:
            effect.end(has_failed=True)
            raise
        if self._may_be_unstored():
            self._unstored = store_progress(self._scope.run.recorder)
        value: T = self._recall(name)
        return value

    async def aonce(self, name: str, fn: Callable[[], Any]) -> Any:
        if self._unstored is not None:
            await asyncio.wrap_future(self._unstored)
        if self._begin(effect := Effect(name)):
            await effect.perform(fn, partial(self._remember, name), self._is_pausing)
        if self._may_be_unstored():
            await astore_progress(self._scope.run.recorder)
        return self._recall(name)

    def for_caller(self) -> GraphContext[Any]:
        """What `current_context` gives."""
        return self

    def is_waiting(self) -> bool:
        """After `open_waits`."""
        return is_waiting(self._scope.progress_of(self._key))

    def end_plainly(self) -> bool:
        """Ends an attempt that has returned. False if there is more to do, through `end`."""
        self._has_ended = True
        return self.pause is None and (self._effects is None or not self._effects.under_way)

    def end(self, *, is_cancelled: bool = False) -> Work[None]:
        """Waits for any `once` that the node has left under way, so that its result is kept."""
        with self._scope.run.recorder.lock:
            self._has_ended = True
        if self._effects is not None and self._effects.under_way:
            yield self._effects.all_ended(is_cancelled=is_cancelled)

    def open_waits(self) -> Work[None]:
        """After `end`, if there is a `pause`. They are stored when the run pauses or fails."""
        assert self.pause is not None
        # Its traceback leads back to it, and would keep the run until the next collection.
        self.pause.__traceback__ = None
        if self._misuse is not None:
            raise self._misuse
        run = self._scope.run
        questions = self._questions.new if self._questions else []
        timers = self._timers.new if self._timers else []
        if timers or any(map(_term_of_wait, questions)):
            from .timing import fix_deadlines

            yield from fix_deadlines(run, [*questions, *timers])
        if self._questions is not None:
            self._questions.leave_open()
        with run.recorder.lock:
            progress = run.recorder.changing()
            for wait, _ in timers:
                progress.open_wait(self._key, wait)
            progress.has_run(self._key)

    def _stop(self, shown: Any) -> NoReturn:
        if self.pause is not None:
            raise Interrupt(shown)
        self.pause = Interrupt(shown)
        raise self.pause

    def _timing(self) -> "Timers":
        from .timing import Timers

        with self._scope.run.recorder.lock:
            self._check_not_ended()
            if self._timers is None:
                self._timers = Timers(self._scope, self._node, self._key)
            return self._timers

    def _receiving(self, topic: str, timeout: When | None) -> Work[Wait | None]:
        term = None if timeout is None else term_of("timeout", timeout)
        return self._timing().receive(check_topic(topic), term, self._check_not_ended)

    def _received(self, wait: Wait | None, topic: str, default: Any) -> Any:
        if wait is None:
            self._stop(None)
        if "is_timed_out" in wait:
            return after_timeout(default, f"the receive on topic {topic!r}")
        return self._scope.run.engine.copy_value(wait["answer"])

    def _is_pausing(self) -> bool:
        return self.pause is not None

    def _check_not_ended(self) -> None:
        if self._has_ended:
            raise asyncio.CancelledError(f"the task of node {self._node.name!r} has ended")

    def _may_act(self) -> None:
        recorder = self._scope.run.recorder
        if recorder.progress is not None:
            with recorder.lock:
                if recorder.progress is not None:
                    recorder.progress.may_have_acted(self._key)

    def _begin(self, effect: Effect) -> bool:
        """False if there is a result already."""
        name = effect.name
        with self._scope.run.recorder.lock:
            self._check_not_ended()
            if self.pause is not None:
                raise self.pause
            if not isinstance(name, str):
                raise InvalidArgumentError(
                    f"once takes a str as its name, not {type(name).__name__}"
                )
            effects = self._effects = self._effects or Effects()
            if name in effects.names:
                self.may_repeat = False
                raise InvalidArgumentError(
                    f"node {self._scope.prefix + self._node.name!r} used the once name {name!r} "
                    "twice, which would skip the second call; give each call a name of its own, "
                    f'such as f"{name} {{index}}"'
                )
            if name in self._scope.progress_of(self._key).get("once", ()):
                effects.names.add(name)
                return False
            self._may_act()
            effect.begin(effects)
            return True

    def _may_be_unstored(self) -> bool:
        """An earlier attempt's result counts too, as it may have failed during the write."""
        progress = self._scope.run.recorder.progress
        return progress is not None and progress.has_new_results

    def _recall(self, name: str) -> Any:
        """A coroutine that was left behind goes no further."""
        self._check_not_ended()
        return self._scope.run.engine.copy_value(self._scope.progress_of(self._key)["once"][name])

    def _remember(self, name: str, result: Any) -> None:
        try:
            result = self._scope.savable(result, self._node, f"once {name}")
        except SerializationError:
            self.may_repeat = False
            raise
        recorder = self._scope.run.recorder
        with recorder.lock:
            recorder.changing().remember(self._key, str.__str__(name), result)


class GuestContext(AttemptContext):
    """That of a task or a question of a guest. hosting.py makes it, and sets its attributes."""

    signal: Callable[[], BaseException]
    emitter: Callable[[Any], None]
    #: Which try this is by the guest's own retry policy.
    inner_attempt: int
    has_acted = False

    def emit(self, data: Any) -> None:
        self.emitter(data)

    def refuse(self, problem: str) -> NoReturn:
        """Open the question again whose answer `interrupt` has just returned."""
        assert self._questions is not None
        self._questions.refuse_last(problem)
        self._stop(None)

    def close_to_corrections(self) -> None:
        super()._may_act()

    def _stop(self, shown: Any) -> NoReturn:
        self.pause = self.pause or Interrupt(shown)
        raise self.signal()

    def _begin(self, effect: Effect) -> bool:
        if self.pause is not None:
            raise self.signal()
        return super()._begin(effect)

    def _may_act(self) -> None:
        self.has_acted = True
        super()._may_act()


def current_context() -> GraphContext[Any]:
    """Return the GraphContext of the task that the calling code is a part of, at any depth.

        def refund(amount):
            if current_context().interrupt(f"Refund {amount}?"):
                ...

    The node need not take a context itself. It follows context variables, so it works in asyncio
    tasks and in `asyncio.to_thread`. For an OS thread of your own, use `copy_context().run`.

    Raises InvalidArgumentError outside a node, and CancelledError once the task has ended.
    """
    if (running := RUNNING.get()) is None:
        raise InvalidArgumentError(
            "current_context() was called outside a node. Routers have no context, and an OS "
            "thread gets its node's only through contextvars.copy_context().run"
        )
    has_frame = len(running) > FRAME
    # The node may end on another OS thread. That cannot come between lines that make no call.
    if running[CONTEXT] is None and (scope := running[SCOPE]) is not None:
        if has_frame and running[FRAME] is not None:
            journal = scope.run.recorder.journal
            journal.last_frame, journal.step, scope.frontier = running[FRAME:]
            scope.step, running[FRAME] = journal.step, None
        node, index, number = running[SCOPE + 1 : CONTEXT]
        made = AttemptContext(scope, node, scope.key_of(index), number)
        if running[CONTEXT] is None and running[SCOPE] is not None:
            running[CONTEXT] = made
    if running[CONTEXT] is None:
        raise asyncio.CancelledError("the task that this code was started by has ended")
    context: GraphContext[Any] = running[CONTEXT].for_caller()
    return context
