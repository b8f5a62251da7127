"""The operations that `yaab rekey` needs. Each backend's rekey.py has them."""

from typing import Final, Literal, NamedTuple

from ..._stores import Operation

#: Takes a `Rewrite`.
REWRITE: Final = Operation("rekey", "rewrite")
#: Gives the families that have a cell.
FAMILIES: Final = Operation("rekey", "families", writes=False)
#: Its item says whether the store was in clear. It wipes what the backend can of the old bytes.
SCRUB: Final = Operation("rekey", "scrub")


class Rewrite(NamedTuple):
    """Replaces one stored thing if it is still the same, which its last 8 bytes show.

    A record that is the thread's head stays so, whatever its new name. Nothing else changes in the
    thread's row. A key is not replaced, but removed.
    """

    what: Literal["record", "entry", "chunk", "key", "blob"]
    thread_id: str
    #: A record's or a chunk's number, an entry's position, or the step of upstream's blob.
    number: int
    old: bytes
    new: bytes = b""
    #: A chunk's.
    log: int = 0

    @property
    def tail(self) -> bytes:
        return self.old[-8:]
