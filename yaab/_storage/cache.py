"""The threads that a saver ran last, as those runs left them.

Nothing here is trusted. An entry names the head that it was made for, and counts only once the
store has confirmed that head: by a read, or by taking a claim that follows it.
"""

from collections import OrderedDict
from collections.abc import Callable
from copy import copy
from math import inf
from time import monotonic
from typing import Any, Final
from weakref import WeakKeyDictionary

from .._core import Tracker, engine
from .._layout import checksum_of, is_full
from .._locks import brief
from .._stores import Segment
from .._values.catalog import CATALOG
from .frames import is_note
from .journal import thread_taken
from .loading import Checkpoint, damage_in, newest, replay

#: Counted as stored. The live values take several times as much.
DEFAULT_BYTES: Final = 16 << 20
MAX_THREADS: Final = 1000
MAX_SECONDS: Final = 600.0


class Entry:
    """Without a tracker, it says only that the thread is no new one."""

    __slots__ = ("_trackers", "era", "head", "is_behind", "outline", "since", "size", "thread_id")

    #: A base frame of the snapshot with its tasks. Of its state it has only the keys.
    outline: bytes

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        #: The live values have the classes that the catalog in use had then.
        self.era = CATALOG.get().era
        self.since = monotonic()
        self.head = self.size = 0
        #: Whether this saver has written to the thread since, outside a run.
        self.is_behind = False
        self._trackers: list[Tracker] = []

    def is_warm(self) -> bool:
        return bool(self._trackers)

    def is_likely(self) -> bool:
        """Whether the thread may well be as the entry has it."""
        return bool(self._trackers) and not self.is_behind

    def fill(self, tracker: Tracker, last_frame: bytes, tasks: Any) -> None:
        """`tracker` has made `last_frame`. `tasks` are the stored snapshot's, raw, or None."""
        fields = {name: tracker.raw(name) for name in tracker.snapshot if name != "state"}
        fields["state"] = dict.fromkeys(tracker.state)
        if tasks is not None:
            fields["tasks"] = tasks
        self.head = checksum_of(last_frame)
        step, time = engine.stamp(last_frame)
        self.outline = engine.base_frame(self.thread_id, step, time, fields, self.head)
        self._trackers.append(tracker)

    def take(self) -> Tracker:
        """Only one call gets it. Any other is likely to lose the thread to that one."""
        try:
            return self._trackers.pop()
        except IndexError:
            raise thread_taken(self.thread_id) from None

    def taken(self) -> "Entry":
        """The same, as an entry that nobody else can take the tracker from."""
        own = copy(self)
        own._trackers = [self.take()]  # noqa: SLF001
        return own

    def checkpoint(self, notes: list[bytes], lease_left_ms: int | None) -> "WarmCheckpoint":
        segment = [self.outline, *notes], 0, 0, lease_left_ms
        warm = tuple.__new__(WarmCheckpoint, replay(self.thread_id, segment))
        warm.entry = self
        return warm

    def followed_by(self, segment: Segment | None) -> Checkpoint | None:
        """The thread as it is now. `segment` is from a read that knew this entry's head."""
        if segment is None or not segment[2] or (segment[0] and is_full(segment[0][0])):
            self._trackers.clear()
            return newest(self.thread_id, segment)
        current: Checkpoint
        if all(map(is_note, segment[0])):
            current = self.checkpoint(segment[0], segment[3])
        else:
            earlier = self.checkpoint([], 0).whole(self.take())
            current = replay(self.thread_id, segment, None, earlier)
        if current.head != segment[2]:
            raise damage_in(self.thread_id, "its newest records are missing")
        return current


class WarmCheckpoint(Checkpoint):
    """Its `raw` and its `fields` lack the state's values, which are in the entry's tracker.

    `tracker` and `snapshot` raise ThreadBusyError if another call has taken that.
    """

    entry: Entry

    def snapshot(self) -> dict[Any, Any]:
        return self.whole(self.entry.take()).snapshot()

    def tracker(self, make: type[Tracker] = Tracker) -> Tracker:
        tracker = self.entry.take()
        is_foreign = type(tracker) is not make or self.entry.era is not CATALOG.get().era
        if is_foreign or "tasks" in self.raw:
            return self.whole(tracker).tracker(make)
        tracker.reclaim()
        tracker.head, tracker.cost = self.head, self._cost_with(tracker)
        self.with_notes(tracker.snapshot)
        return tracker

    def whole(self, tracker: Tracker) -> Checkpoint:
        """What loading the thread would give."""
        saved, cost = tracker.raw(), self._cost_with(tracker)
        raw = saved | self.raw | {"state": saved["state"]}
        return Checkpoint(*self)._replace(raw=raw, cost=cost, tagged=True)

    def _cost_with(self, tracker: Tracker) -> int:
        return tracker.cost + (self.cost - len(self.entry.outline) if self.notes else 0)


class Odds:
    """Whether guesses of one kind have lately been right. A wrong one costs a round trip."""

    __slots__ = ("_credit",)

    def __init__(self, credit: float) -> None:
        self._credit = credit

    @property
    def are_good(self) -> bool:
        return self._credit >= 2

    def count(self, *, was_right: bool) -> None:
        if was_right:
            self._credit = min(self._credit + 1, 3)
        elif self._credit > 0:
            self._credit -= 1

    def give_up(self) -> None:
        self._credit = -inf


class ThreadCache:
    """Safe for any number of OS threads. The entries that were made first go first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        #: That nobody else has written to a thread which is here, and that any other is new.
        self.odds_of_warm, self.odds_of_new = Odds(3), Odds(2 if max_bytes else -inf)
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._bytes = 0
        _caches[self] = None

    def get(self, thread_id: str) -> Entry | None:
        return self._entries.get(thread_id)

    def reserve(self, thread_id: str) -> Entry:
        """For a thread that is being claimed. A deletion from now on takes this entry away."""
        _exclusively(self._add, entry := Entry(thread_id))
        return entry

    def keep(self, entry: Entry, tracker: Tracker, last_frame: bytes, tasks: Any) -> None:
        """`entry` was reserved for the run that has made `last_frame`, which is stored."""
        if (size := tracker.size) <= self.max_bytes:
            entry.fill(tracker, last_frame, tasks)
            _exclusively(self._count_in, entry, size + len(entry.outline))

    def doubt(self, thread_id: str) -> None:
        """It is being written outside a run."""
        if (entry := self._entries.get(thread_id)) is not None:
            entry.is_behind = True

    def discard(self, thread_id: str) -> None:
        _exclusively(self._pop, thread_id)

    def close(self) -> None:
        """It keeps nothing more, not even for the runs that are under way."""
        self.max_bytes = 0
        _exclusively(self._make_room)

    # These return what they have dropped. Freeing that takes long, so it is done without the lock.

    def _add(self, entry: Entry) -> object:
        replaced = self._pop(entry.thread_id)
        self._entries[entry.thread_id] = entry
        return replaced, self._make_room()

    def _count_in(self, entry: Entry, size: int) -> object:
        if self._entries.get(entry.thread_id) is not entry:
            return None
        if size > self.max_bytes:
            return self._add(Entry(entry.thread_id))
        entry.since = monotonic()
        entry.size, self._bytes = size, self._bytes + size
        self._entries.move_to_end(entry.thread_id)
        return self._make_room()

    def _make_room(self) -> object:
        entries, too_old, dropped = self._entries, monotonic() - MAX_SECONDS, []
        while (oldest := next(iter(entries.values()), None)) is not None:
            is_within_bounds = self._bytes <= self.max_bytes and len(entries) <= MAX_THREADS
            if is_within_bounds and oldest.since > too_old:
                break
            dropped.append(self._pop(oldest.thread_id))
        else:
            self._bytes = 0  # Ctrl-C may have kept an entry from being subtracted.
        return dropped

    def _pop(self, thread_id: str) -> Entry | None:
        if (entry := self._entries.pop(thread_id, None)) is not None:
            self._bytes -= entry.size
        return entry


def _exclusively(change: Callable[..., object], *arguments: Any) -> None:
    try:
        brief.acquire()
        _dropped = change(*arguments)
    finally:
        # In this form, wherever Ctrl-C lands, the lock is released if it was taken.
        try:  # noqa: SIM105
            brief.release()
        except RuntimeError:
            pass


def forget_everywhere(thread_id: str) -> None:
    """For a thread that was deleted. Other savers of this process may be on the same store."""
    # Unlike iterating, `keyrefs` is safe while other OS threads add to it.
    for reference in _caches.keyrefs():
        if (cache := reference()) is not None:
            cache.discard(thread_id)


_caches: WeakKeyDictionary[ThreadCache, None] = WeakKeyDictionary()
