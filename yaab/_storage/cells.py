"""Small named values that belong to no thread, and change by compare-and-swap.

Limits and schedules are kept in them. A cell is in a family, and has a time by which the family can
be searched. Its version is random, so a writer knows its own write after a lost reply.
"""

import os
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any, Final, NamedTuple

from .._stores import Operation

#: Lua's numbers are exact up to here.
END_OF_TIME: Final = 2**53 - 1

_READ: Final = Operation("cells", "read", writes=False, is_for_runs=True)
_SWAP: Final = Operation("cells", "swap", is_for_runs=True)
_SCAN: Final = Operation("cells", "scan", writes=False)


class Cell(NamedTuple):
    family: bytes
    name: bytes
    #: 0 for a cell that does not exist.
    version: int = 0
    due: int = 0
    body: bytes = b""

    def becoming(self, body: bytes, due: int = 0) -> "Swap":
        """An empty body removes the cell."""
        if not body:
            return Swap(self.version, Cell(self.family, self.name))
        version = int.from_bytes(os.urandom(8)) >> 1 | 1
        return Swap(self.version, Cell(self.family, self.name, version, due, body))


class Swap(NamedTuple):
    expected: int
    new: Cell


class Scan(NamedTuple):
    family: bytes
    until: int
    most: int


def family_named(name: str) -> bytes:
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()


class Cells:
    """Each method blocks, and is one trip to the store."""

    def __init__(self, perform: Callable[[Operation, Sequence[Any]], list[Any]]) -> None:
        self._perform = perform

    def read(self, cells: Sequence[Cell]) -> list[Cell]:
        """As they are now."""
        return self._perform(_READ, cells)

    def swap(self, swaps: Sequence[Swap]) -> list[Cell]:
        """Each cell as it is afterwards, which is `new` if it had the expected version."""
        return self._perform(_SWAP, swaps)

    def scan(self, family: bytes, until: int = END_OF_TIME, most: int = 2**31 - 1) -> list[Cell]:
        """Those that are due by `until`, earliest first."""
        found: list[Cell] = self._perform(_SCAN, [Scan(family, until, most)])[0]
        return found
