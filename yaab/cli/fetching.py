"""Reads threads out of a store: one step, one whole thread, or all of them in batches."""

from collections.abc import Iterable, Iterator
from typing import Any

from yaab._stores import Segment
from yaab.cli.damage import survey
from yaab.cli.terminal import CommandError, batches, progress
from yaab.exceptions import CorruptCheckpointError
from yaab.graph.savers.durable import DurableSaver
from yaab.graph.savers.errands import Errand
from yaab.graph.savers.frames import is_base, stamp_of
from yaab.graph.savers.loading import Checkpoint, check_step, check_thread_id, newest
from yaab.graph.savers.records import read_whole
from yaab.graph.savers.upstream import upstream_checkpoints

#: Enough to share a round trip, and few enough for large threads to fit in memory.
BATCH = 200


class UnknownThread(CommandError):
    def __init__(self, thread_id: str) -> None:
        super().__init__(f"there is no thread {thread_id!r} in this store")


def checkpoint_at(saver: DurableSaver, thread_id: str, step: int | None) -> Checkpoint:
    check_thread_id(thread_id)
    try:
        found = saver._checkpoint(thread_id, None if step is None else check_step(step))
    except CorruptCheckpointError as error:
        # Searching for a step stops at damage, but a later full record starts a sound chain.
        found = None if step is None else survey(saver._store, thread_id).checkpoint(step)
        if found is None:
            raise CommandError(f"{error}; `yaab verify` lists the readable steps") from None
    if found is not None:
        return found
    if step is None:
        raise UnknownThread(thread_id)
    last = checkpoint_at(saver, thread_id, None).step
    raise CommandError(f"thread {thread_id!r} has no step {step}; its newest is {last}")


def whole_thread(
    saver: DurableSaver, thread_id: str, segment: Segment | None = None
) -> tuple[list[bytes], Checkpoint]:
    """All its frames, checked, and where they lead. `segment` is its newest, if that is at hand."""
    segment = segment or saver._store.read(check_thread_id(thread_id))
    if segment is None:
        raise UnknownThread(thread_id)
    frames, first, head, lease_left_ms = segment
    if head and not (frames and (first == 1 or is_base(frames[0]))):
        if (whole := read_whole(saver._store, thread_id)) is None:
            raise UnknownThread(thread_id)
        frames, first, head, _ = whole
    checkpoint = newest(thread_id, (frames, first, head, lease_left_ms))
    assert checkpoint is not None
    return frames if head else [], checkpoint


def upstream_steps(saver: DurableSaver, thread_id: str, frames: list[bytes]) -> list[Checkpoint]:
    """What upstream stored before `frames`, oldest first."""
    first = stamp_of(thread_id, frames[0]).step if frames else None
    if first == 0 or (frames and is_base(frames[0])):
        return []
    last = None if first is None else first - 1
    return list(upstream_checkpoints(saver._store, thread_id, last))[::-1]


def each_thread(
    saver: DurableSaver, named: list[str], doing: str
) -> Iterator[tuple[str, Segment | None]]:
    """The named threads, or else all, each with its newest segment unless that is unreadable."""
    ids: Iterable[str] = require(saver, named) or (t.thread_id for t in saver._all_threads(None))
    for batch in batches(progress(ids, doing), BATCH):
        for thread_id, segment in zip(batch, read_all(saver, batch), strict=True):
            if isinstance(segment, CorruptCheckpointError):
                yield thread_id, None
            elif segment is not None:
                yield thread_id, segment


def require(saver: DurableSaver, named: list[str]) -> list[str]:
    """Refuse a mistyped id before anything is done to the others."""
    ids = list(dict.fromkeys(map(check_thread_id, named)))
    for batch in batches(ids, BATCH):
        for thread_id, segment in zip(batch, read_all(saver, batch), strict=True):
            if segment is None:
                raise UnknownThread(thread_id)
    return ids


def read_all(saver: DurableSaver, ids: list[str]) -> list[Any]:
    return together(saver, "read", [(thread_id, None, False) for thread_id in ids])


def together(saver: DurableSaver, operation: str, arguments: list[Any]) -> list[Any]:
    """One trip to the database. Damage is a result, so that it spoils only its own thread."""
    errands = [Errand(operation, argument) for argument in arguments]
    for errand in errands:
        saver._dispatcher.enqueue(errand)
    results = []
    for errand in errands:
        try:
            results.append(saver._dispatcher.run(errand))
        except CorruptCheckpointError as error:
            results.append(error)
    return results
