"""Posts a request for the workers: new inputs, answers, or to continue.

A request for a thread that is at rest comes with a note on the thread. So of a request and a call
that race, the fence lets only one through as it was checked, and the other looks again.
"""

from dataclasses import dataclass
from os import urandom
from time import time_ns
from typing import Any, Final
from uuid import uuid4

from .._core import encode_checkpoint, engine
from .._needs import Work
from .._program.limit import Limit, stored_form
from .._program.program import Program
from .._run.delivery import Delivery, thread_topic, work_topic
from .._run.durations import Term
from .._run.request import Request
from .._run.runtime import Runtime
from .._storage.listing import labels_for_row
from .._storage.loading import Checkpoint, is_lapsed
from .._storage.mailbox import Append, Post, Posted, Verdict
from .._thread import lifecycle
from .._thread.answers import already_submitted
from .._thread.graphs import refuse_newer, stamp
from .._thread.letters import ANSWERS, CONTINUE, INPUTS, of_kind
from ..exceptions import InvalidArgumentError, ThreadBusyError, ThreadStateError
from .binding import bind_answers, confirm_answers
from .lanes import Lane, check_priority
from .parcels import pack
from .posting import (
    Receipt,
    check_key,
    known_position,
    load_ours,
    make_room,
    stored_key,
)
from .stopping import cancel

IF_BUSY: Final = ("enqueue", "reject", "interrupt")


@dataclass
class Submission:
    """`request` has the thread, what to give it, and the limits."""

    request: Request
    if_busy: str
    delay: Term | None
    key: str | None
    priority: int
    #: Whether the thread's id was made up, so that the thread is most likely unknown.
    is_new: bool
    limit: Limit | None = None

    def __post_init__(self) -> None:
        check_key(self.key)
        check_priority(self.priority)
        if not isinstance(self.limit, Limit | None):
            raise InvalidArgumentError(f"limit is a Limit, not {self.limit!r:.40}")
        if self.if_busy not in IF_BUSY:
            raise InvalidArgumentError(f"if_busy is one of {IF_BUSY}, not {self.if_busy!r:.40}")
        if self.is_answer and (self.delay is not None or self.if_busy != "enqueue"):
            raise InvalidArgumentError("an answer is taken at once, so it has no delay or if_busy")

    @property
    def is_answer(self) -> bool:
        return self.request.call in (lifecycle.Call.RESUME, lifecycle.Call.ANSWER)


def new_thread_id(runtime: Runtime, graph: str, key: str | None) -> Work[str]:
    if check_key(key) is None:
        return uuid4().hex
    digest = stored_key("thread", f"{graph}\0{key}")
    need = runtime.storage.thread_id_for(digest)
    return digest.hex() if need is None else (yield need)


def submit(runtime: Runtime, submission: Submission) -> Work[Receipt]:
    storage, thread_id = runtime.storage, submission.request.thread_id
    delivery, token = Delivery(storage, thread_id), urandom(16)
    stored = None if submission.is_new else (yield from load_ours(runtime, delivery))
    while True:
        yield from delivery.read_clock()
        if (labels := submission.request.labels) is not None:
            from .._run.labelling import add_to_row, check_fit

            check_fit(storage, stored, labels)
        if stored is not None:
            refuse_newer(runtime.program, stored.fields(), thread_id)
        kind = _kind_of(submission, stored)
        key, purpose = submission.key, INPUTS if kind == INPUTS else ANSWERS
        known_by = None if key is None else stored_key(purpose, key)
        # With no inputs, it may repeat the request that made the thread.
        as_inputs = stored_key(INPUTS, key) if kind == CONTINUE and key is not None else None
        if (position := (yield from known_position(delivery, as_inputs))) is not None:
            return Receipt(position, True, as_inputs)
        try:
            post, tickets = yield from _post_for(runtime, delivery, submission, stored, kind)
        except (ThreadStateError, ThreadBusyError):
            if (position := (yield from known_position(delivery, known_by))) is None:
                raise
            return Receipt(position, kind == INPUTS, known_by)
        if labels is not None:
            yield from add_to_row(storage, stored, labels)
        own_keys = [token] if known_by is None else [token, known_by]
        keys = [*own_keys, *(stored_key("ticket", ticket) for ticket in tickets)]
        posted: Posted = yield storage.mailbox.post(post._replace(keys=keys))
        if posted.verdict is Verdict.FULL:
            yield from make_room(delivery)
        # An earlier request with this key has made the thread, and perhaps with other labels.
        is_unchecked = labels is not None and stored is None and posted.key_index
        if posted.verdict in (Verdict.STORED, Verdict.DUPLICATE) and not is_unchecked:
            break
        stored = yield from load_ours(runtime, delivery)

    if (index := (posted.key_index or 0) - len(own_keys)) >= 0:
        raise already_submitted(thread_id, list(tickets.values())[index])
    storage.signals.announce(work_topic(post.graph))
    if not submission.is_new:  # For those who watch it.
        storage.signals.announce(thread_topic(thread_id))
    if tickets and post.write is None and not posted.key_index:
        yield from confirm_answers(delivery, posted.position, tickets)
    if submission.if_busy == "interrupt" and stored is not None:
        yield from cancel(runtime, thread_id, posted.position)
    return Receipt(posted.position, kind == INPUTS, own_keys[posted.key_index or 0])


def _kind_of(submission: Submission, stored: Checkpoint | None) -> str:
    if submission.is_answer:
        return ANSWERS
    return CONTINUE if submission.request.inputs is None and stored is not None else INPUTS


def _post_for(
    runtime: Runtime,
    delivery: Delivery,
    submission: Submission,
    stored: Checkpoint | None,
    kind: str,
) -> Work[tuple[Post, dict[str, str]]]:
    """With it, by their tickets, the ids of the questions that it answers."""
    request, graph, now = submission.request, str(runtime.program.name), delivery.now
    limits = {"max_supersteps": request.max_supersteps, "max_concurrency": request.max_concurrency}
    body: dict[str, Any] = {"limits": limits}
    if request.labels is not None:
        body["labels"] = request.labels
    tickets: dict[str, str] = {}
    lane, due = Lane(submission.priority).name, now
    if submission.if_busy == "reject" and stored is not None:
        yield from _refuse_if_busy(delivery, stored)
    will_continue = stored is not None and (yield from _will_continue(delivery, stored))
    if kind == INPUTS:
        if submission.delay is not None:
            due = submission.delay.end(runtime.storage.clock.latest())
        parcel = pack(runtime.program, request, is_first=stored is None)
        body |= {**parcel, "due": due, "lane": lane}
    elif kind == ANSWERS:
        answers, tickets = bind_answers(runtime.program, request, stored, now)
        kind = ANSWERS if tickets else CONTINUE
        if answers and not tickets and will_continue:
            raise ThreadBusyError(
                f"thread {request.thread_id!r} has a request to continue already, so its answers "
                "cannot be corrected; wait for that run, or cancel the thread"
            )
        if answers and stored is not None:
            body |= {"answers": answers, "step": stored.step}
    elif submission.delay is not None or submission.if_busy == "interrupt":
        raise InvalidArgumentError("delay= and if_busy='interrupt' need inputs for a new run")
    if (limit := submission.limit) is not None and kind == INPUTS:
        body["limit"] = stored_form(limit)
        if stored is None and due <= now:
            lane = Lane(submission.priority, limit).name
    elif limit and stored and stored.fields().get("limit") != stored_form(limit):
        raise InvalidArgumentError(
            "a run keeps the limit that its inputs were submitted with; leave limit= out"
        )
    if kind != INPUTS and stored is not None:
        lane = lane or stored.fields().get("lane", "")
    write = _write_for(runtime.program, request, stored, kind == INPUTS and not will_continue)
    frame = encode_checkpoint(body)
    return Post(request.thread_id, kind, now, frame, (), graph, lane, due, False, write), tickets


def _will_continue(delivery: Delivery, stored: Checkpoint) -> Work[bool]:
    """Whether the thread's run has broken off, and an earlier request asks to continue it."""
    if stored.current_status() not in ("failed", "cancelled") or "is_unborn" in stored.fields():
        return False
    yield from delivery.fetch()
    return bool(of_kind(delivery.live(stored.fields()), CONTINUE))


def _refuse_if_busy(delivery: Delivery, stored: Checkpoint) -> Work[None]:
    fields, status = stored.fields(), stored.current_status()
    if lifecycle.is_free(fields, status) and status != "queued":
        yield from delivery.fetch()
        if not delivery.has_requests(fields):
            return
        status = "queued"
    what = status if status not in ("failed", "cancelled") else f"{status} with an open wait"
    raise ThreadBusyError(
        f"thread {stored.thread_id!r} is {what}, and if_busy is 'reject'; submit again later, or "
        "with if_busy='enqueue' or 'interrupt'"
    )


def _write_for(
    program: Program, request: Request, stored: Checkpoint | None, is_next: bool
) -> Append | None:
    graph, thread_id, labels = str(program.name), request.thread_id, request.labels
    if stored is None:
        stamp(program, unborn := lifecycle.unborn(graph))
        if labels is not None:
            unborn["labels"] = labels
        frame = engine.first_frame(thread_id, 0, time_ns() // 1000, unborn)
        return Append(frame, "queued", 0, graph, labels=labels_for_row(unborn))
    fields, status = stored.fields(), stored.current_status()
    if status == "running":
        return None
    note = lifecycle.posted(fields, status, starts_a_run=is_next)
    if "graph" not in fields:  # It was run before the graph had a name.
        note["graph"] = graph
    if labels is not None and not labels.items() <= fields.get("labels", {}).items():
        note["labels"] = labels
    frame = engine.Tracker(thread_id, stored.head).note(stored.step, note)
    status = note.get("status", lifecycle.status_of(fields))
    return Append(frame, status, stored.step, graph, is_lapsed(stored.lease_left_ms))
