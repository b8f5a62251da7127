"""The cells of a store in memory."""

import os
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence
from threading import RLock
from typing import Any, Final

from ..._stores import Operation
from ..cells import Cell, Scan, Swap

_LOCK: Final = RLock()
os.register_at_fork(
    before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
)


class CellsInMemory:
    def __init__(self) -> None:
        self._cells: dict[tuple[bytes, bytes], Cell] = {}
        self._dues: defaultdict[bytes, list[tuple[int, bytes]]] = defaultdict(list)

    def perform(self, operation: Operation, items: Sequence[Any]) -> list[Any]:
        with _LOCK:
            return list(map(getattr(self, operation.name), items))

    def read(self, cell: Cell) -> Cell:
        return self._cells.get((cell.family, cell.name)) or Cell(cell.family, cell.name)

    def swap(self, swap: Swap) -> Cell:
        new, old, dues = swap.new, self.read(swap.new), self._dues[swap.new.family]
        if old.version != swap.expected:
            return old
        if old.version:
            del self._cells[old.family, old.name], dues[bisect_left(dues, (old.due, old.name))]
        if new.version:
            self._cells[new.family, new.name] = new
            insort(dues, (new.due, new.name))
        return new

    def scan(self, scan: Scan) -> list[Cell]:
        first = self._dues[scan.family][: scan.most]
        return [self._cells[scan.family, name] for due, name in first if due <= scan.until]
