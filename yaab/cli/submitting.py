"""The commands that leave the running to workers: `submit`, `send`, `cancel` and `schedules`."""

from argparse import ArgumentTypeError, Namespace
from dataclasses import asdict
from itertools import chain
from typing import Any

from ..exceptions import InvalidArgumentError, WaitTimeoutError
from ..graph import CompiledGraph, GraphResult, Limit
from .apps import explained, load_with_store, newest_of, raw_of, require_name
from .changes import Render
from .parsing import json_value
from .reading import render_for, say_summary
from .running import answers_for
from .terminal import Exit, clock, say, say_json, say_json_list, say_table, warn

_LIMIT_FIELDS = ("name", "concurrency", "rate", "per")


def submit(arguments: Namespace) -> Exit:
    options = {
        name: vars(arguments)[name]
        for name in ("key", "if_busy", "delay", "priority", "max_supersteps", "max_concurrency")
    }
    options["labels"] = arguments.labels
    options["limit"] = None if arguments.limit is None else _limit_from(arguments.limit)
    is_answer = "answer" in arguments or arguments.answers is not None
    if is_answer and arguments.thread is None:
        raise InvalidArgumentError("an answer needs --thread, the thread of its question")
    app = load_with_store(arguments)
    require_name(app, "submit")
    if arguments.thread is not None and (is_answer or arguments.inputs is None):
        # Without this, a mistyped id would start a new run.
        stored = newest_of(app, arguments.thread)
        if "answer" in arguments:
            # A repeat finds its question answered, and only the runtime knows the key.
            is_keyed = arguments.key is not None
            options |= {"resume": arguments.answer} if is_keyed else answers_for(stored, arguments)
    with explained("the request was not stored"):
        options.setdefault("answers", arguments.answers)
        run = app.submit(arguments.inputs, thread_id=arguments.thread, **options)
    if not arguments.wait and arguments.wait_for is None:
        _say({"thread_id": run.thread_id}, run.thread_id, arguments)
        return Exit.OK
    warn(f"submitted to thread {run.thread_id!r}; waiting for a worker to run it")
    try:
        with explained("the result cannot be loaded"):
            result = run.result(arguments.wait_for)
    except WaitTimeoutError as error:
        warn(str(error))
        return Exit.TIMED_OUT
    summary = result_summary(app, result, render_for(arguments.json))
    say_summary({"thread_id": run.thread_id, "graph": app.name} | summary, arguments.json)
    return Exit.OK if result.status == "done" else Exit.UNFINISHED


def result_summary(app: CompiledGraph, result: GraphResult, render: Render) -> dict[str, Any]:
    """Not the thread's, which may be in its next run by now."""
    return {
        "status": result.status,
        "retries": result.retries,
        "interrupts": [
            {"id": asked.id, "node": asked.node, "value": render(raw_of(app, asked.value))}
            for asked in result.interrupts
        ],
        "state": render(raw_of(app, result.state)),
    }


def _limit_from(fields: dict[str, Any]) -> Limit:
    if "name" not in fields or fields.keys() - _LIMIT_FIELDS:
        raise InvalidArgumentError(
            '--limit has a "name", and may have "concurrency", "rate" and "per"'
        )
    return Limit(**fields)


def send(arguments: Namespace) -> None:
    if (arguments.data is None) == (arguments.text is None):
        raise InvalidArgumentError("send needs one message: either JSON or --text")
    try:
        data = arguments.text if arguments.data is None else json_value(arguments.data)
    except ArgumentTypeError as error:
        raise InvalidArgumentError(str(error)) from None
    app, thread_id = load_with_store(arguments), arguments.thread
    with explained("the message was not stored"):
        is_sent = app.send(thread_id, arguments.topic, data, key=arguments.key)
    line = "sent" if is_sent else "ignored, as a message with this key came before"
    _say({"thread_id": thread_id, "sent": is_sent}, line, arguments)


def cancel(arguments: Namespace) -> None:
    app, thread_id = load_with_store(arguments), arguments.thread
    newest_of(app, thread_id)
    app.cancel(thread_id)
    status = newest_of(app, thread_id).current_status()
    news = "stops as soon as its nodes have" if status == "running" else f"is {status}"
    _say({"thread_id": thread_id, "status": status}, f"thread {thread_id!r} {news}", arguments)


def schedules(arguments: Namespace) -> None:
    app = load_with_store(arguments)
    require_name(app, "a schedule")
    found = app.schedules()
    if arguments.json:
        say_json_list(
            {name: value for name, value in asdict(each).items() if value} for each in found
        )
    else:
        rows = ((clock(each.next_at), each.cron, each.tz, each.name) for each in found)
        say_table(chain([("NEXT", "CRON", "ZONE", "NAME")], rows))


def _say(data: dict[str, Any], line: str, arguments: Namespace) -> None:
    if arguments.json:
        say_json(data)
    else:
        say(line)
