"""Deletes all threads that have some labels, and stops their runs.

The fence alone would refuse a run's next write. A cancel goes first, so that a node which is in the
middle of a long call stops too.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import compress
from os import urandom
from typing import Final, cast

from ..._core import encode_checkpoint
from ..._needs import Waiter
from ..._stores import ThreadRow
from ..._thread.labels import Labels, check_labels, labels_in
from ..._thread.letters import CANCEL, HEEDED
from ...exceptions import CorruptCheckpointError, InvalidArgumentError, StorageError
from ..alerts import alert_runner
from ..cache import forget_everywhere
from ..mailbox import Post
from ..storage import Storage
from .finding import Filter, walk
from .index import Order, shelves_of

_BATCH: Final = 100
#: A runner that has not heeded its cancel by then is frozen or cut off. The fence stops it.
_PATIENCE_SECONDS: Final = 3.0
_POLL_SECONDS: Final = 0.02
#: The second pass finds the threads that were made during the first.
_PASSES: Final[tuple[Order, ...]] = ("id", "oldest")


def erase(storage: Storage, given: object, forget: Callable[[str], None]) -> int:
    """See `Saver.delete_threads`. `forget` is called with the id of each that is gone."""
    if given is None or not (labels := check_labels(given)):
        raise InvalidArgumentError(
            "delete_threads needs at least one label, since none would match every thread; "
            "to delete one thread, use delete_thread"
        )
    count = 0
    for order in _PASSES:
        ids, running = [], set()
        for row in walk(storage, Filter(labels), shelves_of(None), order):
            ids.append(row[0])
            if row[1] == "running":
                running.add(row[0])
        _stop_runs(storage, _matching(storage, list(running), labels))
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            while rows := _matching(storage, batch, labels):
                started = [row for row in rows if row[1] == "running" and row[0] not in running]
                _stop_runs(storage, started)
                are_gone = storage.labels.erase([(row[0], row[7] or "") for row in rows])
                count += sum(are_gone)
                for row in compress(rows, are_gone):
                    forget(row[0])
                    forget_everywhere(row[0])
                # These have gained a label since they were read.
                batch = [row[0] for row, gone in zip(rows, are_gone, strict=True) if not gone]
    try:
        storage.labels.scrub()
    except StorageError as error:
        raise StorageError(
            "the threads are deleted, but SQLite's log may still hold their text, as when a reader "
            f"keeps a transaction open; call delete_threads again ({error})"
        ) from error
    return count


def _matching(storage: Storage, ids: list[str], labels: Labels) -> list[ThreadRow]:
    """An id may have gone to somebody else's thread since it was listed."""
    rows = filter(None, storage.labels.rows(ids))
    return [row for row in rows if labels.items() <= labels_in(row[7]).items()]


def _stop_runs(storage: Storage, rows: list[ThreadRow]) -> None:
    owners = {row[0]: row[2] for row in rows if _post_cancel(storage, row[0])}
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while owners and time.monotonic() < give_up_at:
        for owner in owners.values():
            alert_runner(owner)
        time.sleep(_POLL_SECONDS)
        ids = list(owners)
        for thread_id, row, mail in zip(
            ids, storage.labels.rows(ids), storage.mailbox.peek_many(ids), strict=True
        ):
            has_left = row is None or row[1:3] != ("running", owners[thread_id])
            if has_left or any(entry.kind == HEEDED for entry in mail.entries):
                del owners[thread_id]


def _post_cancel(storage: Storage, thread_id: str) -> bool:
    """False if nobody is running the thread."""
    with suppress(CorruptCheckpointError):  # A damaged thread has to go all the same.
        stored = storage.load(thread_id)
        if stored is not None and stored.current_status() == "running":
            body = encode_checkpoint({"run": stored.fields().get("run")})
            post = Post(thread_id, CANCEL, 0, body, [urandom(16)], is_urgent=True)
            storage.mailbox.post(post).block(cast(Waiter, None))  # It asks nothing of a driver.
            return True
    return False
