"""The cell that marks a store as encrypted, and holds its secret under each key that is in use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from math import inf
from time import monotonic
from typing import Any, Final

from ..._core import decode_checkpoint, encode_checkpoint
from ..._stores import KEYRING, POSTPONED, Database, Operation
from ...exceptions import CorruptCheckpointError, StorageError
from ..cells import Cell, Cells
from ..dialing import LOCKED
from .codec import Codec
from .keys import Keys, derive, under_another_key
from .secret import Secret

#: Stands among `Ring.earlier` for a store that was in clear.
NO_SECRET: Final = b""

#: A process notices within this time that its keys are no longer the store's.
_FRESH_SECONDS: Final = 1.0


@dataclass(frozen=True)
class Ring:
    material: bytes = field(repr=False)
    #: The secret, encrypted with each key that has written to the store.
    envelopes: tuple[bytes, ...] = ()
    #: The secrets of the stores that some of its threads come from. Their ids may rest on those.
    earlier: tuple[bytes, ...] = field(default=(), repr=False)
    #: Whether the database may still hold text in clear in its free space.
    has_remains: bool = False

    def knowing(self, secrets: Sequence[bytes]) -> "Ring":
        earlier = dict.fromkeys((*self.earlier, *secrets))
        return replace(self, earlier=tuple(each for each in earlier if each != self.material))

    def after_clear_text(self) -> "Ring":
        return replace(self.knowing([NO_SECRET]), has_remains=True)


class Keyring:
    """For the one caller that has `database`. Reading changes nothing in the store."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database, self._keys = database, keys
        self._cells = Cells(partial(perform_now, database))
        self._cell = Cell(KEYRING, KEYRING)
        #: As last found in the store.
        self._ring: Ring | None = None
        self._codec_for = lru_cache(maxsize=1)(lambda material: Codec(keys, Secret(material)))
        self._has_newest = False
        self._fresh_until = -inf

    def at_hand(self, *, writes: bool, is_for_a_run: bool) -> Codec | None:
        """The codec, unless the store has to be asked. A run goes on with what it began with."""
        if self._ring is None or (writes and not self._has_newest):
            return None
        is_fresh = is_for_a_run or monotonic() < self._fresh_until
        return self._codec_for(self._ring.material) if is_fresh else None

    def codec(self, *, writes: bool = False, is_for_a_run: bool = False) -> Codec:
        """With `writes`, the newest key is about to encrypt something, so it is made to fit."""
        if (codec := self.at_hand(writes=writes, is_for_a_run=is_for_a_run)) is not None:
            return codec
        return self._codec_for((self.change(lambda ring: ring) if writes else self.read()).material)

    def doubt(self) -> None:
        """The store may have been restored, or have failed over."""
        self._fresh_until = -inf

    def read(self) -> Ring:
        """For a store that has none, what the first write will make."""
        return self._open(*self._cells.read([self._cell]))

    def change(self, changed: Callable[[Ring], Ring]) -> Ring:
        """It also makes the ring if there is none, and adds an envelope for the newest key."""
        ring, newest = self.read(), self._keys.newest
        while True:
            new = changed(ring)
            if not any(map(newest.has_encrypted, new.envelopes)):
                envelope = newest.encrypt(new.material, KEYRING)
                new = replace(new, envelopes=(envelope, *new.envelopes))
            if new == ring:
                return ring
            rest = self._codec_for(new.material).secret.conceal(
                encode_checkpoint([list(new.earlier), new.has_remains]), KEYRING
            )
            swap = self._cell.becoming(encode_checkpoint([rest, *new.envelopes]))
            ring = self._open(*self._cells.swap([swap]))

    def _open(self, cell: Cell) -> Ring:
        self._cell = cell
        if not cell.version:
            self._has_newest = False
            if self._ring is not None:  # The server has lost it.
                return replace(self._ring, envelopes=())
            # Not a random secret, so that it can be made again if it is lost before any rotation.
            ring = Ring(derive(self._keys.newest.material, b"secret"))
            return ring.after_clear_text() if self._database.threads(None, None, 1) else ring
        self._ring = self._decoded(cell.body)
        self._has_newest = any(map(self._keys.newest.has_encrypted, self._ring.envelopes))
        self._fresh_until = monotonic() + _FRESH_SECONDS
        return self._ring

    def _decoded(self, body: bytes) -> Ring:
        try:
            rest, *envelopes = decode_checkpoint(body)
        except CorruptCheckpointError:
            raise _damaged() from None
        opened = (key.decrypt(each, KEYRING) for key in self._keys.all for each in envelopes)
        if (material := next(filter(None, opened), None)) is None:
            raise under_another_key("this store")
        if (clear := self._codec_for(material).secret.reveal(rest, KEYRING)) is None:
            raise _damaged()
        earlier, has_remains = decode_checkpoint(clear)
        return Ring(material, tuple(envelopes), tuple(earlier), has_remains)


def perform_now(database: Database, operation: Operation, items: Sequence[Any]) -> list[Any]:
    """For one who has the database to itself, and is called again if something is locked."""
    results = database.perform([(operation, item) for item in items])
    if any(result is POSTPONED for result in results):
        error = StorageError(LOCKED)
        error.transient = True
        raise error
    return results


def _damaged() -> StorageError:
    return StorageError("the store's keyring is damaged; restore it from a backup")
