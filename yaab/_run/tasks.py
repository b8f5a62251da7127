"""Runs one node to its result, through as many attempts as its policy allows."""

import logging
from enum import Enum
from functools import partial
from inspect import isawaitable
from typing import Any, Final, TypeAlias

from .._needs import Work
from .._program.commands import Command, Outcome, Update
from .._program.nodes import Node
from .._program.retry import AnyRetryPolicy, RetryPolicy
from .._program.states import changed_keys
from ..exceptions import (
    Interrupt,
    InvalidUpdateError,
    SerializationError,
    StepLimitError,
    StorageError,
    ThreadBusyError,
)
from .attempt import AttemptContext
from .drivers import cancellations
from .handoffs import handing_off
from .needs import OnThread, Sleep, Within, result_of
from .scope import Scope

log = logging.getLogger("yaab.graph")

_STOCK_SLEEP: Final = RetryPolicy.sleep


class Paused(Enum):
    """The result of a task that has opened a wait."""

    PAUSED = "paused"


PAUSED: Final = Paused.PAUSED

Result: TypeAlias = Update | Outcome | Paused


#: One attempt: what the node returned, what it raised, and its context. Empty if it is yet to come.
Attempt: TypeAlias = tuple[Any, BaseException | None, AttemptContext | None] | tuple[()]


def call_node(scope: Scope, node: Node, index: int, number: int = 0) -> Update | Attempt:
    """Makes an attempt. Returns the update if that is all there is to it; if not, a Task goes on.

    `number` counts a Task's attempts. It is 0 for the first attempt of a node that has no Task.
    """
    context, fn = None, node.fn
    try:
        if scope.frontier.has_sends and scope.is_send(index):
            fn = node.fn_for_send
            given = None if node.is_subgraph else scope.input_for(index)
        else:
            given = scope.tracker.state
        if not node.is_plain or scope.is_traced:
            if not number and (node.is_subgraph or node.waits_before or scope.is_traced):
                return ()
            run, key = scope.run, scope.key_of(index)
            if run.tracing is not None:
                fn = run.tracing.attempt(key, fn)
            if node.takes_context:
                context = AttemptContext(scope, node, key, number or 1)
                if run.events is not None and not node.is_async and run.events.shares_this_thread():
                    fn = partial(OnThread, fn)
        result = fn(given) if context is None else fn(given, context)
    except Exception as error:
        return None, error, context
    if (type(result) is dict or result is None) and (context is None or context.end_plainly()):
        return result
    return result, None, context


class Task:
    """One node's turn in a superstep, from its `first` attempt on."""

    __slots__ = ("_context", "_first", "_index", "_key", "_node", "_number", "_scope")

    def __init__(self, scope: Scope, node: Node, index: int, first: Attempt) -> None:
        self._scope = scope
        self._node = node
        self._index = index
        self._key = scope.key_of(index)
        self._first = first
        self._number = 1
        self._context: AttemptContext | None = None

    def run(self) -> Work[Result]:
        """Until the node has finished, paused or given up."""
        if (tracing := self._scope.run.tracing) is None:
            return self._attempts()
        return tracing.task(
            self._scope, self._key, self._name, self._attempts(), lambda: self._number
        )

    @property
    def _name(self) -> str:
        return self._scope.prefix + self._node.name

    def _attempts(self) -> Work[Result]:
        scope, node = self._scope, self._node
        if node.waits_before and "waits" not in scope.progress_of(self._key):
            return self._break(None)
        cancelled_before = cancellations() if node.retry or node.on_error else 0
        while True:
            result = error = None
            try:
                result = yield from self._run_subgraph() if node.is_subgraph else self._attempt()
            except Exception as raised:
                error = raised
            except GeneratorExit:
                raise
            except BaseException:
                if self._context is not None:
                    yield from self._context.end(is_cancelled=True)
                raise
            if (context := self._context) is not None:
                yield from context.end()
                if context.pause is not None:
                    context.open_questions()
                    self._undo()
                    return PAUSED
            if error is None:
                return result if type(result) in (dict, Outcome) else self._checked(result)
            if isinstance(error, Interrupt):
                return self._break(error.value)

            # A client may turn a cancellation into an error of its own.
            is_final = self._is_final(error) or cancellations() > cancelled_before
            if not is_final and (policy := self._policy_for(error)) is not None:
                yield from self._back_off(policy, error)
            elif not is_final and node.on_error is not None:
                return (yield from self._handle(error))
            else:
                if not node.is_subgraph:
                    error.add_note(scope.whereabouts("node", node))
                raise error

    def _attempt(self) -> Work[Any]:
        attempt, self._first = self._first, ()
        made = attempt or call_node(self._scope, self._node, self._index, self._number)
        if not isinstance(made, tuple):
            self._context = None
            return made
        assert made
        result, error, self._context = made
        if error is not None and (self._context is None or error is not self._context.pause):
            raise error
        if type(result) is OnThread:
            result = yield result
        if result is None or type(result) is dict or not isawaitable(result):
            return result
        if self._node.timeout is None:
            return (yield from result_of(result))
        return (yield Within(self._node.timeout, self._name, result_of(result)))

    def _run_subgraph(self) -> Work[Outcome | Paused]:
        scope, node = self._scope, self._node
        work = scope.run.run_subgraph(scope, node, self._index, self._key)
        outcome: Outcome | None
        if node.timeout is not None and node.is_async:
            outcome = yield Within(node.timeout, self._name, work)
        else:
            outcome = yield from work
        return PAUSED if outcome is None else outcome

    def _is_final(self, error: Exception) -> bool:
        """Whether it is neither retried nor handled."""
        return isinstance(error, StorageError | ThreadBusyError) or (
            self._node.is_subgraph and isinstance(error, StepLimitError)
        )

    def _policy_for(self, error: Exception) -> AnyRetryPolicy | None:
        """None unless the attempt is to be repeated."""
        policy, context = self._node.retry, self._context
        if policy is None or self._number >= policy.total_attempts:
            return None
        if context is not None and not context.may_repeat:
            return None
        # A graph by itself does not retry a value that cannot be saved either.
        if self._node.is_subgraph and isinstance(error, SerializationError):
            return None
        return policy if policy.should_retry(error) else None

    def _back_off(self, policy: AnyRetryPolicy, error: Exception) -> Work[None]:
        scope, name, failures = self._scope, self._name, self._number
        self._undo()
        delay = policy.delay_for(failures, error)
        log.info(
            "node %r of thread %r failed attempt %d with %s; retrying in %.3g s",
            *(name, scope.run.request.thread_id, failures, type(error).__name__, delay),
        )
        if (events := scope.run.events) is not None:
            details = {"attempt": failures, "error": error, "delay": delay}
            events.put("retry", scope.thread_step + 1, name, details)
            if need := events.within_step():
                yield need
        custom = None
        if isinstance(policy, RetryPolicy) and type(policy).sleep is not _STOCK_SLEEP:
            custom = partial(policy.sleep, failures)
        yield Sleep(delay, custom)
        scope.run.recorder.count_retry(name)
        self._number += 1

    def _handle(self, error: Exception) -> Work[Result]:
        scope, node = self._scope, self._node
        self._undo()
        handler: Any = node.on_error_for_send if scope.is_send(self._index) else node.on_error
        try:
            result = handler(scope.input_for(self._index), error)
            if isawaitable(result):
                result = yield from result_of(result)
        except Interrupt as interrupt:
            return self._break(interrupt.value)
        except Exception as raised:
            if raised is not error and raised.__context__ is None:
                raised.__context__ = error
            raised.add_note(scope.whereabouts("on_error of node", node))
            raise
        return self._checked(result)

    def _checked(self, result: Any) -> Result:
        if result is None or result is PAUSED or type(result) is dict:
            checked: Result = result
            return checked
        scope, name = self._scope, self._name
        is_command = isinstance(result, Command)
        written = result.update if is_command else result
        program = scope.program
        if is_command and result.graph is not None and scope.outer is not None:
            program = scope.outer.program
        is_given = program is scope.program and not scope.is_send(self._index)
        update = program.update_from(written, scope.tracker.state if is_given else None)
        if update is None and written is not None:
            kind = type(written).__name__
            raise InvalidUpdateError(
                f"node {name!r} returned a {kind}; an update is a dict, a model or None"
            )
        if is_command:
            if result.graph is not None:
                return handing_off(scope, self._node, result, update)
            chosen = [] if result.goto is None else result.goto
            goto = scope.program.topology.entries(f"node {name!r}", chosen, {})
            return Outcome([update], scope.savable(goto, self._node, "goto"))
        return update

    def _break(self, shown: Any) -> Paused:
        self._scope.open_breakpoint(self._key, self._node, shown)
        self._undo()
        return PAUSED

    def _undo(self) -> None:
        """Of changes in place."""
        scope = self._scope
        if not scope.is_send(self._index) and scope.tracker.changed():
            if scope.frontier.lone is None:
                raise changed_in_place(scope, self._node)
            scope.tracker.snapshot["state"] = scope.tracker.saved()


def changed_in_place(scope: Scope, node: Node) -> InvalidUpdateError:
    """Beside siblings, that would be a race."""
    keys = ", ".join(map(repr, changed_keys(scope.tracker.saved(), scope.tracker.state)))
    at_once = (scope.max_concurrency or 0) > 1 or any(
        sibling.is_async for sibling in scope.frontier.nodes
    )
    return InvalidUpdateError(
        f"node {scope.prefix + node.name!r}{' or a sibling' if at_once else ''} changed "
        f"{keys or 'the state'} in place, while other nodes read the same state; return an update "
        "instead"
    )
