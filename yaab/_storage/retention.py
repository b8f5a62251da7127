"""Removes old steps and old threads, one thread at a time, beside runs that are live."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from .._layout import checksum_of
from .._stores import Store
from ..exceptions import CorruptCheckpointError, InvalidArgumentError
from .frames import base_for, is_note, stamp_of
from .loading import EPOCH, moment_at, replay
from .records import Records, ThreadGone

Age = timedelta | datetime | float


@dataclass
class Pruned:
    """The ids of the threads that were removed, that lost old steps, or that are damaged."""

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


def trim(
    store: Store, thread_id: str, keep_last: int, cutoff: datetime | None, dry_run: bool
) -> bool:
    """Keep the last `keep_last` steps, and any others from `cutoff` on."""
    records = Records(store, thread_id)
    try:
        number = _oldest_to_keep(records, keep_last, cutoff)
        if number is not None and (chain := records.chain(number)):
            raw = replay(thread_id, (chain, 0, 0, 0)).raw
            return dry_run or store.trim(
                thread_id, number, checksum_of(chain[-1]), base_for(thread_id, chain[-1], raw)
            )
    except ThreadGone:
        pass
    except CorruptCheckpointError:
        if not records.is_gone():
            raise
    return False


def _oldest_to_keep(records: Records, keep_last: int, cutoff: datetime | None) -> int | None:
    """The number of that step's last frame that is not a note. None if no step is to go."""
    kept: set[int] = set()
    oldest = None
    for number, frame in records.walk(records.last()):
        step, time = stamp_of(records.thread_id, frame)
        if is_note(frame) or step in kept:
            continue
        is_old = cutoff is None or moment_at(time) < cutoff
        if len(kept) >= keep_last and is_old:
            return oldest
        kept.add(step)
        oldest = number
    return None
