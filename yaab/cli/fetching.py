"""Reads threads out of a store: one step, one whole thread, or all of them in batches."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from .._distribution import COMMAND
from .._storage.durable import DurableSaver
from .._storage.frames import is_base, stamp_of
from .._storage.listing import ThreadInfo
from .._storage.loading import Checkpoint, check_step, check_thread_id, newest
from .._storage.upstream import upstream_checkpoints
from .._stores import Segment
from .._thread.lifecycle import status_of
from ..exceptions import CorruptCheckpointError, EncryptionError
from .langgraph_threads.showing import readable
from .stores import Place
from .terminal import CommandError, progress, warn

#: The most threads that share a round trip, and about the most that they hold together.
BATCH = 200
BATCH_BYTES = 8 << 20


class UpstreamThread(NamedTuple):
    thread_id: str
    status: str
    step: int
    updated_at: None = None

    @property
    def labels(self) -> dict[str, str]:
        return {}

    @property
    def cursor(self) -> str:
        return self.thread_id


Listed = ThreadInfo | UpstreamThread


class Whole(NamedTuple):
    """All of a thread's frames, checked, and where they lead."""

    frames: list[bytes]
    newest: Checkpoint
    is_pruned: bool


class UnknownThread(CommandError):
    def __init__(self, thread_id: str) -> None:
        super().__init__(f"there is no thread {thread_id!r} in this store")


def checkpoint_at(saver: DurableSaver, thread_id: str, step: int | None) -> Checkpoint:
    check_thread_id(thread_id)
    try:
        found = saver.storage.load(thread_id, None if step is None else check_step(step))
    except CorruptCheckpointError as error:
        raise CommandError(f"{error}; `{COMMAND} verify` lists the readable steps") from None
    if found is not None:
        return readable(saver.storage, found)
    if step is None:
        raise UnknownThread(thread_id)
    last = checkpoint_at(saver, thread_id, None).step
    raise CommandError(f"thread {thread_id!r} has no step {step}; its newest is {last}")


def whole_thread(saver: DurableSaver, thread_id: str, segment: Segment | None = None) -> Whole:
    """`segment` is its newest, if that is at hand."""
    segment = segment or saver.storage.store.read(check_thread_id(thread_id))
    if segment is None:
        raise UnknownThread(thread_id)
    frames, first, head, lease_left_ms = segment
    if head and not (frames and (first == 1 or is_base(frames[0]))):
        if (whole := saver.storage.read_whole(thread_id)) is None:
            raise UnknownThread(thread_id)
        frames, first, head, _ = whole
    checkpoint = newest(thread_id, (frames, first, head, lease_left_ms))
    assert checkpoint is not None
    return Whole(frames if head else [], checkpoint, is_pruned=bool(head) and first > 1)


def upstream_steps(saver: DurableSaver, whole: Whole) -> list[Checkpoint]:
    """What upstream stored before the thread's own frames, oldest first."""
    thread_id = whole.newest.thread_id
    first = stamp_of(thread_id, whole.frames[0]).step if whole.frames else None
    if first == 0 or whole.is_pruned:
        return []
    last = None if first is None else first - 1
    return list(upstream_checkpoints(saver.storage.store, thread_id, last))[::-1]


def listing(
    place: Place,
    saver: DurableSaver,
    status: str | None = None,
    after: str | None = None,
    *,
    may_scan: bool = False,
) -> Iterator[Listed]:
    """Our threads and upstream's, in the order of their ids."""
    ours: Iterator[Listed] = saver.storage.threads(status, after)
    ids = place.upstream_ids(may_scan) if status in (None, "paused", "done") else []
    theirs: Iterator[Listed] = _upstream_threads(saver, ids, status, after)
    threads = merge(ours, theirs, key=itemgetter(0))
    if (first := next(threads, None)) is not None:
        yield first
        yield from threads
    elif place.kind == "Redis" and status is None and after is None:
        unlisted = "" if may_scan else " (upstream's are not listed on Redis; `verify` counts them)"
        warn(f"no thread is listed under this prefix; check --prefix{unlisted}")


def _upstream_threads(
    saver: DurableSaver, ids: list[str], status: str | None, after: str | None
) -> Iterator[UpstreamThread]:
    for thread_id, segment in segments(saver, (i for i in ids if after is None or i > after)):
        # One that has a head has gone on here, and is listed as ours.
        if segment is not None and not segment[2]:
            try:
                found = status_of(whole_thread(saver, thread_id, segment).newest.fields())
            except CorruptCheckpointError:
                found = "damaged"
            except EncryptionError:  # Only its blob has its status.
                found = "encrypted"
            if status in (None, found):
                yield UpstreamThread(thread_id, found, segment[1])


def each_thread(
    place: Place, saver: DurableSaver, named: list[str], doing: str
) -> Iterator[tuple[str, Segment | None]]:
    """The named threads, or else all."""
    listed = (thread.thread_id for thread in listing(place, saver, may_scan=True))
    ids = require(saver, named) or listed
    return segments(saver, progress(ids, doing))


def segments(saver: DurableSaver, ids: Iterable[str]) -> Iterator[tuple[str, Segment | None]]:
    """Each thread that exists, with its newest segment unless that is unreadable."""
    rest, count = iter(ids), 1
    while batch := list(islice(rest, count)):
        size = 1
        for thread_id, segment in zip(batch, saver.storage.read_many(batch), strict=True):
            if isinstance(segment, CorruptCheckpointError):
                yield thread_id, None
            elif segment is not None:
                size += sum(map(len, segment[0]))
                yield thread_id, segment
        # Sizes are known only afterwards, so the next threads are taken to be like these.
        count = max(min(2 * count, count * BATCH_BYTES // size, BATCH), 1)


def require(saver: DurableSaver, named: list[str]) -> list[str]:
    """Refuse a mistyped id before anything is done to the others."""
    ids = list(dict.fromkeys(map(check_thread_id, named)))
    found = {thread_id for thread_id, _ in segments(saver, ids)}
    for thread_id in ids:
        if thread_id not in found:
            raise UnknownThread(thread_id)
    return ids
