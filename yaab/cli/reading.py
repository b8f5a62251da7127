"""The commands that print what is stored: `threads`, `show` and `diff`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, compress, islice
from typing import Any

from .._storage.durable import DurableSaver
from .._storage.langgraph_threads.layout import is_langgraphs
from .._storage.loading import Checkpoint, check_thread_id
from .._storage.storage import Storage
from ..exceptions import CorruptCheckpointError
from .changes import Render, changes_between, sign_of
from .fetching import Listed, checkpoint_at, listing
from .inbox import inbox_of, message_text, request_text
from .langgraph_threads.showing import readable
from .snapshots import if_any, labels_text, run_fields, state_of, summary_of
from .stores import Place, open_store
from .terminal import clock, counted, say, say_json, say_json_list, say_table, tally, warn
from .values import as_json, as_lines, as_text
from .waits import questions_of, until, wait_text, waits_of

#: With `--all`, this many threads decide whether the table has a column for labels.
_SAMPLE = 500


def threads(arguments: Namespace) -> None:
    place = Place(arguments)
    with place.open_as_it_is() as saver:
        found = _found(place, saver, arguments)
        page = list(islice(found, _SAMPLE if arguments.all else arguments.limit))
        render: Render = as_json if arguments.json else partial(as_text, limit=0)
        listed = (
            (thread, _pending(saver, thread, render) if arguments.waits else {})
            for thread in chain(page, found if arguments.all else ())
        )
        is_by_id = arguments.order == "id"
        if arguments.json:
            say_json_list(
                t._asdict()
                | if_any(labels=t.labels)
                | ({} if is_by_id else {"cursor": t.cursor})
                | more
                for t, more in listed
            )
        else:
            header = ("STATUS", "STEP", "UPDATED", "THREAD", "LABELS", "WAITS")
            shown = (*[True] * 4, any(thread.labels for thread in page), arguments.waits)
            rows = (
                (
                    t.status,
                    str(t.step),
                    clock(t.updated_at),
                    t.thread_id,
                    labels_text(t.labels),
                    "; ".join(_briefly(more)),
                )
                for t, more in listed
            )
            say_table(tuple(compress(row, shown)) for row in chain([header], rows))
        if next(found, None):
            after = "with the last id" if is_by_id else repr(page[-1].cursor)
            warn(f"there are more; use --all, or --after {after}")


def _found(place: Place, saver: DurableSaver, arguments: Namespace) -> Iterator[Listed]:
    if arguments.labels or arguments.graph is not None or arguments.order != "id":
        from .tenants import found_threads

        return found_threads(place, saver, arguments)
    after = None if arguments.after is None else check_thread_id(arguments.after)
    return listing(place, saver, arguments.status, after)


def _pending(saver: DurableSaver, thread: Listed, render: Render) -> dict[str, Any]:
    """What the thread waits for, and what waits for the thread."""
    try:
        stored = saver.storage.load(thread.thread_id)
        checkpoint = stored and readable(saver.storage, stored)
    except CorruptCheckpointError as error:
        warn(str(error))
        return {}
    if checkpoint is None:
        return {}
    fields = run_fields(checkpoint.fields())
    waits = if_any(interrupts=questions_of(fields, render), waits=waits_of(fields))
    return waits | inbox_of(saver.storage, checkpoint, render)


def _briefly(pending: dict[str, Any]) -> Iterator[str]:
    asked = (f"{each['node']} asks{until(each)}" for each in pending.get("interrupts", ()))
    awaited = (f"{wait['node']} {wait_text(wait)}" for wait in pending.get("waits", ()))
    if counts := Counter(chain(asked, awaited)):
        yield tally(counts)
    for name, noun in ("requests", "request"), ("messages", "message"):
        if name in pending:
            yield f"{counted(len(pending[name]), noun)} in the inbox"


def show(arguments: Namespace) -> None:
    with open_store(arguments) as saver:
        checkpoint = checkpoint_at(saver, arguments.thread, arguments.step)
        if arguments.step is None:
            say_thread(saver.storage, checkpoint, arguments.json)
        else:
            render = render_for(arguments.json)
            say_summary(summary_of(checkpoint, render, is_newest=False), arguments.json)


def render_for(in_json: bool) -> Render:
    """For `say_summary`, which lays values out by itself if it prints text."""
    return as_json if in_json else lambda raw: raw


def say_thread(storage: Storage, newest: Checkpoint, in_json: bool) -> None:
    render = render_for(in_json)
    summary = summary_of(newest, render, is_newest=True)
    say_summary(summary | inbox_of(storage, newest, render), in_json)


def say_summary(summary: dict[str, Any], in_json: bool) -> None:
    """It takes all of a thread's summary, or the part that a run's result has."""
    if in_json:
        say_json(summary)
        return
    facts = {
        "thread": summary["thread_id"],
        "graph": summary["graph"],
        "labels": labels_text(summary.get("labels", {})),
        "status": summary["status"],
        "step": str(summary.get("step", "")),
        "checkpoint": summary.get("checkpoint_id"),
        "saved": summary.get("created_at") and clock(summary["created_at"]),
        "next": tally(Counter(summary.get("next", ())), None),
        "retries": ", ".join(f"{node} {count}" for node, count in summary["retries"].items()),
    }
    say_table((f"{name}:", fact) for name, fact in facts.items() if fact)
    if summary.get("error"):
        _say_section("error", summary["error"].split("\n"))
    for question in summary["interrupts"]:
        title = f"question {question['id']} from {question['node']}{until(question)}"
        _say_section(title, as_lines(question["value"]))
    if "waits" in summary:
        _say_section("waits", (f"{wait['node']} {wait_text(wait)}" for wait in summary["waits"]))
    for name, text_of in ("requests", request_text), ("messages", message_text):
        if name in summary:
            _say_section(name, _inbox_lines(summary[name], text_of))
    _say_section("state", _state_lines(summary["state"]))


def _inbox_lines(entries: list[dict[str, Any]], text_of: Render) -> Iterator[str]:
    for entry in entries:
        if "value" in entry:
            yield from as_lines(entry["value"], f"{text_of(entry)}: ")
        else:
            yield text_of(entry)


def _state_lines(state: Any) -> Iterable[str]:
    if type(state) is not dict or not state:
        return as_lines(state)
    return (line for key, value in state.items() for line in as_lines(value, f"{key}: "))


def _say_section(title: str, lines: Iterable[str]) -> None:
    say()
    say(f"{title}:")
    for line in lines:
        say(f"  {line}")


def _before(storage: Storage, new: Checkpoint) -> Checkpoint | None:
    step = new.raw["parent_step"] if is_langgraphs(new.raw) else new.step - 1
    old = None if step is None else next(storage.backwards(new.thread_id, step), None)
    return old and readable(storage, old)


def diff(arguments: Namespace) -> None:
    with open_store(arguments) as saver:
        new = checkpoint_at(saver, arguments.thread, arguments.first)
        if arguments.second is None:
            old = _before(saver.storage, new)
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
