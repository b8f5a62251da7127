"""A call on a saver that has a cache, which often need not read its thread.

It guesses that the thread is as this saver left it, or that it is new, and claims it as such. The
fence takes that claim only if the guess is right, and no node runs before. Whatever else comes of
a guess, be it a refusal or a result, counts only once the thread has been read.
"""

from typing import TYPE_CHECKING, Any, Final

from .._needs import Work
from .._program.program import Program
from .._storage.storage import Storage
from .._thread.lifecycle import Call
from .._thread.views import GraphResult
from ..exceptions import SerializationError, ThreadBusyError
from .admission import needs_delivery
from .call import run_call
from .events import EventQueue
from .request import Request
from .scope import Tracing

if TYPE_CHECKING:
    from .._storage.cache import Entry
    from .._storage.durable_journal import DurableJournal

_STARTING: Final = Call.START, Call.RESTART, Call.UNNAMED
_CLAIMING: Final = *_STARTING, Call.RESUME, Call.ANSWER


def run_cached_call(
    program: Program,
    storage: Storage,
    request: Request,
    journal: "DurableJournal",
    events: EventQueue | None = None,
    tracing: Tracing | None = None,
) -> Work[GraphResult]:
    """As `run_call`."""
    if request.stored is not None:
        return (yield from run_call(program, storage, request, journal, events, tracing))
    cache = journal.cache
    entry = cache.get(request.thread_id)
    if entry is None:
        odds, head, has_guess = cache.odds_of_new, None, request.call in _STARTING
    else:
        odds, head, has_guess = cache.odds_of_warm, entry.head, entry.is_likely()
    failure = None

    # A trace would show a claim that is refused as a save that has failed.
    may_guess = has_guess and odds.are_good and tracing is None and journal.may_skip_read()
    if may_guess and (as_given := _guess(program, request, entry)) is not None:
        try:
            return (yield from run_call(program, storage, request, journal, events))
        except Exception as error:
            if not journal.has_stored_nothing():
                raise
            failure = error
        finally:
            if journal.has_claimed():
                odds.count(was_right=True)
        request.inputs, request.max_supersteps, request.max_concurrency = as_given
        request.is_guess, journal = False, journal.another()

    try:
        request.stored, request.is_read = (yield from journal.load_to_run()), True
        was_right = (request.stored and request.stored.head) == head
        if has_guess:
            odds.count(was_right=was_right)
        if failure is not None and was_right:
            if not isinstance(failure, ThreadBusyError):
                raise failure
            if entry is None:  # The store cannot look for upstream's thread as it writes.
                odds.give_up()
    finally:
        del failure
    return (yield from run_call(program, storage, request, journal, events, tracing))


def _guess(program: Program, request: Request, entry: "Entry | None") -> tuple[Any, ...] | None:
    """Gives the request its thread, if it can do without a read. Returns what admission spoils."""
    if request.call not in _CLAIMING or request.delivery is not None:
        return None
    stored = None if entry is None else entry.checkpoint([], 0)
    if stored is not None:
        labels = stored.fields().get("labels", {})
        adds_labels = request.labels is not None and not request.labels.items() <= labels.items()
        if adds_labels or needs_delivery(program, stored):
            return None
    inputs = request.inputs
    if inputs and program.converts_inputs:  # A validator may change them, or use them up.
        try:
            inputs = program.engine.copy_value(inputs)
        except SerializationError:
            return None
    request.stored, request.is_read, request.is_guess = stored, True, True
    return inputs, request.max_supersteps, request.max_concurrency
