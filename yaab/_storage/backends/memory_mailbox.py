"""The mailbox of a store in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from itertools import count as counter
from typing import Any

from ..._locks import brief, release_if_held
from ..._needs import Need, Waiter
from ..._stores import Store
from ..mailbox import (
    BUSY_MS,
    MAX_ENTRIES,
    MAX_TAKEN_BYTES,
    MESSAGE,
    Entry,
    Mail,
    Mailbox,
    Plan,
    Post,
    Posted,
    Verdict,
    first_position,
)


@dataclass(slots=True)
class _Box:
    version: int = 0
    last_position: int = 0
    entries: dict[int, Entry] = field(default_factory=dict)
    keys: dict[bytes, int] = field(default_factory=dict)
    #: (graph, lane, due)
    slot: tuple[str, str, int] | None = None

    def mail(self, after: int = 0) -> Mail:
        return Mail(self.version, [each for each in self.entries.values() if each.position > after])


class _Lane:
    """A heap from which any thread can be removed. Its item stays until it reaches the top."""

    def __init__(self) -> None:
        self.items: dict[str, tuple[int, int, str]] = {}
        self._heap: list[tuple[int, int, str]] = []
        self._arrivals = counter()

    def add(self, thread_id: str, due: int) -> None:
        item = self.items[thread_id] = due, next(self._arrivals), thread_id
        heappush(self._heap, item)
        if len(self._heap) > 2 * len(self.items) + 100:
            self._heap = list(self.items.values())
            heapify(self._heap)

    def first(self) -> tuple[int, str]:
        while self.items.get((item := self._heap[0])[2]) is not item:
            heappop(self._heap)
        return item[0], item[2]


class MemoryMailbox(Mailbox):
    """`status_of` gives a thread's present status, or None if there is no such thread."""

    def __init__(self, store: Store, status_of: Callable[[str], str | None]) -> None:
        self._store = store
        self._status_of = status_of
        self._boxes: dict[str, _Box] = {}
        self._lanes_by_graph: dict[str, dict[str, _Lane]] = {}
        self._urgent: dict[str, set[int]] = {}
        #: The highest position or version that a deleted thread had.
        self._last_deleted = 0

    def post(self, post: Post) -> Need:
        return _Locked(self._post, post)

    def peek(self, thread_id: str, after: int = 0) -> Need:
        return _Locked(self._peek, thread_id, after)

    def peek_many(self, ids: Sequence[str]) -> list[Mail]:
        with brief:
            return [self._peek(thread_id, 0) for thread_id in ids]

    def plan(self, plan: Plan) -> Need:
        return _Locked(self._plan, plan)

    def lanes(self, graph: str) -> Need:
        return _Locked(self._lanes, graph)

    def take(self, graph: str, lane: str, now: int, count: int, hold_ms: int) -> Need:
        return _Locked(self._take, graph, lane, now, count, hold_ms)

    def urgent(self) -> Need:
        return _Locked(list, self._urgent)

    def delete_thread(self, thread_id: str, head: int) -> bool:
        """As `Storage.delete`."""
        with brief:
            box = self._boxes.get(thread_id) or _Box()
            if head and any(entry.kind != MESSAGE for entry in box.entries.values()):
                return False
            if not self._store.delete(thread_id, head):
                return False
            self._move(thread_id, box, None)
            self._boxes.pop(thread_id, None)
            self._last_deleted = max(self._last_deleted, box.last_position, box.version)
            self._urgent.pop(thread_id, None)
            return True

    def _post(self, post: Post) -> Posted:
        thread_id = post.thread_id
        box = self._boxes.get(thread_id) or _Box()
        for index, key in enumerate(post.keys):
            if key in box.keys:
                return Posted(Verdict.DUPLICATE, box.keys[key], index)
        if post.kind is None:
            return Posted(Verdict.ABSENT)
        if len(box.entries) >= MAX_ENTRIES and not post.is_urgent:
            return Posted(Verdict.FULL)
        if post.write is not None:
            if not self._store.append(thread_id, *post.write[:3]):
                return Posted(Verdict.MOVED)
        elif not self._exists(thread_id):
            return Posted(Verdict.UNKNOWN)
        self._boxes[thread_id] = box
        if not box.last_position:  # In memory, a thread's whole life may fit in a millisecond.
            box.last_position = max(first_position(post.time) - 1, self._last_deleted)
            box.version += box.last_position
        position = box.last_position = box.last_position + 1
        box.entries[position] = Entry(position, post.kind, post.time, post.body)
        box.keys.update(dict.fromkeys(post.keys, position))
        if post.is_urgent:
            self._urgent.setdefault(thread_id, set()).add(position)
        self._nudge(thread_id, box, post.graph, post.lane, post.due)
        return Posted(Verdict.STORED, position)

    def _peek(self, thread_id: str, after: int) -> Mail:
        box = self._boxes.get(thread_id)
        return Mail(0, []) if box is None else box.mail(after)

    def _plan(self, plan: Plan) -> None:
        thread_id, graph, lane, due, version, remove = plan
        if not self._exists(thread_id):
            return
        box = self._boxes.setdefault(thread_id, _Box())
        for position in remove:
            box.entries.pop(position, None)
        if (urgent := self._urgent.get(thread_id)) is not None:
            urgent.difference_update(remove)
            if not urgent:
                del self._urgent[thread_id]
        if version == box.version:
            self._move(thread_id, box, None if due is None else (graph, lane, due))
        elif version is not None:
            self._move(thread_id, box, (*(box.slot or (graph, lane))[:2], 0))
        elif due is not None:
            self._nudge(thread_id, box, graph, lane, due)

    def _lanes(self, graph: str) -> list[tuple[str, int]]:
        lanes = self._lanes_by_graph.get(graph, {})
        return [(name, lane.first()[0]) for name, lane in lanes.items()]

    def _take(
        self, graph: str, name: str, now: int, count: int, hold_ms: int
    ) -> list[tuple[str, Mail]]:
        taken: list[tuple[str, Mail]] = []
        lane, size = self._lanes_by_graph.get(graph, {}).get(name), 0
        later = []
        while lane and lane.items and len(taken) < count and size < MAX_TAKEN_BYTES:
            due, thread_id = lane.first()
            if due > now:
                break
            box = self._boxes[thread_id]
            is_busy = self._status_of(thread_id) == "running"
            self._move(thread_id, box, None)
            later.append((thread_id, box, now + (BUSY_MS if is_busy else hold_ms)))
            if not is_busy:
                box.version += 1
                taken.append((thread_id, box.mail()))
                size += sum(len(entry.body) for entry in box.entries.values())
        for thread_id, box, due in later:
            self._move(thread_id, box, (graph, name, due))
        return taken

    def _exists(self, thread_id: str) -> bool:
        return thread_id in self._boxes or self._store.read(thread_id, 0) is not None

    def _nudge(self, thread_id: str, box: _Box, graph: str, lane: str, due: int | None) -> None:
        box.version += 1
        if due is not None and (box.slot is None or due < box.slot[2]):
            self._move(thread_id, box, (graph, lane, due))

    def _move(self, thread_id: str, box: _Box, slot: tuple[str, str, int] | None) -> None:
        if box.slot is not None:
            graph, name, _ = box.slot
            lanes = self._lanes_by_graph[graph]
            del lanes[name].items[thread_id]
            if not lanes[name].items:
                del lanes[name]
        box.slot = slot
        if slot is not None:
            graph, name, due = slot
            lanes = self._lanes_by_graph.setdefault(graph, {})
            (lanes.get(name) or lanes.setdefault(name, _Lane())).add(thread_id, due)


class _Locked(Need):
    """A call that waits for nothing but the lock, which nobody holds for long."""

    __slots__ = ("_arguments", "_call")

    def __init__(self, call: Callable[..., Any], *arguments: Any) -> None:
        self._call = call
        self._arguments = arguments

    def block(self, driver: Waiter) -> Any:
        try:
            with brief:
                return self._call(*self._arguments)
        except BaseException:
            release_if_held(brief)
            raise

    async def suspend(self, driver: Waiter) -> Any:
        return self.block(driver)
