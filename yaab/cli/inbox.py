"""The requests and messages that a thread has yet to act on. No class of the user's is needed."""

from collections.abc import Iterator
from typing import Any, cast

from .._distribution import COMMAND
from .._needs import Waiter
from .._reference.codec import unpack
from .._reference.frame import open_frame
from .._storage.durable import DurableSaver
from .._storage.durable_mailbox import EXPORT
from .._storage.loading import Checkpoint
from .._storage.storage import Storage
from .._thread.format2 import tasks_in
from .._thread.letters import (
    CANCEL,
    INPUTS,
    MESSAGE,
    REQUESTS,
    Letter,
    live_letters,
    of_kind,
    read_letters,
)
from .._thread.waits import open_questions, ticket_of
from .._thread.waking import returned_mark
from ..exceptions import CorruptCheckpointError, StorageError
from .changes import Render
from .snapshots import if_any, run_fields
from .terminal import clock, warn
from .waits import Described, moment_of


def inbox_of(storage: Storage, newest: Checkpoint, render: Render) -> dict[str, list[Described]]:
    """Its "requests" and its "messages", oldest first, each only if there are any."""
    fields: Any = run_fields(newest.fields())
    if not (newest.head and "started" in fields and storage.has_mailbox):
        return {}
    try:
        mail = storage.mailbox.peek(newest.thread_id).block(
            cast(Waiter, None)
        )  # It asks no driver.
        letters = live_letters(fields, read_letters(mail.entries))
    except CorruptCheckpointError:
        warn(f"the inbox of thread {newest.thread_id!r} is damaged; see `{COMMAND} verify`")
        return {}
    except StorageError as error:
        _do_without_inboxes(error)
        return {}
    ids = {ticket_of(wait): wait["id"] for _, _, wait in open_questions(tasks_in(fields))}
    requests = [
        {"submitted_at": moment_of(letter.time)} | request
        for letter in of_kind(letters, *REQUESTS, CANCEL)
        for request in _requests_in(letter, ids, render)
    ]
    messages = [
        {"topic": topic, "sent_at": None, "value": render(_raw(data))}
        for position, topic, data in fields.get("returned", ())
        if position > fields.get("taken", {}).get(returned_mark(topic), 0)
    ]
    messages += [
        {"topic": body["topic"], "sent_at": moment_of(time), "value": render(_raw(body["data"]))}
        for _, _, time, body in of_kind(letters, MESSAGE)
    ]
    return if_any(requests=requests, messages=messages)


def _requests_in(letter: Letter, ids: dict[str, str], render: Render) -> Iterator[Described]:
    body = letter.body
    if letter.kind == INPUTS:
        request = {"kind": "inputs", "value": render(_raw(body["inputs"]))}
        if body["due"] > letter.time:
            request["due_at"] = moment_of(body["due"])
        yield request | ({"limit": body["limit"][0]} if "limit" in body else {})
    elif "answers" in body:
        for ticket, answer in body["answers"].items():
            yield {"kind": "answer", "id": ids.get(ticket, ticket), "value": render(_raw(answer))}
    else:
        yield {"kind": letter.kind}


def _raw(frame: bytes) -> Any:
    return unpack(open_frame(frame).body)


def request_text(request: Described) -> str:
    words = [clock(request["submitted_at"]), request["kind"]]
    if "id" in request:
        words.append(f"to {request['id']}")
    if "due_at" in request:
        words.append(f"due {clock(request['due_at'])}")
    if "limit" in request:
        words.append(f"under the limit {request['limit']!r}")
    return " ".join(words)


def message_text(message: Described) -> str:
    sent = clock(message["sent_at"]) if message["sent_at"] else "given back"
    return f"{sent} on {message['topic']!r}"


def damage_in_inboxes(saver: DurableSaver, ids: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The threads that have unreadable entries, each with its problems."""
    try:
        inboxes = saver.storage.perform(EXPORT, ids)
    except StorageError as error:
        _do_without_inboxes(error)
        return
    for thread_id, contents in zip(ids, inboxes, strict=True):
        problems = []
        for entry, _ in contents.entries:
            try:
                read_letters([entry])
            except CorruptCheckpointError as error:
                problems.append(f"in the inbox, entry {entry.position}: {error}")
        if problems:
            yield thread_id, problems


def _do_without_inboxes(error: StorageError) -> None:
    """A role may be allowed to read only the threads. An outage is still an error."""
    if error.transient:
        raise error
    warn(f"requests and messages are left out: {error}")
