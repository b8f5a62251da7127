"""The step: run the tasks, fold their updates, route, and save. Every graph is advanced by this.

The native engine has a loop that does the same for lone plain nodes (csrc/core/loop.c). It gets as
far as it can, and says which phase it has reached. The step here takes it from there. It is that
loop's reference, and all that the Python engine has.
"""

from asyncio import CancelledError, _get_running_loop
from collections.abc import Coroutine
from time import monotonic
from typing import Any, Final

from .._core import NATIVE, engine
from .._needs import TIME_SLICE, Need, Work
from .._program.commands import Outcome
from .._program.topology import Frontier
from .._thread import lifecycle
from .._thread.waits import is_waiting
from .._values import CATALOG
from ..exceptions import InvalidUpdateError, SerializationError, StepLimitError
from . import saving
from .calling import awaited_in, call_after, need_before
from .conflicts import refuse_conflicts
from .current import CONTEXT, RUNNING, SCOPE
from .drivers import DRIVER, LoopDriver
from .folding import blame_reducer, blame_value, fold, gather
from .needs import TURN, Stay
from .recorder import CLOSING
from .routing import route
from .scope import Scope
from .siblings import Siblings
from .tasks import PAUSED, Attempt, Task, call_node

# How far a step has got, as in csrc/core/loop.c. Each comes with a value:
BEGUN: Final = 0  # the lone node's first attempt, if it has been made
FOLDED: Final = 1  # the lone router's call, if it has been made
ROUTED: Final = 2  # the next frontier
SAVED: Final = 3  # nothing
# The first attempt of a lone node that has no policy, with its coroutine. If that has started, what
# it waits for is in a tuple in the place of the error.
AWAITING: Final = 4

_NATIVE: Final = engine if NATIVE else None
_current_driver: Final = DRIVER.get


def advance(scope: Scope) -> Work[bool]:
    """Take steps until the graph has ended, which gives True, or has to wait."""
    run = scope.run
    log = run.log
    is_native = run.engine is _NATIVE and run.tracing is None and log is None
    hooks = _native_hooks(scope) if is_native else None
    # A step whose routers have yet to run is stored already, but for where it leads.
    is_stored = "routing" in scope.tracker.snapshot or not scope.frontier.nodes
    if is_stored:
        scope.goto = scope.tracker.snapshot.get("goto")
    elif run.recorder.progress is not None and _is_lone_task_waiting(scope):
        return (yield from _pause(scope))
    while True:
        ran, held, need = scope.frontier, None, None
        phase = FOLDED if is_stored else BEGUN
        value: Any = None
        if hooks is not None and ran.lone is not None and not is_stored:
            phase, value = _take_plain_steps(scope, hooks)
            if phase == AWAITING:
                phase, value = yield from _await_plain_nodes(scope, hooks, value)

        if phase == BEGUN:
            if scope.step >= scope.last_step:
                raise _step_limit(scope)
            if log is not None:
                log.begin_step(scope)
            if not (yield from _run_tasks(scope, value)):
                return (yield from _pause(scope))
            if log is not None:
                log.before_fold(scope)
            fold(scope)
            scope.step += 1
            value = None
            if log is not None:
                yield from log.after_fold(scope)

        if phase <= FOLDED:
            if scope.frontier.waits_after and _is_held(scope, is_stored):
                return (yield from _pause(scope, None if is_stored else ran))
            is_due = value is None and scope.frontier.may_route_slowly and not is_stored
            if is_due and run.recorder.journal.has_background:
                saving.offer(scope)
            try:
                value, held = yield from route(scope, value)
            except GeneratorExit:
                raise
            except BaseException as error:
                saving.keep_folded_step(scope)
                _report_if_cancelled(scope, None if is_stored else ran, error)
                raise

        if phase <= ROUTED:
            save = saving.traced_save if scope.is_traced and scope.outer is None else saving.save
            if need := save(scope, value, held):
                try:
                    yield need
                except BaseException as error:
                    _report_if_cancelled(scope, None if is_stored else ran, error)
                    raise

        if run.events is not None and (read := _report(scope, None if is_stored else ran)):
            yield (need := read)
        if not scope.frontier.nodes:
            return True
        if (need is None or scope.outer is not None) and monotonic() > scope.turn_at:
            yield TURN
            scope.turn_at = monotonic() + TIME_SLICE
        is_stored = False


def _run_tasks(scope: Scope, first: Attempt | None) -> Work[bool]:
    """False if some task has to wait."""
    scope.shown = None
    if (node := scope.frontier.lone) is None:
        siblings = Siblings(scope)
        yield from siblings.run()
        if siblings.is_paused:
            return False
        results, are_plain = siblings.results, siblings.are_plain
    else:
        result: Any = first
        if first is None:
            if need := need_before(scope, node.placement):
                result = yield from call_after(need, scope, call_node, scope, node, 0)
            else:
                result = call_node(scope, node, 0)
        if type(result) is tuple:
            result = yield from Task(scope, node, 0, result).run()
        if result is PAUSED:
            return False
        results, are_plain = [result], type(result) is not Outcome
    if are_plain:
        scope.updates = results
    else:
        gather(scope, results)
    if len(results) > 1:
        refuse_conflicts(scope)
    return True


def _is_lone_task_waiting(scope: Scope) -> bool:
    task = scope.frontier.lone and scope.progress_of(scope.key_of(0))
    return is_waiting(task) if task else False


def _is_held(scope: Scope, is_stored: bool) -> bool:
    """`interrupt_after` pauses before the routers, so that they see any edit made meanwhile."""
    if not is_stored:
        saving.save_unrouted(scope)
    is_held = False
    for node in dict.fromkeys(scope.frontier.nodes):
        key = scope.key_of(f"after {node.name}")
        if node.waits_after and "waits" not in scope.progress_of(key):
            scope.open_breakpoint(key, node)
        is_held |= is_waiting(scope.progress_of(key))
    return is_held


def _pause(scope: Scope, folded: Frontier | None = None) -> Work[bool]:
    scope.run.stopper.check()
    if scope.run.log is not None and scope.outer is None:
        yield from scope.run.log.before_pause(scope)
    if need := saving.pause(scope):
        yield need
    if folded is not None and scope.run.events is not None and (need := _report(scope, folded)):
        yield need
    return False


def _report(scope: Scope, ran: Frontier | None) -> Need | None:
    """Tell the stream about a step that is saved. `ran` is None if it was only routed."""
    events = scope.run.events
    assert events is not None
    is_subgraph = scope.outer is not None
    step = scope.thread_step + 1 if is_subgraph else scope.step
    if ran is not None:
        if ran.lone is not None:  # Siblings were reported as they finished.
            updates, scope.shown = scope.shown or scope.updates, None
            events.put_updates(step, scope.prefix + ran.lone.name, updates, scope.program.reducers)
        if not is_subgraph and "values" in events.kinds:
            events.put("values", step, None, scope.program.visible(scope.tracker.saved()))
    if is_subgraph:
        return events.within_step()
    return events.after_step() if scope.run.recorder.journal.status == "running" else None


def _report_if_cancelled(scope: Scope, ran: Frontier | None, error: BaseException) -> None:
    """The step is kept, so a reader who comes back would otherwise never hear of it."""
    if scope.run.events is not None and isinstance(error, CancelledError):
        _report(scope, ran)


def _step_limit(scope: Scope) -> StepLimitError:
    where = f"subgraph {scope.prefix[:-1]!r} of " if scope.prefix else ""
    return StepLimitError(
        f"{where}thread {scope.run.request.thread_id!r} is not done after max_supersteps="
        f"{scope.max_supersteps}; call with no inputs to continue it, or raise the limit"
    )


def _native_hooks(scope: Scope) -> tuple[Any, ...]:
    """csrc/core/loop.c says what each is for."""
    run, program, is_subgraph = scope.run, scope.program, scope.outer is not None
    recorder = run.recorder
    journal = recorder.journal
    return (
        scope.tracker,
        program.reducers,
        call_node,
        fold if is_subgraph or program.schema is not None else None,
        recorder.offer if journal.has_background else None,
        scope.key,
        journal.store.append if journal.is_in_memory and not is_subgraph else None,
        journal.thread_id,
        journal,
        recorder,
        lifecycle.leave,
        CLOSING,
        run.events is not None,
        not (is_subgraph or journal.needs_polling),
        run.stopper.reasons,
        RUNNING,
        0,
        1,
    )


def _take_plain_steps(scope: Scope, hooks: tuple[Any, ...], update: Any = False) -> Any:
    """A phase and its value. `update` is that of the node that was awaited, if one was."""
    driver = _current_driver()
    try:
        return engine.take_plain_steps(
            scope,
            hooks,
            scope.frontier,
            scope.step,
            scope.last_step,
            scope.turn_at,
            driver.barred[scope.is_inline],
            driver.stopped,
            type(driver) is LoopDriver,
            update,
        )
    except InvalidUpdateError as error:
        blame_reducer(scope, error)
        raise
    except SerializationError as error:
        blame_value(scope, error)
        raise


def _await_plain_nodes(scope: Scope, hooks: tuple[Any, ...], value: Any) -> Work[Any]:
    """Where a step waits for nothing but its node, many in a row can share one move to a loop."""
    work = _await_in_turn(scope, hooks, value)
    is_quick = scope.run.recorder.journal.is_in_memory and scope.run.events is None
    return _staying(work, value[0]) if is_quick and _get_running_loop() is None else work


def _staying(work: Work[Any], first: Coroutine[Any, Any, Any]) -> Work[Any]:
    try:
        return (yield Stay(CATALOG.get().during(work)))
    finally:
        first.close()  # If it was never awaited, that is nothing to warn about.


def _await_in_turn(scope: Scope, hooks: tuple[Any, ...], value: Any) -> Work[Any]:
    phase = AWAITING
    while phase == AWAITING:
        coroutine, started, running, variables = value
        try:
            result = yield awaited_in(variables, coroutine, scope, started)
        except BaseException as error:
            coroutine.close()
            return BEGUN, (None, error, running, variables)
        if type(result) is dict or result is None:
            running[SCOPE] = None
        if running[SCOPE] is not None or running[CONTEXT] is not None:
            return BEGUN, (result, None, running, variables)
        phase, value = _take_plain_steps(scope, hooks, result)
    return phase, value
