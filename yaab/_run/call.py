"""One call on a thread: read it, claim it, advance it, and leave it done, paused or failed."""

from traceback import format_exception_only
from typing import Final

from .._needs import Need, Work
from .._program.program import Program
from .._storage.journal import Journal
from .._storage.loading import newest
from .._thread import lifecycle
from .._thread.views import GraphResult, result_of
from .admission import admit
from .events import EventQueue
from .recorder import Recorder
from .request import Request
from .scope import Run, Save, Scope, Tracing
from .step import advance
from .subgraph import run_subgraph

_LONGEST_ERROR: Final = 2000


def run_call(
    program: Program,
    request: Request,
    journal: Journal,
    events: EventQueue | None = None,
    tracing: Tracing | None = None,
) -> Work[GraphResult]:
    segment = journal.read()
    if isinstance(segment, Need):
        segment = yield segment
    stored = segment and newest(request.thread_id, segment)
    admitted = admit(program, request, stored)
    tracker, step, progress = admitted.tracker, admitted.step, admitted.progress

    if admitted.runs:
        recorder = Recorder(program.engine, journal, tracker, progress)
        run = Run(program.engine, request, recorder, events, tracing, run_subgraph)
        scope = Scope(run, program, tracker, step, admitted.frontier)
        record: Save = recorder.restate if admitted.is_converted else recorder.record_within_step
        owner = journal.begin(tracker.snapshot.get("graph"), stored)
        del segment, stored, admitted, progress
        try:
            lifecycle.claim(tracker.snapshot, owner)
            if tracing is not None:
                record = tracing.saving(record)
            if need := record(step, "running"):
                yield need
            yield from advance(scope)
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from _fail(recorder, error)
            raise
        finally:
            try:
                journal.close()
            except BaseException:
                # A run that Ctrl-C left open would have its lease renewed for ever.
                journal.close()
                raise
        step, progress = scope.step, recorder.progress

    result = result_of(program, step, tracker.snapshot, progress.tasks if progress else {})
    if events is not None:
        events.put_result(step, result)
    return result


def _fail(recorder: Recorder, error: BaseException) -> Work[None]:
    journal = recorder.journal
    is_hurried = not isinstance(error, Exception)
    note = lifecycle.failure("".join(format_exception_only(error)).strip()[:_LONGEST_ERROR])
    try:
        if journal.can_write():
            if is_hurried:
                journal.after_interruption()
            recorder.fail(note | {"retries": recorder.tracker.snapshot["retries"]})
            if need := journal.finish(is_hurried=is_hurried):
                yield need
    except Exception as second:
        if type(second) is not type(error):
            error.add_note(f"the thread could not be marked as failed: {second}")
