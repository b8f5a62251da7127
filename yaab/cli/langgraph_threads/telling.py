"""Tells a LangGraph thread's history, with an event for each checkpoint of its root graph."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Final

from ..._storage.langgraph_threads.layout import Body
from ..._storage.langgraph_threads.reading import Found, View
from ..._storage.langgraph_threads.sharing import Form
from ..._storage.langgraph_threads.threads import threads_of
from ..._storage.storage import Storage
from ..changes import Change, Render, changes_between
from ..stories import Event, Task
from ..terminal import without_passwords
from .blobs import raw_of, raw_of_blob
from .showing import delta_channels_in, metadata_in, tasks_after, values_in

#: By LangGraph's name for what made a checkpoint.
_KINDS: Final = {"input": "started", "loop": "ran", "update": "edited"}


def events_of(storage: Storage, thread_id: str, render: Render) -> list[Event]:
    return threads_of(storage).reading(thread_id, lambda view: [*_events(view, render)])


def _events(view: View, render: Render) -> Iterator[Event]:
    earlier: dict[str | None, Found] = {}
    last: dict[str | None, Body] = {}
    for found in reversed([*view.checkpoints("")]):
        assert found.record is not None
        body = view.body(found)
        tasks = tasks_after(found, body)
        step, kind = found.record.step, _KINDS.get(metadata_in(body).get("source", ""), "saved")
        status = "running" if tasks.nodes else "done"
        event = Event(step, kind, body["time"], status, checkpoint_id=found.id)
        if (parent := earlier.get(found.parent)) is None:
            event.kind = "saved" if kind == "ran" else kind
            event.changes = _changes({}, values_in(body), render)
        else:
            before = last.get(parent.id) or view.body(parent)
            folded = {*delta_channels_in(before), *delta_channels_in(body)}
            old, new = (values_in(each, but=folded) for each in (before, body))
            event.changes = _changes(old, new, render)
            if kind != "started":
                event.changes += _deltas(parent, folded, render)
            if kind == "ran":
                event.duration = max(body["time"] - before["time"], 0)
                event.tasks = [Task(node, None, None) for node in tasks_after(parent, before).nodes]
        yield event
        if tasks.asked:
            asked = [each | {"value": render(each["value"])} for each in tasks.asked]
            yield Event(step, "paused", body["time"], "paused", interrupts=asked)
        if tasks.error:
            yield Event(
                step, "failed", body["time"], "failed", error=without_passwords(tasks.error)
            )
        earlier[found.id], last = found, {found.id: body}


def _changes(old: dict[str, Form], new: dict[str, Form], render: Render) -> list[Change]:
    """Only what differs is decoded, so that a long chat costs no more than its messages."""
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    shared = {name: _shared_items(old.get(name), new.get(name)) for name in changed}
    sides = [{n: _rest_of(side[n], shared[n]) for n in changed if n in side} for side in (old, new)]
    return changes_between(sides[0], sides[1], render)


def _shared_items(old: Form | None, new: Form | None) -> int:
    if old is None or new is None or not old[0] == new[0] == "list":
        return 0
    return len([*takewhile(lambda pair: pair[0] == pair[1], zip(old[1], new[1], strict=False))])


def _rest_of(form: Form, skipped: int) -> Any:
    return [*[None] * skipped, *map(raw_of_blob, form[1][skipped:])] if skipped else raw_of(form)


def _deltas(parent: Found, folded: set[str], render: Render) -> list[Change]:
    writes = [(name, form) for _, name, form in parent.writes() if name in folded]
    return [{"path": name, "new": render(raw_of(form))} for name, form in writes]
