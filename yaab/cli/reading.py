"""The commands that print what is stored: `threads`, `show`, `history` and `diff`."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any

from .._storage.loading import Checkpoint, check_thread_id, moment_at
from .changes import changes_between, sign_of
from .events import Event, story_of
from .fetching import checkpoint_at, listing
from .snapshots import state_of, summary_of
from .stores import Place, open_store
from .terminal import Exit, clock, say, say_json, say_json_list, say_table, warn
from .values import as_json, as_lines, as_text

_NAMES_SHOWN = 6
_PREVIEW = 60
# Where a path leaves the state's own key.
_TOP_KEY = re.compile(r"""\w+|\[('(\\.|[^'])*'|"(\\.|[^"])*"|[^]]*)]|.*""")


def threads(arguments: Namespace) -> None:
    after = None if arguments.after is None else check_thread_id(arguments.after)
    place = Place(arguments)
    with place.open_as_it_is() as saver:
        found = listing(place, saver, arguments.status, after)
        page = islice(found, None if arguments.all else arguments.limit)
        if arguments.json:
            say_json_list(thread._asdict() for thread in page)
        else:
            rows = ((t.status, str(t.step), clock(t.updated_at), t.thread_id) for t in page)
            say_table(chain([("STATUS", "STEP", "UPDATED", "THREAD")], rows))
        if next(found, None):
            warn("there are more; use --all, or --after with the last id")


def show(arguments: Namespace) -> None:
    with open_store(arguments) as saver:
        checkpoint = checkpoint_at(saver, arguments.thread, arguments.step)
    say_thread(checkpoint, arguments.json, is_newest=arguments.step is None)


def say_thread(checkpoint: Checkpoint, in_json: bool, *, is_newest: bool = True) -> None:
    summary = summary_of(checkpoint, as_json if in_json else lambda raw: raw, is_newest=is_newest)
    if in_json:
        say_json(summary)
        return
    facts = {
        "thread": summary["thread_id"],
        "graph": summary["graph"],
        "status": summary["status"],
        "step": str(summary["step"]),
        "saved": summary["created_at"] and clock(summary["created_at"]),
        "next": _tally(Counter(summary["next"]), None),
        "retries": ", ".join(f"{node} {count}" for node, count in summary["retries"].items()),
    }
    say_table((f"{name}:", fact) for name, fact in facts.items() if fact)
    if summary["error"]:
        _say_section("error", summary["error"].split("\n"))
    for question in summary["interrupts"]:
        title = f"question {question['id']} from {question['node']}"
        _say_section(title, as_lines(question["value"]))
    _say_section("state", _state_lines(summary["state"]))


def _state_lines(state: Any) -> Iterable[str]:
    if type(state) is not dict or not state:
        return as_lines(state)
    return (line for key, value in state.items() for line in as_lines(value, f"{key}: "))


def _say_section(title: str, lines: Iterable[str]) -> None:
    say()
    say(f"{title}:")
    for line in lines:
        say(f"  {line}")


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
        "error": event.error,
    }


def _event_row(event: Event) -> tuple[str, ...]:
    keys = (match[0] for change in event.changes if (match := _TOP_KEY.match(change["path"])))
    changed = _tally(dict.fromkeys(keys, 1))
    details = [
        changed and f"changed {changed}",
        event.retries and f"retried {_tally(event.retries)}",
        *(f"asks {question['value']}" for question in event.interrupts[:_NAMES_SHOWN]),
        *(f"answered {answer['value']}" for answer in event.answers[:_NAMES_SHOWN]),
        event.error and event.error.partition("\n")[0],
        event.kind == "ran" and event.status == "done" and "done",
    ]
    return (
        str(event.step),
        clock(_moment(event.time)),
        event.kind,
        _tally(Counter(task.node for task in event.tasks)),
        "" if event.duration is None else _took(event.duration),
        "; ".join(str(detail) for detail in details if detail),
    )


def _tally(counts: dict[str, int], most: int | None = _NAMES_SHOWN) -> str:
    names = [name if n == 1 else f"{name} x{n}" for name, n in islice(counts.items(), most)]
    rest = len(counts) - len(names)
    return ", ".join(names) + (f" and {rest:,} more" if rest else "")


def _moment(microseconds: int | None) -> datetime | None:
    return moment_at(microseconds) if microseconds else None


def _seconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1e6


def _took(microseconds: int) -> str:
    return f"{microseconds / 1e3:.1f} ms" if microseconds < 1e6 else f"{microseconds / 1e6:,.1f} s"


def diff(arguments: Namespace) -> None:
    with open_store(arguments) as saver:
        new = checkpoint_at(saver, arguments.thread, arguments.first)
        if arguments.second is None:
            old = next(saver.storage.backwards(arguments.thread, new.step - 1), None)
        else:
            old, new = new, checkpoint_at(saver, arguments.thread, arguments.second)
    before = {} if old is None else state_of(old.raw)
    changes = changes_between(before, state_of(new.raw), as_json if arguments.json else as_text)
    if arguments.json:
        say_json({"from": old and old.step, "to": new.step, "changes": changes})
        return
    span = f"{'nothing' if old is None else f'step {old.step}'} -> step {new.step}"
    say(span if changes else f"{span}: the state is the same")
    for change in changes:
        sides = " -> ".join(change[side] for side in ("old", "new") if side in change)
        say(f"{sign_of(change)} {change['path']}: {sides}")
