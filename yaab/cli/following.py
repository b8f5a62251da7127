"""The `follow` command."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from ..graph import CompiledGraph, Event
from .apps import explained, load_with_store, newest_of, raw_of, require_name
from .changes import Render
from .submitting import result_summary
from .terminal import Exit, say, to_json, without_passwords
from .values import as_json, as_text


def follow(arguments: Namespace) -> Exit:
    app, thread_id = load_with_store(arguments), arguments.thread
    require_name(app, "follow")
    newest_of(app, thread_id)
    status = None
    with closing(app.follow(thread_id, after=arguments.after, kinds=arguments.kinds)) as events:
        while event := _next(events):
            if event.kind == "result":
                status = event.data.status
            _say_event(app, event, arguments.json)
            sys.stdout.flush()
    status = status or newest_of(app, thread_id).current_status()
    return Exit.UNFINISHED if status == "paused" else Exit.OK


def _next(events: Iterator[Event]) -> Event | None:
    with explained("an event cannot be loaded"):
        return next(events, None)


def _say_event(app: CompiledGraph, event: Event, in_json: bool) -> None:
    if in_json:
        place = {"cursor": event.cursor, "kind": event.kind, "step": event.step}
        data = _data_of(app, event, as_json)
        print(to_json(place | {"node": event.node, "task": event.task, "data": data}))
        return
    data = _data_of(app, event, lambda raw: raw)
    if event.kind == "result":
        text = f"{data['status']} {as_text(data['state'])}"
    elif event.kind == "interrupt":
        text = f"{data['id']} {as_text(data['value'])}"
    else:
        text = "" if event.kind == "reset" else as_text(data)
    say("  ".join(filter(None, [event.cursor, str(event.step), event.kind, event.node, text])))


def _data_of(app: CompiledGraph, event: Event, render: Render) -> Any:
    data = event.data
    if event.kind == "result":
        return result_summary(app, data, render)
    if event.kind == "interrupt":
        return {"id": data.id, "node": data.node, "value": render(raw_of(app, data.value))}
    if event.kind == "retry":
        data = {k: without_passwords(v) if type(v) is str else v for k, v in data.items()}
    return render(raw_of(app, data))
