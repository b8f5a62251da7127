"""Copies checkpoints, and removes some from among others.

A chain can lose only its start. So the checkpoints that stay are appended again, in one commit and
as a new epoch, and then all before them is trimmed. A crash between the two only leaves the space
to be freed by the next pruning.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Final

from ..._layout import checksum_of
from ..frames import base_for, is_base
from ..loading import moment_at, replay
from ..records import RecordReader, ThreadGone
from .layout import Event, Past, Scribe
from .reading import Found, View
from .threads import Threads
from .tip import Tip

#: LangGraph's own channels, none of which is a delta channel.
_BUILT_IN: Final = ("__", "branch:", "join:")

_Key = tuple[str, str | None]


def copy(threads: Threads, source: str, target: str) -> None:
    """Adds all of one thread's checkpoints, writes and labels to another."""

    def attempt(view: View) -> bool:
        scribe = threads.load(target).scribe
        if view.labels:
            scribe.label(threads.storage.labels.add(target, view.labels) or view.labels)
        frames = [scribe.write(event)[0] for event in _events(view, list(view.everything()), ())]
        return not frames or threads.append_all(target, frames, scribe)

    while source != target and not threads.reading(source, attempt):
        pass


def prune(
    threads: Threads,
    thread_id: str,
    keep_last: int = 1,
    cutoff: datetime | None = None,
    *,
    dry_run: bool = False,
) -> bool:
    """Keeps the last checkpoints of each namespace, and any from `cutoff` on.

    Returns whether any is removed.
    """

    def choose(view: View, checkpoints: list[Found]) -> Iterator[Found]:
        seen: Counter[str] = Counter()
        for found in checkpoints:
            seen[found.namespace] += 1
            if seen[found.namespace] > keep_last and (
                cutoff is None or moment_at(view.body(found)["time"]) < cutoff
            ):
                yield found

    return _remove(threads, thread_id, choose, dry_run)


def delete_runs(threads: Threads, runs: Collection[str]) -> None:
    """Removes those runs' checkpoints from every thread."""

    def choose(view: View, checkpoints: list[Found]) -> Iterator[Found]:
        return (found for found in checkpoints if found.record and found.record.run in runs)

    for thread_id, _ in threads.ids() if runs else ():
        _remove(threads, thread_id, choose, dry_run=False)


def _remove(
    threads: Threads,
    thread_id: str,
    choose: Callable[[View, list[Found]], Iterator[Found]],
    dry_run: bool,
) -> bool:
    while True:
        if (tip := threads.load(thread_id)).stored is None:
            return False
        view = tip.view()
        with suppress(ThreadGone):
            everything = list(view.everything())
            removed = set(choose(view, [found for found in everything if found.record]))
            if dry_run:
                return bool(removed)
            if not removed:
                _trim(threads, thread_id, tip.origin.since + tip.origin.offset)
                return False
            if replace(threads, tip, _events(view, everything, removed)):
                return True


def replace(threads: Threads, tip: Tip, events: Iterable[Event]) -> bool:
    """Makes them all that the thread holds, in one commit. False if it has moved since `tip`."""
    thread_id, stored = tip.origin.thread_id, tip.stored
    scribe = Scribe(thread_id, stored, afresh=True)
    scribe.label(tip.scribe.labels)
    frames = [scribe.write(event)[0] for event in events]
    if not frames:
        is_done = stored is None or threads.storage.delete(thread_id, stored.head)
    elif (is_done := threads.append_all(thread_id, frames, scribe)) and stored is not None:
        _trim(threads, thread_id, stored.step + 1 + tip.origin.offset)
    if is_done:
        threads.forget(thread_id)
    return is_done


def _events(view: View, everything: list[Found], removed: Collection[Found]) -> Iterator[Event]:
    """What stores those that stay, from the lowest id up."""
    by_key: dict[_Key, Found] = {(f.namespace, f.id): f for f in everything if f.record}
    for found in reversed(everything):
        if found in removed:
            continue
        namespace, id_, past = found.namespace, found.id, found.past
        if found.record is not None:
            yield Event("checkpoint", namespace, id_, view.body(found))
            if by_key.get((namespace, found.parent)) in removed:
                past = _past_of(view, found, by_key)
        if past:
            yield Event("past", namespace, id_, past)
        for task in reversed(found.tasks):
            yield Event("writes", namespace, id_, task)


def _past_of(view: View, found: Found, by_key: dict[_Key, Found]) -> Past:
    """A channel that has a version and no value is rebuilt from the checkpoint's ancestors."""
    body = view.body(found)
    channels = [c for c in body["versions"] if c not in body["values"]]

    def lineage(at: Found | None) -> Iterator[Found]:
        unseen = dict(by_key)
        while at is not None:
            yield at
            at = unseen.pop((at.namespace, at.parent), None)

    return view.past_in(lineage(found), [c for c in channels if not c.startswith(_BUILT_IN)])


def _trim(threads: Threads, thread_id: str, number: int) -> None:
    """Frees what lies before frame `number`, if that still starts an epoch."""
    store = threads.storage.store
    frames = RecordReader(store, thread_id)
    if number > 1 and len(chain := frames.chain(number)) == 1 and not is_base(chain[0]):
        first = replay(thread_id, (chain, 0, 0, 0))
        if first.fields().get("since") == first.step:
            base = base_for(thread_id, chain[0], first.raw)
            store.trim(thread_id, number, checksum_of(chain[0]), base)
