"""Removes old steps and old threads, one thread at a time, beside runs that are live."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any, cast

from .._layout import checksum_of
from .._needs import Waiter
from .._thread.lifecycle import LANGGRAPH, status_of
from ..exceptions import CorruptCheckpointError, InvalidArgumentError
from .frames import base_for, is_progress, stamp_of
from .loading import EPOCH, damage_in, moment_at, replay
from .outlines import is_a_graphs, is_waiting
from .records import RecordReader, ThreadGone
from .storage import Storage

log = logging.getLogger("yaab.savers")

#: The statuses in which a thread may expire. No worker is going to carry such a thread on.
_ENDED = ("done", "failed", "cancelled")

Age = timedelta | datetime | float
Get = Callable[[str], tuple[int, dict[str, Any]] | None]


@dataclass
class Pruned:
    """What `Saver.prune` did, or in a dry run would do.

    Attributes:
        deleted: The ids of the threads that were removed.
        trimmed: The ids of the threads that lost old steps.
        damaged: The ids of the threads that could not be read, and were left as they are.
    """

    deleted: list[str] = field(default_factory=list)
    trimmed: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)


def cutoff_for(older_than: Age) -> datetime:
    if isinstance(older_than, datetime):
        return older_than.astimezone(UTC)
    seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise InvalidArgumentError(
            f"older_than is a timedelta, a number of seconds or a datetime, not {older_than!r}"
        )
    now = datetime.now(UTC)
    return now - timedelta(seconds=min(seconds, (now - EPOCH).total_seconds()))


def prune_threads(
    storage: Storage,
    only: str | None,
    keep_last: int | None,
    cutoff: datetime | None,
    dry_run: bool,
    own_get: Get | None = None,
) -> Pruned:
    """Prune the thread `only`, or all. See `Saver.prune`. `own_get` is a subclass's."""
    pruned = Pruned()
    for thread_id in threads_to_prune(storage, keep_last, cutoff) if only is None else [only]:
        try:
            if keep_last is not None:
                if _trim(storage, thread_id, keep_last, cutoff, dry_run):
                    pruned.trimmed.append(thread_id)
            elif cutoff is not None and _expire(storage, thread_id, cutoff, dry_run, own_get):
                pruned.deleted.append(thread_id)
        except CorruptCheckpointError as error:
            if only is not None:
                raise
            log.error("cannot prune: %s", error)
            pruned.damaged.append(thread_id)
    return pruned


def threads_to_prune(
    storage: Storage, keep_last: int | None, cutoff: datetime | None
) -> Iterator[str]:
    """The threads that may have something to lose, as far as their rows tell."""
    if keep_last is not None or cutoff is None:
        yield from (thread.thread_id for thread in storage.threads())
    else:
        for status in _ENDED:
            threads = storage.threads(status)
            yield from (thread.thread_id for thread in threads if thread.updated_at < cutoff)


def _expire(
    storage: Storage, thread_id: str, cutoff: datetime, dry_run: bool, own_get: Get | None
) -> bool:
    """Deleting at the head that was read leaves alone a thread that has just come to life."""
    stored = storage.load(thread_id)
    if stored is None or stored.created_at is None or stored.created_at >= cutoff:
        return False
    fields = stored.fields()
    if own_get is not None and not is_a_graphs(fields):  # Release 0.5.0 stored no outlines.
        try:
            _, fields = own_get(thread_id) or (0, fields)
        except Exception as error:
            raise damage_in(
                thread_id, f"the saver's own get raised {type(error).__name__}"
            ) from error
    if status_of(fields) not in _ENDED or is_waiting(fields):
        return False
    if not dry_run and storage.delete(thread_id, stored.head):
        return True
    return _expire_despite_inbox(storage, thread_id, stored.head, dry_run)


def _expire_despite_inbox(storage: Storage, thread_id: str, head: int, dry_run: bool) -> bool:
    """Only a request keeps it. A cancel is left behind if its runner's process ends at once."""
    from .._thread.letters import CANCEL, HEEDED, MESSAGE
    from .mailbox import Plan

    no_driver = cast(Waiter, None)  # The mailbox asks nothing of one.
    entries = storage.mailbox.peek(thread_id).block(no_driver).entries
    if any(entry.kind not in (MESSAGE, CANCEL, HEEDED) for entry in entries):
        return False
    if dry_run:
        return True
    # Read after the inbox, so that the cancel of a run that has just begun is not removed.
    if (stored := storage.load(thread_id)) is None or stored.head != head:
        return False
    cancels = [entry.position for entry in entries if entry.kind != MESSAGE]
    storage.mailbox.plan(Plan(thread_id, "", "", None, None, cancels)).block(no_driver)
    return storage.delete(thread_id, head)


def _trim(
    storage: Storage, thread_id: str, keep_last: int, cutoff: datetime | None, dry_run: bool
) -> bool:
    """Keep the last `keep_last` steps, and any others from `cutoff` on."""
    records = RecordReader(storage.store, thread_id)
    try:
        if (last := records.last()) and _is_langgraphs(records, last):
            from .langgraph_threads.rewriting import prune
            from .langgraph_threads.threads import threads_of

            return prune(threads_of(storage), thread_id, keep_last, cutoff, dry_run=dry_run)
        number, is_ordered = _oldest_to_keep(records, last, keep_last, cutoff)
        if number is not None and (chain := records.chain(number)):
            raw = replay(thread_id, (chain, 0, 0, 0)).raw
            base = base_for(thread_id, chain[-1], raw, is_ordered=is_ordered)
            return dry_run or _put_base(records, last, number, chain[-1], base)
    except ThreadGone:
        pass
    except CorruptCheckpointError:
        if not records.is_gone():
            raise
    return False


def _is_langgraphs(records: RecordReader, last: int) -> bool:
    return LANGGRAPH in replay(records.thread_id, (records.chain(last)[:1], 0, 0, 0)).fields()


def _put_base(records: RecordReader, last: int, number: int, frame: bytes, base: bytes) -> bool:
    """In place of `frame`. `last` was the newest frame's number when the base was made."""
    store, thread_id, head = records.store, records.thread_id, records.head
    if not store.trim(thread_id, number, checksum_of(frame), base):
        return False
    # A `put` may have gone back to a lower step meanwhile, and its mark is gone now.
    if (now := store.read(thread_id, 0)) is not None and now[2] != head:
        with suppress(ThreadGone):
            if records.falls_after(last):
                records.mark_unordered()
    return True


def _oldest_to_keep(
    records: RecordReader, last: int, keep_last: int, cutoff: datetime | None
) -> tuple[int | None, bool]:
    """The number of that step's last frame that is not progress, or None if no step is to go.

    With it, whether the steps never fall from there on.
    """
    kept: set[int] = set()
    oldest, later, is_ordered = None, inf, True
    for number, frame in records.walk(last):
        step, time = stamp_of(records.thread_id, frame)
        later, is_ordered = step, is_ordered and step <= later
        if is_progress(frame) or step in kept:
            continue
        is_old = cutoff is None or moment_at(time) < cutoff
        if len(kept) >= keep_last and is_old:
            return oldest, is_ordered
        kept.add(step)
        oldest = number
    return None, False
