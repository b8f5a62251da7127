"""Runs one node to its result, through as many attempts as its policy allows."""

import logging
from contextvars import Context, copy_context
from enum import Enum
from functools import partial
from inspect import isawaitable
from typing import Any, Final, TypeAlias

from .._needs import Work
from .._program.commands import Command, Outcome, Update
from .._program.nodes import Node
from .._program.retry import AnyRetryPolicy, RetryPolicy
from .._program.states import changed_keys
from .._values import CATALOG
from ..exceptions import (
    Interrupt,
    InvalidUpdateError,
    SerializationError,
    StepLimitError,
    StorageError,
    ThreadBusyError,
)
from .attempt import AttemptContext
from .backoff import back_off
from .calling import call_after, call_alone, need_before, result_of
from .current import CONTEXT, RUNNING, SCOPE, Running
from .drivers import DRIVER
from .handoffs import handing_off
from .needs import TURN, Within
from .scope import Scope

log = logging.getLogger("yaab.graph")

_STOCK_SLEEP: Final = RetryPolicy.sleep
_SET_RUNNING: Final = RUNNING.set


class Paused(Enum):
    """The result of a task that has opened a wait."""

    PAUSED = "paused"


PAUSED: Final = Paused.PAUSED

Result: TypeAlias = Update | Outcome | Paused


#: A call of a function of the user's: what it returned, what it raised, which attempt it was a part
#: of, and the context variables that it ran in. Empty if it is yet to come. The native loop leaves
#: the last two out for a function that calls nothing.
Attempt: TypeAlias = tuple[Any, BaseException | None, Running | None, Context | None] | tuple[()]


def call_node(scope: Scope, node: Node, index: int, number: int = 0) -> Update | Attempt:
    """Makes an attempt. Returns the update if that is all there is to it; if not, a Task goes on.

    `number` counts a Task's attempts. It is 0 for the first attempt of a node that has no Task.
    """
    is_plain = node.is_plain and not scope.is_traced
    if not (is_plain or number) and (
        node.is_subgraph or node.waits_before or node.limit or scope.is_traced
    ):
        return ()
    running: Running = [scope, node, index, number or 1, None]
    context, fn, variables = None, node.fn, copy_context()
    variables.run(_SET_RUNNING, running)
    try:
        if scope.frontier.has_sends and scope.is_send(index):
            fn = node.fn_for_send
            given = scope.input_for(index)
        else:
            given = scope.tracker.state
        if not is_plain:
            run, key = scope.run, scope.key_of(index)
            if run.tracing is not None:
                fn = run.tracing.attempt(key, fn)
            if node.takes_context:
                context = running[CONTEXT] = AttemptContext(scope, node, key, number or 1)
            if node.limit is not None:
                run.shares.begin(key)
        result = variables.run(fn, given) if context is None else variables.run(fn, given, context)
    except BaseException as error:
        return None, error, running, variables
    if type(result) is dict or result is None:
        running[SCOPE] = None
        if running[CONTEXT] is None or running[CONTEXT].end_plainly():
            update: Update = result
            return update
    return result, None, running, variables


class Task:
    """One node's turn in a superstep, from its `first` attempt on."""

    __slots__ = ("_context", "_first", "_index", "_key", "_node", "_number", "_running", "_scope")

    def __init__(self, scope: Scope, node: Node, index: int, first: Attempt) -> None:
        self._scope = scope
        self._node = node
        self._index = index
        self._key = scope.key_of(index)
        self._first = first
        self._number = 1
        self._running: Running | None = None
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
        cancelled_before = DRIVER.get().cancellations() if node.retry or node.on_error else 0
        while True:
            work = self._to_its_end(self._run_subgraph() if node.is_subgraph else self._attempt())
            result, error = yield from work if node.limit is None else self._within_limit(work)
            if result is PAUSED and self._is_wait_over():
                self._begin_again()
                continue
            if error is None:
                return result if type(result) in (dict, Outcome) else self._checked(result)

            # A client may turn a cancellation into an error of its own.
            driver = DRIVER.get()
            scope.run.stopper.check()
            if driver.stopped:
                yield TURN
            is_final = self._is_final(error) or driver.cancellations() > cancelled_before
            if not is_final and (policy := self._policy_for(error)) is not None:
                yield from self._back_off(policy, error)
            elif not is_final and node.on_error is not None:
                return (yield from self._handle(error))
            else:
                if not node.is_subgraph:
                    error.add_note(scope.whereabouts("node", node))
                raise error

    def _within_limit(self, work: Work[Any]) -> Work[tuple[Any, Exception | None]]:
        from .sharing import shares_of

        scope, self._context = self._scope, None
        ending = yield from shares_of(scope.run).around_attempt(
            scope, self._node, self._key, work, is_retry=self._number > 1
        )
        return ending or (PAUSED, None)

    def _to_its_end(self, work: Work[Any]) -> Work[tuple[Any, Exception | None]]:
        """The result or the error of an attempt or a handler, whose context ends with it."""
        result = error = None
        try:
            result = yield from work
        except Exception as raised:
            error = raised
        except GeneratorExit:
            raise
        except BaseException:
            if (context := self._leave()) is not None:
                yield from context.end(is_cancelled=True)
            raise
        if (context := self._leave()) is not None:
            yield from context.end()
            if context.pause is not None:
                yield from context.open_waits()
                self._undo()
                return PAUSED, None
        return (self._break(error.value), None) if isinstance(error, Interrupt) else (result, error)

    def _begin_again(self) -> None:
        if self._scope.run.log is not None:
            self._scope.run.log.begin_again(self._scope, self._key)

    def _is_wait_over(self) -> bool:
        """As that for a timer may be, as soon as it is opened."""
        return self._context is not None and not self._context.is_waiting()

    def _leave(self) -> AttemptContext | None:
        running, self._running, self._context = self._running, None, None
        if running is not None:
            running[SCOPE] = None
            self._context = running[CONTEXT]
        return self._context

    def _attempt(self) -> Work[Any]:
        scope, node = self._scope, self._node
        made: Any
        made, self._first = self._first, ()
        if not made:
            arguments = scope, node, self._index, self._number
            if need := need_before(scope, node.placement):
                made = yield from call_after(need, scope, call_node, *arguments)
            else:
                made = call_node(*arguments)
        return (yield from self._result_of(made, "node")) if type(made) is tuple else made

    def _result_of(self, made: Any, role: str) -> Work[Any]:
        result, error, running, variables = made
        self._running = running
        if error is not None:
            if running and running[CONTEXT] is not None and error is running[CONTEXT].pause:
                return None
            raise error
        if result is None or type(result) is dict or not isawaitable(result):
            return result
        what = f"{role} {self._name!r}"
        return (yield from result_of(self._scope, result, variables, self._node.timeout, what))

    def _run_subgraph(self) -> Work[Outcome | Paused]:
        scope, node = self._scope, self._node
        work = scope.run.run_subgraph(scope, node, self._index, self._key)
        outcome: Outcome | None
        if node.timeout is not None and node.is_async:
            outcome = yield Within(node.timeout, f"node {self._name!r}", CATALOG.get().during(work))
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
        details = {"attempt": failures, "error": error, "delay": delay}
        if scope.run.log is not None:
            scope.run.log.retry(scope, name, self._key, details)
        if (events := scope.run.events) is not None:
            events.put("retry", scope.thread_step + 1, name, details)
            if need := events.within_step():
                yield need
        custom = None
        if isinstance(policy, RetryPolicy) and type(policy).sleep is not _STOCK_SLEEP:
            custom = partial(policy.sleep, failures)
        yield from back_off(scope.run, delay, custom)
        scope.run.recorder.count_retry(name)
        self._number += 1
        self._begin_again()

    def _handle(self, error: Exception) -> Work[Result]:
        self._undo()
        result, raised = yield from self._to_its_end(self._run_handler(error))
        if raised is None:
            return self._checked(result)
        if raised is not error and raised.__context__ is None:
            raised.__context__ = error
        raised.add_note(self._scope.whereabouts("on_error of node", self._node))
        raise raised

    def _run_handler(self, error: Exception) -> Work[Any]:
        scope, node, index = self._scope, self._node, self._index
        handler = node.on_error_for_send if scope.is_send(index) else node.on_error
        running = [scope, node, index, self._number, None]
        need = need_before(scope, node.on_error_placement)
        made = yield from call_after(
            need, scope, call_alone, running, handler, scope.input_for(index), error
        )
        return (yield from self._result_of(made, "on_error of node"))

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
        if not scope.is_send(self._index) and scope.tracker.changed(*scope.bulky):
            if scope.frontier.lone is None:
                raise changed_in_place(scope, self._node)
            scope.tracker.snapshot["state"] = scope.tracker.saved()


def changed_in_place(scope: Scope, node: Node) -> InvalidUpdateError:
    """Beside siblings, that would be a race."""
    keys = ", ".join(map(repr, changed_keys(scope.tracker.saved(), scope.tracker.state)))
    is_unsure = bool(scope.bulky) or (scope.max_concurrency or 0) > 1
    is_unsure = is_unsure or any(sibling.is_async for sibling in scope.frontier.nodes)
    return InvalidUpdateError(
        f"node {scope.prefix + node.name!r}{' or a sibling' if is_unsure else ''} changed "
        f"{keys or 'the state'} in place, while other nodes read the same state; return an update "
        "instead"
    )
