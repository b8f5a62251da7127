"""The `copy` command. Frames move as they are, so the target's fence decides what may be added."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .._core import Tracker
from .._layout import name_of
from .._storage.durable import DurableSaver
from .._storage.durable_event_store import copy_logs
from .._storage.durable_mailbox import EXPORT, RESTORE, Restore
from .._storage.frames import is_base
from .._storage.langgraph_threads.layout import GRAPH, is_langgraphs
from .._storage.listing import name_for_row
from .._storage.loading import Checkpoint
from .._storage.records import RecordReader
from .._stores import Segment, Write
from .._thread.labels import labels_in
from .._thread.lifecycle import status_of
from ..exceptions import CorruptCheckpointError, InvalidArgumentError, ThreadStateError
from .damage import problem_in
from .fetching import (
    BATCH,
    BATCH_BYTES,
    UnknownThread,
    each_thread,
    segments,
    upstream_steps,
    whole_thread,
)
from .snapshots import run_fields
from .stores import Place
from .tenants import labelled_ids
from .terminal import Exit, counted, progress, say, say_json, warn

#: The most that one commit holds, unless a single frame is larger.
_COMMIT_BYTES = 64 << 20
_CONFLICT = "the target has a different thread with this id"


class _Thread(NamedTuple):
    id: str
    frames: list[bytes]
    status: str
    step: int
    graph: str | None
    #: If so it has no mailbox, and its store may lack our tables.
    is_upstreams: bool
    labels: str | None = None


def copy(arguments: Namespace) -> Exit:
    place = Place(arguments)
    with place.open_as_it_is() as source:
        # This refuses a mistyped id before the target is created.
        if arguments.labels:
            threads = segments(source, progress(labelled_ids(place, source, arguments), "copying"))
        else:
            threads = each_thread(place, source, arguments.threads, "copying")
        with Place(arguments, is_target=True).open() as target:
            if target.storage.keys is not None:
                _pass_on_secrets(source, target)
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


def _pass_on_secrets(source: DurableSaver, target: DurableSaver) -> None:
    """So that `submit` finds a copied thread by its key, as its id rests on one of them."""
    from .._storage.encryption.database import exclusively
    from .._storage.encryption.keyring import NO_SECRET

    secrets = [NO_SECRET]
    if source.storage.keys is not None:
        ring = exclusively(source.storage.perform, lambda database: database.keyring.read())
        secrets = [ring.material, *ring.earlier]
    exclusively(
        target.storage.perform,
        lambda database: database.keyring.change(lambda ring: ring.knowing(secrets)),
    )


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
        is_upstreams, frames = not frames, frames or _converted(thread_id, older)
        fields = newest.fields()
        graph = GRAPH if is_langgraphs(fields) else name_for_row(run_fields(fields).get("graph"))
        status, step = status_of(fields), newest.step
        self._batch.append(_Thread(thread_id, frames, status, step, graph, is_upstreams))
        self._size += sum(map(len, frames))
        if len(self._batch) >= BATCH or self._size >= BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._size = self._with_labels(self._batch), [], 0
        pending: dict[str, Iterator[Write]] = {}
        present: set[str] = set()
        for thread, there in zip(
            batch, self._target.storage.read_many([t.id for t in batch]), strict=True
        ):
            lacking = self._lacking(thread, there)
            if lacking is None:
                self._skip(thread.id, _CONFLICT)
            elif there is not None and not self._add_labels(thread):
                self._skip(thread.id, "the target has other labels for it")
            elif lacking:
                if there is not None and is_base(thread.frames[0]):
                    # The steps that are added may fall, and the frame that says so is not resent.
                    RecordReader(self._target.storage.store, thread.id).mark_unordered()
                pending[thread.id] = _writes(thread._replace(frames=lacking))
            else:
                present.add(thread.id)
        while writes := [write for rest in pending.values() if (write := next(rest, None))]:
            for write, passed in zip(writes, self._target.storage.commit_many(writes), strict=True):
                if not passed:
                    del pending[write[0]]
                    self._skip(write[0], _CONFLICT)
        arrived = present | pending.keys()
        ids = [thread.id for thread in batch if thread.id in arrived and not thread.is_upstreams]
        mailed = self._copy_mailboxes(ids)
        copy_logs(self._source.storage.perform, self._target.storage.perform, ids, self._is_level)
        refused = {thread_id for thread_id, is_copied in mailed.items() if not is_copied}
        for thread_id in sorted(refused):
            self._skip(thread_id, "the target has different messages or requests for it")
        self.counts["copied"] += len((pending.keys() | mailed.keys()) - refused)
        self.counts["present"] += len(present - mailed.keys())

    def _with_labels(self, batch: list[_Thread]) -> list[_Thread]:
        """A row has them all, also those of a request that has yet to start."""
        rows = self._source.storage.labels.rows([t.id for t in batch if not t.is_upstreams])
        labels = {row[0]: row[7] for row in rows if row is not None}
        # One that has no row was deleted just now.
        return [
            t._replace(labels=labels.get(t.id)) for t in batch if t.is_upstreams or t.id in labels
        ]

    def _add_labels(self, thread: _Thread) -> bool:
        """To a thread that the target has, ahead of its new steps."""
        try:
            if thread.labels:
                self._target.storage.labels.add(thread.id, labels_in(thread.labels))
        except (ThreadStateError, InvalidArgumentError):
            return False
        return True

    def _copy_mailboxes(self, ids: list[str]) -> dict[str, bool]:
        """Says, for each thread whose mailbox the target lacks, whether it could be given it."""
        source, target = self._source.storage, self._target.storage
        boxes = zip(ids, source.perform(EXPORT, ids), strict=True)
        ours = {thread_id: box for thread_id, box in boxes if box.version or box.slot}
        outcomes, restores = {}, []
        for (thread_id, box), theirs in zip(
            ours.items(), target.perform(EXPORT, list(ours)), strict=True
        ):
            # Each entry comes with a key, and keys stay. So they show which side has gone on.
            has_all = box.keys.items() <= theirs.keys.items()
            if not theirs.keys.items() <= box.keys.items():
                if not has_all:
                    outcomes[thread_id] = False
            elif not has_all or (box != theirs and self._is_level(thread_id)):
                restores.append(Restore(thread_id, theirs.version, box))
        restored = target.perform(RESTORE, restores)
        return outcomes | {
            each.thread_id: is_done for each, is_done in zip(restores, restored, strict=True)
        }

    def _is_level(self, thread_id: str) -> bool:
        """If the thread has gone on in the target, that knows best when it is due."""
        ours, theirs = (
            saver.storage.store.read(thread_id) for saver in (self._source, self._target)
        )
        return ours is not None and theirs is not None and ours[2] == theirs[2]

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
    size, rest = 0, (thread.step, 0, "", thread.graph, False, thread.labels)
    for frame in thread.frames:
        if part and size + len(frame) > _COMMIT_BYTES:
            # No worker recovers a paused thread, and no prune by age deletes it.
            yield thread.id, tuple(part), "paused", *rest
            part, size = [], 0
        part.append(frame)
        size += len(frame)
    yield thread.id, tuple(part), thread.status, *rest
