"""Removes old steps and old threads, one thread at a time, beside runs that are live."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from yaab._stores import Store
from yaab.exceptions import InvalidArgumentError
from yaab.graph.savers.frames import base_for, is_note
from yaab.graph.savers.journal import checksum_of
from yaab.graph.savers.loading import EPOCH, Checkpoint, replay
from yaab.graph.savers.records import Records

Age = timedelta | datetime | float


@dataclass
class Pruned:
    """The ids of the threads that were removed, and of those that lost old steps."""

    deleted: list[str] = field(default_factory=list)
    trimmed: list[str] = field(default_factory=list)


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


def trim(
    store: Store, thread_id: str, keep_last: int, cutoff: datetime | None, dry_run: bool
) -> bool:
    """Keep the last `keep_last` steps, and any others from `cutoff` on."""
    records = Records(store, thread_id)
    steps = _steps_backwards(records)
    oldest_kept = None
    for count, step in enumerate(steps):
        is_old = cutoff is None or EPOCH + timedelta(microseconds=step.time) < cutoff
        if count >= keep_last and is_old:
            break
        oldest_kept = step
    else:
        return False
    if oldest_kept is None or not (chain := records.chain(oldest_kept.record)):
        return False
    if dry_run:
        return True
    checkpoint: Checkpoint = replay(thread_id, (chain, 0, 0, 0))
    base = base_for(thread_id, chain[-1], checkpoint.raw)
    return store.trim(thread_id, oldest_kept.record, checksum_of(chain[-1]), base)


class _Step(NamedTuple):
    #: The number of its last frame that is not a note.
    record: int
    time: int


def _steps_backwards(records: Records) -> Iterator[_Step]:
    seen = set()
    for number in range(records.last, 0, -1):
        frame, stamp = records.frame(number), records.stamp(number)
        if frame is None or stamp is None:
            return
        if not is_note(frame) and stamp.step not in seen:
            seen.add(stamp.step)
            yield _Step(number, stamp.time)
