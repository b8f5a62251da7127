"""One call on a thread: read it, claim it, advance it, and leave it."""

from weakref import ref

from .._needs import Need, Work
from .._program.program import Program
from .._storage.alerts import HANDLERS
from .._storage.journal import Journal, thread_taken
from .._storage.loading import newest
from .._storage.storage import Storage
from .._thread import lifecycle
from .._thread.views import GraphResult, result_of
from .admission import admit, needs_delivery
from .ending import end_run
from .events import EventQueue
from .recorder import Recorder
from .request import Request
from .scope import Run, Save, Scope, Tracing
from .step import advance
from .streamed import CLAIMED, taking_over
from .subgraph import run_subgraph
from .threads import Stopped

_forget_handler = HANDLERS.pop


def run_call(
    program: Program,
    storage: Storage,
    request: Request,
    journal: Journal,
    events: EventQueue | None = None,
    tracing: Tracing | None = None,
) -> Work[GraphResult]:
    if (stored := request.stored) is not None or request.is_read:
        request.stored = None
    elif (segment := journal.read()) is not None:
        if isinstance(segment, Need):
            segment = yield segment
        stored = segment and newest(request.thread_id, segment)
        del segment
    if request.head is not None:
        if not stored or stored.head != request.head:
            raise thread_taken(request.thread_id)
    elif CLAIMED and (let_go := taking_over(stored)):
        yield let_go
        stored = yield storage.calling(storage.load, request.thread_id)
    if stored and request.delivery is None and needs_delivery(program, stored):
        from .consulting import consult  # Only a thread with timers or an inbox comes here.

        stored = yield from consult(storage, request, stored)
    if request.labels is None:
        admitted = admit(program, request, stored)
    else:
        from .labelling import admit_with_labels

        admitted = yield from admit_with_labels(program, storage, request, stored, journal)
    tracker, step, progress = admitted.tracker, admitted.step, admitted.progress

    if admitted.runs:
        recorder = Recorder(program.engine, journal, tracker, progress)
        run = Run(program.engine, request, storage, recorder, events, tracing, run_subgraph)
        scope = Scope(run, program, tracker, step, admitted.frontier)
        if request.used_steps is not None:
            scope.last_step -= request.used_steps[""]
        record: Save = recorder.restate if admitted.is_converted else recorder.record_within_step
        owner = journal.begin(tracker.snapshot.get("graph"), stored, is_guess=request.is_guess)
        del stored, admitted, progress
        try:
            # Weakly, as the run refers to its task, which may be dropped with its loop.
            HANDLERS[owner] = _heed_cancels, ref(run)
            lifecycle.claim(tracker.snapshot, owner)
            if (delivery := request.delivery) is not None:
                delivery.mark_claim(tracker.snapshot)
                if request.log is not None:
                    run.log = request.log
                    run.log.before_claim(scope)
            if events is not None and not request.is_guess:
                _tell_of_claim(events, run)
            if tracing is not None:
                record = tracing.saving(record)
            if need := record(step, "running"):
                yield need
            if events is not None and request.is_guess:
                _tell_of_claim(events, run)
            if delivery is not None:
                yield from delivery.after_claim(tracker.snapshot, recorder.progress)
                if run.log is not None:
                    yield from run.log.after_claim(scope)
            if "limit" in tracker.snapshot:
                from .sharing import shares_of

                yield from shares_of(run).around_run(tracker.snapshot["limit"], advance(scope))
            else:
                yield from advance(scope)
        except GeneratorExit:
            raise
        except BaseException as error:
            reason = run.stop_reason if type(error) is Stopped else None
            yield from end_run(run, reason or error)
            if reason is not None:
                raise reason from None
            raise
        finally:
            try:
                _forget_handler(owner, None)
                journal.close()
            except BaseException:
                # A run that Ctrl-C left open would have its lease renewed for ever.
                journal.close()
                raise
        if request.delivery is not None:
            yield from request.delivery.after_run(tracker.snapshot)
        if run.invalid_answer is not None:
            raise run.invalid_answer
        step, progress = scope.step, recorder.progress
    elif request.is_guess:
        raise thread_taken(request.thread_id)

    result = result_of(program, step, tracker.snapshot, progress.tasks if progress else {})
    if journal.is_cached:  # Before a reader can change the result's state.
        recorder.leave_to_cache()
    if events is not None:
        events.put_result(step, result)
    return result


def _tell_of_claim(events: EventQueue, run: Run) -> None:
    if events.on_claim is not None:
        events.on_claim(run.recorder.journal, run.stopper)


def _heed_cancels(reference: ref[Run]) -> None:
    from .cancelling import heed_cancels

    if (run := reference()) is not None:
        heed_cancels(run)
