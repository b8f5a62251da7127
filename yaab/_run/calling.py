"""Calls a function of the user's: where it belongs, and in context variables of its own."""

from collections.abc import Awaitable, Callable, Generator
from contextvars import Context, copy_context
from types import CoroutineType, coroutine
from typing import Any

from .._needs import Need, T, Work
from .current import RUNNING, Running
from .drivers import DRIVER
from .loops import Stoppable
from .needs import RETURN, TURN, Within
from .scope import Scope


def need_before(scope: Scope, placement: int) -> Need | None:
    """What to wait for before a call: to get to the right place, or to hear why the run stops."""
    scope.run.stopper.check()
    driver = DRIVER.get()
    if driver.stopped:
        return TURN
    return driver.move if placement & driver.barred[scope.is_inline] else None


def call_after(need: Need | None, scope: Scope, call: Callable[..., T], *arguments: Any) -> Work[T]:
    """`call` must return what the user's function raises."""
    if need is not None:
        yield need
        scope.run.stopper.check()
    outcome = call(*arguments)
    # A checkpointer of the user's may be tied to the caller's OS thread.
    if need is not None and scope.run.recorder.journal.needs_polling:
        yield RETURN
    return outcome


def call_alone(running: Running | None, fn: Any, *arguments: Any) -> tuple[Any, ...]:
    """Calls a router or a handler. Returns an Attempt, as tasks.py describes it."""
    variables = copy_context()
    try:
        if running is not None:
            variables.run(RUNNING.set, running)
        return variables.run(fn, *arguments), None, running, variables
    except BaseException as error:
        return None, error, running, variables


def result_of(
    scope: Scope,
    awaitable: Any,
    variables: Context | None,
    timeout: float | None = None,
    what: str = "",
) -> Work[Any]:
    """Awaits what a function has returned, in the variables that it was called in."""
    try:
        scope.run.stopper.check()
        variables = copy_context() if variables is None else variables
        if timeout is None:
            return (yield awaited_in(variables, awaitable, scope))
        return (yield Within(timeout, what, result_of(scope, awaitable, variables)))
    except BaseException:
        if type(awaitable) is CoroutineType:
            awaitable.close()  # If it was never awaited, that is nothing to warn about.
        raise


@coroutine
def awaited_in(
    variables: Context, awaitable: Any, scope: Scope, started: tuple[Any] | None = None
) -> Generator[Any, Any, Any]:
    """An asyncio task would do, but would cost ten times as much as the rest of a step.

    `emit` cannot wait on an event loop. So this is also where a node waits for a slow reader.
    `started` has what the awaitable waits for, if it has run that far.
    """
    steps = awaitable if type(awaitable) is CoroutineType else _as_coroutine(awaitable)
    run, events = variables.run, scope.run.events or scope.run.log
    if scope.run.recorder.journal.needs_polling:  # So that `once` finds its way home.
        run(DRIVER.set, DRIVER.get())
    resume: Callable[[Any], Any]
    try:
        signal = started[0] if started else run(steps.send, None)
        with Stoppable(scope.run.stopper):
            while True:
                try:
                    resume, outcome = steps.send, (yield signal)
                    if events is not None and events.is_full():
                        yield from events.room().__await__()
                except GeneratorExit:
                    run(steps.close)  # The collector may have closed it first.
                    raise
                except BaseException as raised:
                    resume, outcome = steps.throw, raised
                signal = run(resume, outcome)
    except StopIteration as finished:
        return finished.value


async def _as_coroutine(awaitable: Awaitable[T]) -> T:
    return await awaitable
