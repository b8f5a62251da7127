"""Gathers a thread's records into checkpoints, going back no further than it must."""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple

from ..._stores import Store
from ..._thread.labels import Labels
from ...exceptions import CorruptCheckpointError
from ..loading import damage_in, newest, replay
from ..records import RecordReader, ThreadGone
from .layout import Body, Past, Record, content_in, is_langgraphs, record_in
from .sharing import Form

#: The bodies of this many records are loaded together. All of a chain's might not fit in memory.
_WINDOW: Final = 64


class Origin(NamedTuple):
    """Where a thread's records are, until it is deleted or rewritten."""

    thread_id: str
    epoch: bytes
    #: The step of its first record.
    since: int
    #: What to add to a step for the number of its frame.
    offset: int
    #: By namespace, the step of its first record.
    namespaces: Mapping[str, int]


class Found:
    """All that is stored about one checkpoint."""

    __slots__ = ("id", "namespace", "past", "record", "tasks")

    def __init__(self, namespace: str, id_: str) -> None:
        self.namespace, self.id = namespace, id_
        #: The last put of it. None if only writes to it have come.
        self.record: Record | None = None
        #: The contents of its "writes" events, newest first.
        self.tasks: list[Any] = []
        #: What its delta channels need of ancestors that were removed.
        self.past: Past | None = None

    @property
    def parent(self) -> str | None:
        return self.record.parent if self.record else None

    def writes(self) -> list[tuple[str, str, Form]]:
        """Each one's task, channel and value, in the order in which LangGraph applies them."""
        kept: dict[tuple[str, int], tuple[str, str, int, str, Form]] = {}
        for task, path, writes in reversed(self.tasks):
            for index, channel, form in writes:
                if index < 0 or (task, index) not in kept:
                    kept[task, index] = path, task, index, channel, form
        return [(task, channel, form) for _, task, _, channel, form in sorted(kept.values())]


class View:
    """A thread as of one moment, for one caller. `tail` has its last records.

    Its methods raise ThreadGone if they need older ones, and the thread has since been rewritten.
    """

    def __init__(
        self, store: Store, origin: Origin, tail: Sequence[Record], labels: Labels
    ) -> None:
        self.origin = origin
        self.labels = labels
        #: The records that the last search has gone through, newest first.
        self.passed: list[Record] = []
        self._tail = tail
        self._store = store
        self._frames = RecordReader(store, origin.thread_id)
        self._bodies: dict[int, Body] = {}

    def get(self, namespace: str, id_: str | None = None) -> Found | None:
        """The checkpoint with that id, or else the namespace's latest."""
        return next(self.checkpoints(namespace, id_), None)

    def checkpoints(self, namespace: str | None = None, id_: str | None = None) -> Iterator[Found]:
        """Those that match, from the highest id down."""
        return (found for found in self.everything(namespace, id_) if found.record)

    def everything(self, namespace: str | None = None, id_: str | None = None) -> Iterator[Found]:
        """The same, and those of which only writes have come."""
        origin = self.origin
        first = origin.since if namespace is None else origin.namespaces.get(namespace)
        if first is None:
            return
        gathered: dict[tuple[str, str], Found] = {}
        keys: list[tuple[str, str]] = []
        for record in self._backwards(first):
            while keys and keys[-1][0] > record.newest:
                yield gathered.pop(keys.pop())
            if id_ is not None and id_ > record.newest:
                return
            if namespace in (None, record.namespace) and id_ in (None, record.id):
                if (found := gathered.get(key := (record.id, record.namespace))) is None:
                    found = gathered[key] = Found(record.namespace, record.id)
                    insort(keys, key)
                if record.kind == "writes":
                    found.tasks.append(record.content)
                elif record.kind == "checkpoint":
                    found.record = found.record or record
                elif found.past is None:
                    found.past = record.content
        yield from map(gathered.__getitem__, reversed(keys))

    def body(self, found: Found) -> Body:
        """Read only."""
        assert found.record is not None
        body: Body | None = found.record.content
        if body is None and (body := self._bodies.get(step := found.record.step)) is None:
            self._load_window(step)
            body = self._bodies[step]
        return body

    def past(self, namespace: str, id_: str | None, channels: Iterable[str]) -> Past:
        """What delta channels replay to get their values at a checkpoint, or at the latest."""
        return self.past_in(_lineage(self.checkpoints(namespace), id_), channels)

    def past_in(self, lineage: Iterator[Found], channels: Iterable[str]) -> Past:
        """`lineage` has the checkpoint, and then its ancestors."""
        past: Past = {channel: {"writes": []} for channel in channels}
        unseeded = dict(past)
        found = next(lineage, None)
        while unseeded and found is not None:
            if found.past is not None:
                for channel in unseeded.keys() & found.past.keys():
                    writes = past[channel]["writes"] + found.past[channel]["writes"][::-1]
                    past[channel] = found.past[channel] | {"writes": writes}
                break
            if (found := next(lineage, None)) is None or found.record is None:
                break
            for task, channel, form in reversed(found.writes()):
                if channel in unseeded:
                    unseeded[channel]["writes"].append([task, form])
            for channel in unseeded.keys() & found.record.channels:
                unseeded.pop(channel)["seed"] = self._seed(found, found.record, channel)
        for each in past.values():
            each["writes"].reverse()
        return past

    def _seed(self, found: Found, record: Record, channel: str) -> Form:
        if channel not in (seeds := record.seeds or {}):
            seeds = record.seeds = seeds | {channel: self.body(found)["values"][channel]}
        return seeds[channel]

    def _backwards(self, first: int) -> Iterator[Record]:
        records, self.passed = self._tail, []
        passed = self.passed
        while records:
            for record in reversed(records):
                if record.step < first:
                    return
                passed.append(record)
                yield record
            if records[0].step == first:
                return
            records = self._records_up_to(records[0].step - 1)

    def _records_up_to(self, last: int) -> list[Record]:
        records: list[Record] = []
        self._replay(last, lambda step, raw, size: records.append(record_in(step, raw, size)))
        return records

    def _load_window(self, wanted: int) -> None:
        start = wanted - wanted % _WINDOW
        bodies = self._bodies = {}

        def keep(step: int, raw: Any, size: int) -> None:
            if step >= start and raw["kind"] == "checkpoint":
                bodies[step] = content_in(raw)

        last = min(start + _WINDOW - 1, self._tail[-1].step)
        while last >= wanted:
            last -= self._replay(last, keep)

    def _replay(self, last: int, visit: Callable[[int, Any, int], None]) -> int:
        """Visits the records of the chain that ends at step `last`, and returns how many."""
        thread_id, epoch = self.origin[:2]

        def visit_ours(step: int, raw: Any) -> None:
            if not is_langgraphs(raw) or raw.get("epoch") != epoch:
                raise self._why_missing()
            visit(step, raw, next(sizes))

        try:
            chain = self._frames.chain(last + self.origin.offset)
        except CorruptCheckpointError:
            chain = []
        sizes = map(len, chain)
        if not chain or replay(thread_id, (chain, 0, 0, 0), visit_ours).step != last:
            raise self._why_missing()
        return len(chain)

    def _why_missing(self) -> Exception:
        thread_id, epoch = self.origin[:2]
        now = newest(thread_id, self._store.read(thread_id))
        is_same = now is not None and now.fields().get("epoch") == epoch
        return damage_in(thread_id, "a record is missing") if is_same else ThreadGone()


def _lineage(descending: Iterator[Found], id_: str | None) -> Iterator[Found]:
    """A parent may have a higher id than its child, if their processes' clocks differ."""
    passed: dict[str, Found] = {}
    while True:
        if id_ not in passed:
            for found in descending:
                passed[found.id] = found
                if found.id <= (id_ := id_ or found.id):
                    break
        if id_ not in passed:
            return
        yield (found := passed.pop(id_))
        if (id_ := found.parent) is None:
            return
