"""The `history` command."""

import re
from argparse import Namespace
from collections import Counter
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

from .._storage.loading import moment_at
from .events import story_of
from .snapshots import if_any
from .stores import open_store
from .stories import Event
from .terminal import NAMES_SHOWN, Exit, clock, say_json_list, say_table, tally
from .values import as_json, as_text
from .waits import ending_text, until, wait_text

_PREVIEW = 60
# Where a path leaves the state's own key.
_TOP_KEY = re.compile(r"""\w+|\[('(\\.|[^'])*'|"(\\.|[^"])*"|[^]]*)]|.*""")


def history(arguments: Namespace) -> Exit:
    render = as_json if arguments.json else partial(as_text, limit=_PREVIEW)
    with open_store(arguments) as saver:
        story = story_of(saver, arguments.thread, render)
    events = story.events[-(arguments.limit or 0) :]
    if arguments.json:
        say_json_list(map(_event_json, events))
    else:
        header = ("STEP", "TIME", "EVENT", "NODES", "TOOK", "DETAILS")
        say_table(chain([header], map(_event_row, events)))
    return story.verdict()


def _event_json(event: Event) -> dict[str, Any]:
    return {
        "step": event.step,
        "event": event.kind,
        "status": event.status,
        **({"checkpoint_id": event.checkpoint_id} if event.checkpoint_id else {}),
        "created_at": _moment(event.time),
        "seconds": _seconds(event.duration),
        "tasks": [
            {
                "node": task.node,
                "started_at": _moment(task.start),
                "seconds": _seconds(task.duration),
            }
            for task in event.tasks
        ],
        "changes": event.changes,
        "retries": event.retries,
        "interrupts": event.interrupts,
        "answers": event.answers,
        **if_any(waits=event.waits, endings=event.endings),
        "error": event.error,
    }


def _event_row(event: Event) -> tuple[str, ...]:
    keys = (match[0] for change in event.changes if (match := _TOP_KEY.match(change["path"])))
    changed = tally(dict.fromkeys(keys, 1))
    details = [
        changed and f"changed {changed}",
        event.retries and f"retried {tally(event.retries)}",
        *(f"answered {answer['value']}" for answer in event.answers[:NAMES_SHOWN]),
        *(f"{e.get('node', '')} {ending_text(e)}".lstrip() for e in event.endings[:NAMES_SHOWN]),
        *(f"asks {asked['value']}{until(asked)}" for asked in event.interrupts[:NAMES_SHOWN]),
        *(f"{wait['node']} {wait_text(wait)}" for wait in event.waits[:NAMES_SHOWN]),
        event.error and event.error.partition("\n")[0],
        event.kind == "ran" and event.status == "done" and "done",
    ]
    return (
        str(event.step),
        clock(_moment(event.time)),
        event.kind,
        tally(Counter(task.node for task in event.tasks)),
        "" if event.duration is None else _took(event.duration),
        "; ".join(str(detail) for detail in details if detail),
    )


def _moment(microseconds: int | None) -> datetime | None:
    return moment_at(microseconds) if microseconds else None


def _seconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1e6


def _took(microseconds: int) -> str:
    return f"{microseconds / 1e3:.1f} ms" if microseconds < 1e6 else f"{microseconds / 1e6:,.1f} s"
