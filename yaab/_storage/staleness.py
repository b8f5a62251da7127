"""Tells whether a graph's thread has moved past a snapshot that `put` is given.

A snapshot does not hold its step, and the caller may have edited any of it. But each new run, each
call and each edit changes one of the fields that make its `_Place`. Within one call only the steps
of a running thread share a place, and those are told apart by what they hold.
"""

from itertools import takewhile
from typing import Any, NamedTuple

from .._core import engine
from .._thread.format2 import tasks_in
from .._thread.lifecycle import status_of
from ..exceptions import ThreadBusyError, ThreadStateError
from .loading import Checkpoint
from .outlines import is_a_graphs, is_outlined
from .owner import Runner
from .storage import Storage


class _Place(NamedTuple):
    started: int
    skipped: int
    run: str | None
    owner: str | None


def _place_of(snapshot: Any) -> _Place:
    get = snapshot.get
    return _Place(get("started"), get("skipped", 0), get("run"), get("owner"))


def check_put(storage: Storage, head: Checkpoint, step: int, given: Any, *, is_copy: bool) -> bool:
    """Raises if `given` must not follow `head`. Returns whether it is an edit of `head` itself.

    `given` is a snapshot or its outline. `is_copy` if the head is a running thread's, and came from
    `put` too, so that no run is behind it.
    """
    head.refuse_langgraphs()
    fields = head.fields()
    looks_like_a_graphs = is_a_graphs(given) or {"state", "frontier"} <= given.keys()
    if not is_a_graphs(fields) or not looks_like_a_graphs:
        return False
    if head.runner() is Runner.ACTIVE and not is_copy:
        raise ThreadBusyError(
            f"thread {head.thread_id!r} is being run, so nothing was put; get it again when the "
            "run has stopped, and edit that"
        )
    is_stale, is_edit = step < head.step, False
    if is_a_graphs(given) and not is_stale:
        is_running = status_of(fields) == "running"
        old, new = _place_of(fields), _place_of(given)
        is_edit = new == old and not is_copy
        if not is_edit:
            is_stale = _is_behind(new, old, is_running)
        elif is_running and not is_outlined(fields) and not is_outlined(given):
            is_stale = _is_earlier_in_the_call(storage, head, engine.to_raw(given))
    if is_stale:
        raise ThreadStateError(
            f"thread {head.thread_id!r} is at step {head.step}, and has moved past this snapshot, "
            "so nothing was put. Get the thread again and edit that, or use update_state. To go "
            "back to an earlier step, fork it"
        )
    return is_edit


def _is_behind(new: _Place, old: _Place, is_running: bool) -> bool:
    """One that is further on is no danger: a history is being copied, step by step."""
    if new.started != old.started:
        return new.started < old.started
    if new.run != old.run and old.run is not None:
        return True
    if new.skipped != old.skipped:
        return new.skipped < old.skipped
    # Of one call's snapshots, only the last has no owner.
    return new.owner != old.owner and not (is_running and new.owner is None)


def _is_earlier_in_the_call(storage: Storage, head: Checkpoint, raw: Any) -> bool:
    """For a thread that crashed. It may have been read while it was still running."""
    fields = head.fields()
    if not _results_in(fields) <= _results_in(raw):
        return True
    older = (each.fields() for each in storage.backwards(head.thread_id, head.step - 1))
    same_call = takewhile(lambda each: _place_of(each) == _place_of(fields), older)
    likeness = _likeness(fields, raw)
    return any(_likeness(each, raw) > likeness for each in same_call)


def _results_in(snapshot: Any) -> set[tuple[str, ...]]:
    tasks = tasks_in(snapshot).items()
    finished = {(key,) for key, task in tasks if "updates" in task}
    return finished | {(key, name) for key, task in tasks for name in task.get("once", ())}


def _likeness(stored: Any, raw: Any) -> int:
    state = raw["state"] if type(raw.get("state")) is dict else {}
    equal_keys = sum(key in state and state[key] == value for key, value in stored["state"].items())
    return equal_keys + int(stored.get("frontier") == raw.get("frontier"))
