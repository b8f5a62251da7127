"""Saves a graph's steps. A thread's own graph and a subgraph differ only here."""

from contextlib import suppress

from .._needs import Need
from .._program.joins import Scheduled
from .._program.topology import Frontier
from .._thread import lifecycle
from .._thread.waits import open_questions
from ..exceptions import SerializationError
from .folding import blame_value
from .routing import schedule, unrouted
from .scope import Scope


def offer(scope: Scope) -> None:
    """Freeze the folded state before the routers run, in case they are slow."""
    if scope.outer is not None and scope.run.log is not None:  # An offer would lack the events.
        save_unrouted(scope)
        scope.run.recorder.changed()
        return
    try:
        scope.run.recorder.offer(scope.key, scope.step, unrouted(scope))
    except SerializationError as error:
        blame_value(scope, error)
        raise


def save(scope: Scope, following: Frontier, held: Scheduled | None) -> Need | None:
    """Save the step that leads to `following`. Returns what to wait for before going on."""
    recorder, log, has_ended = scope.run.recorder, scope.run.log, not following.nodes
    with recorder.lock:
        try:
            earlier = recorder.take_back(scope.key)
            snapshot = scope.tracker.snapshot
            if following is not scope.frontier or held is not None or "routing" in snapshot:
                schedule(snapshot, following, held)
            if scope.outer is not None:
                # The parent of a lone subgraph is about to save what that has written.
                withhold = has_ended and scope.is_lone and log is None
                recorder.end_subgraph_step(scope.key, earlier, withhold=withhold)
            elif has_ended:
                if log is not None:
                    log.before_end()
                lifecycle.leave(snapshot, "done")
                recorder.end_step(scope.step, "done", earlier)
            else:
                recorder.end_step(scope.step, "running", earlier)
            if log is not None:
                log.after_save(scope)
        except SerializationError as error:
            blame_value(scope, error)
            raise
    scope.frontier = following
    scope.authors = scope.goto = scope.deleted = None
    if scope.outer is not None:
        if withhold:
            return None
        if has_ended or not (recorder.journal.has_background or scope.is_on_show):
            recorder.changed()
        else:
            recorder.send_progress()
        if has_ended:  # Like any sibling that has finished, it does not wait for the store.
            return None
    return recorder.journal.after_record()


def traced_save(scope: Scope, following: Frontier, held: Scheduled | None) -> Need | None:
    assert scope.run.tracing is not None
    traced = scope.run.tracing.saving(lambda *_: save(scope, following, held))
    return traced(scope.step, "running" if following.nodes else "done")


def save_unrouted(scope: Scope) -> None:
    """Keep the nodes' work, so that only the routers are left to run. It does not wait."""
    recorder = scope.run.recorder
    with recorder.lock:
        try:
            earlier = recorder.take_back(scope.key)
            scope.tracker.snapshot.update(unrouted(scope))
            if scope.outer is None:
                recorder.end_step(scope.step, "running", earlier)
            else:
                recorder.end_subgraph_step(scope.key, earlier, withhold=False)
            if scope.run.log is not None:
                scope.run.log.after_save(scope)
        except SerializationError as error:
            blame_value(scope, error)
            raise


def keep_folded_step(scope: Scope) -> None:
    """Routing has failed, and that is the error to report."""
    if "routing" not in scope.tracker.snapshot:
        with suppress(Exception):
            save_unrouted(scope)


def pause(scope: Scope) -> Need | None:
    """Some task has to wait. The thread's own graph saves that, once all its tasks have stopped."""
    if scope.outer is not None:
        scope.run.recorder.changed()
        return None
    snapshot, progress = scope.tracker.snapshot, scope.run.recorder.progress
    is_asking = "is_timed" not in snapshot or (progress and open_questions(progress.tasks))
    record, tracing = scope.run.recorder.record_within_step, scope.run.tracing
    with scope.run.recorder.lock:  # A cancel either stops this, or finds that the run has ended.
        scope.run.stopper.check()
        lifecycle.leave(snapshot, status := "paused" if is_asking else "waiting")
        return (record if tracing is None else tracing.saving(record))(scope.step, status)
