"""Posts a message to a thread."""

from os import urandom
from typing import Any

from .._core import encode_checkpoint
from .._needs import Work
from .._run.delivery import Delivery, work_topic
from .._run.runtime import Runtime
from .._storage.loading import Checkpoint
from .._storage.mailbox import Post, Posted, Verdict
from .._thread.letters import CANCEL, INPUTS, MESSAGE, of_kind, stops_this_run
from .._thread.lifecycle import next_start, status_of
from ..exceptions import ThreadStateError
from .posting import (
    MAX_MESSAGE_BYTES,
    check_key,
    frame_of,
    known_position,
    load_ours,
    make_room,
    stored_key,
    unknown_thread,
)


def send(runtime: Runtime, thread_id: str, topic: str, data: Any, key: str | None) -> Work[bool]:
    """False if a message with that key came before."""
    storage, delivery = runtime.storage, Delivery(runtime.storage, thread_id)
    mailbox, frame = storage.mailbox, frame_of(data, "message", MAX_MESSAGE_BYTES)
    check_key(key)
    known_by = None if key is None else stored_key(MESSAGE, key)
    stored, address = yield from _address(runtime, delivery)
    if address is None:
        if (yield from known_position(delivery, known_by)) is not None:
            return False
        status = "done" if status_of(stored.fields()) == "done" else "cancelled"
        raise ThreadStateError(
            f"thread {thread_id!r} is {status}, so no run would take the "
            "message; start a run first, or compile with multi_turn=True to keep it for the next"
        )
    fields, now = stored.fields(), (yield from delivery.read_clock())
    body = encode_checkpoint({"topic": topic, "data": frame, **address})
    keys = [urandom(16)] if known_by is None else [urandom(16), known_by]
    post = Post(thread_id, MESSAGE, now, body, keys)
    if "graph" in fields:
        post = post._replace(graph=fields["graph"], lane=fields.get("lane", ""), due=now)
    posted: Posted = yield mailbox.post(post)
    while posted.verdict is Verdict.FULL:
        yield from make_room(delivery)
        posted = yield mailbox.post(post)
    if posted.verdict is Verdict.UNKNOWN:
        raise unknown_thread(thread_id)
    if post.due is not None:
        storage.signals.announce(work_topic(post.graph))
    return not posted.key_index


def _address(
    runtime: Runtime, delivery: Delivery
) -> Work[tuple[Checkpoint, dict[str, Any] | None]]:
    """The thread, and what names the run that the message is for. None if there is no such run."""
    refused_at, has_looked_for_cancels = None, False
    while True:
        if (stored := (yield from load_ours(runtime, delivery))) is None:
            raise unknown_thread(delivery.thread_id)
        status = status_of(fields := stored.fields())
        if runtime.program.multi_turn:
            return stored, {}
        if status == "running":  # A run that was cancelled stays so until its nodes have stopped.
            if not has_looked_for_cancels:
                has_looked_for_cancels = True
                if delivery.thread_id in (yield runtime.storage.mailbox.urgent()):
                    yield from delivery.fetch()
                    continue
            letters = delivery.live(fields)
            if any(stops_this_run(fields, cancel) for cancel in of_kind(letters, CANCEL)):
                waiting = of_kind(letters, INPUTS)
                return stored, {"request": waiting[0].position} if waiting else None
        if status not in ("queued", "done", "cancelled"):
            has_id = "run" in fields  # A fork has none until it is continued.
            return stored, {"run": fields["run"]} if has_id else {"starts_at": fields["started"]}
        if stored.head == refused_at:
            return stored, None
        if status != "queued":
            yield from delivery.fetch()
        if status == "queued" or of_kind(delivery.live(fields), INPUTS):
            return stored, {"starts_at": next_start(fields, stored.step)}
        refused_at = stored.head  # Unless a request was started, and removed, since the read.
