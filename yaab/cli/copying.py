"""The `copy` command. Frames move as they are, so the target's fence decides what may be added."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .._core import Tracker
from .._layout import name_of
from .._storage.durable import DurableSaver
from .._storage.frames import is_base
from .._storage.listing import name_for_row
from .._storage.loading import Checkpoint
from .._storage.records import RecordReader
from .._stores import Segment, Write
from .._thread.lifecycle import status_of
from ..exceptions import CorruptCheckpointError
from .damage import problem_in
from .fetching import (
    BATCH,
    BATCH_BYTES,
    UnknownThread,
    each_thread,
    upstream_steps,
    whole_thread,
)
from .snapshots import run_fields
from .stores import Place
from .terminal import Exit, counted, say, say_json, warn

#: The most that one commit holds, unless a single frame is larger.
_COMMIT_BYTES = 64 << 20
_CONFLICT = "the target has a different thread with this id"


class _Thread(NamedTuple):
    id: str
    frames: list[bytes]
    status: str
    step: int
    graph: str | None


def copy(arguments: Namespace) -> Exit:
    place = Place(arguments)
    with place.open_as_it_is() as source:
        # This refuses a mistyped id before the target is created.
        threads = each_thread(place, source, arguments.threads, "copying")
        with Place(arguments, is_target=True).open() as target:
            copier = _Copier(source, target)
            for thread_id, segment in threads:
                copier.add(thread_id, segment)
            copier.flush()
    copied, present, skipped = copier.counts["copied"], copier.counts["present"], copier.skipped
    if arguments.json:
        say_json({"copied": copied, "already_there": present, "skipped": skipped})
    else:
        for entry in skipped:
            say(f"skipped {entry['thread_id']!r}: {entry['reason']}")
        others = f"{present:,} already there, {len(skipped):,} skipped"
        say(f"{counted(copied, 'thread')} copied, {others}")
    return Exit.FAILED if skipped else Exit.OK


class _Copier:
    def __init__(self, source: DurableSaver, target: DurableSaver) -> None:
        self.counts: Counter[str] = Counter()
        self.skipped: list[dict[str, str]] = []
        self._source = source
        self._target = target
        self._batch: list[_Thread] = []
        self._size = 0

    def add(self, thread_id: str, segment: Segment | None) -> None:
        try:
            frames, newest, _ = whole = whole_thread(self._source, thread_id, segment)
            older = upstream_steps(self._source, whole)
        except UnknownThread:  # It was deleted just now.
            return
        except CorruptCheckpointError as error:
            self._skip(thread_id, f"it is damaged: {problem_in(error, thread_id)}")
            return
        if frames and older:
            warn(f"thread {thread_id!r} is copied without the steps that upstream stored")
        if newest.current_status() == "running":
            warn(f"thread {thread_id!r} is being run; a worker on the target would run it too")
        frames = frames or _converted(thread_id, older)
        fields = newest.fields()
        graph = name_for_row(run_fields(fields).get("graph"))
        self._batch.append(_Thread(thread_id, frames, status_of(fields), newest.step, graph))
        self._size += sum(map(len, frames))
        if len(self._batch) >= BATCH or self._size >= BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._size = self._batch, [], 0
        pending: dict[str, Iterator[Write]] = {}
        for thread, there in zip(
            batch, self._target.storage.read_many([t.id for t in batch]), strict=True
        ):
            lacking = self._lacking(thread, there)
            if lacking is None:
                self._skip(thread.id, _CONFLICT)
            elif lacking:
                if there is not None and is_base(thread.frames[0]):
                    # The steps that are added may fall, and the frame that says so is not resent.
                    RecordReader(self._target.storage.store, thread.id).mark_unordered()
                pending[thread.id] = _writes(thread._replace(frames=lacking))
            else:
                self.counts["present"] += 1
        while writes := [write for rest in pending.values() if (write := next(rest, None))]:
            for write, passed in zip(writes, self._target.storage.commit_many(writes), strict=True):
                if not passed:
                    del pending[write[0]]
                    self._skip(write[0], _CONFLICT)
        self.counts["copied"] += len(pending)

    def _lacking(self, thread: _Thread, there: Segment | Exception | None) -> list[bytes] | None:
        """The frames that the target has yet to get. None if its thread is another one."""
        if there is None:
            return thread.frames
        if isinstance(there, Exception):
            return None
        names = list(map(name_of, thread.frames))
        if there[2] in names:
            return thread.frames[names.index(there[2]) + 1 :]
        try:
            theirs = whole_thread(self._target, thread.id, there).frames
        except (CorruptCheckpointError, UnknownThread):
            return None
        # It may have been copied before, and have gone on in its new home.
        return [] if names[-1] in map(name_of, theirs) else None

    def _skip(self, thread_id: str, reason: str) -> None:
        self.skipped.append({"thread_id": thread_id, "reason": reason})


def _converted(thread_id: str, steps: list[Checkpoint]) -> list[bytes]:
    """Upstream's steps as frames. They have no time, so a second copy makes the same ones."""
    tracker, frames = Tracker(thread_id), []
    for checkpoint in steps:
        tracker.snapshot = checkpoint.raw
        frames.append(tracker.record(checkpoint.step, 0))
    return frames


def _writes(thread: _Thread) -> Iterator[Write]:
    """None has a lease, so that a running thread arrives abandoned."""
    part: list[bytes] = []
    size = 0
    for frame in thread.frames:
        if part and size + len(frame) > _COMMIT_BYTES:
            # No worker recovers a paused thread, and no prune by age deletes it.
            yield thread.id, tuple(part), "paused", thread.step, 0, "", thread.graph, False
            part, size = [], 0
        part.append(frame)
        size += len(frame)
    yield thread.id, tuple(part), thread.status, thread.step, 0, "", thread.graph, False
