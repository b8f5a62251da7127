"""A Database that encrypts what it passes on to another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Final, TypeVar, cast

from ..._layout import CHECKSUM_SIZE, HEADER
from ..._stores import (
    POSTPONED,
    Channel,
    Database,
    Lease,
    Operation,
    Read,
    Segment,
    ThreadRow,
    Write,
)
from ..backends.database import VersionedDatabase
from ..dialing import Dialer
from ..durable_event_store import Perform
from .codec import Codec
from .keyring import NO_SECRET, Keyring
from .keys import Keys, derive
from .operations import TRANSLATIONS, Translation

T = TypeVar("T")

_NO_PARENT: Final = bytes(CHECKSUM_SIZE)

#: Its item is a function, which is called with the EncryptedDatabase while nobody else uses that.
EXCLUSIVELY: Final = Operation("encryption", "exclusively")


class EncryptedDatabase:
    """Nothing is read or changed unless the keys open the store's keyring.

    Attributes:
        raw: The database with the ciphertext.
    """

    def __init__(self, raw: VersionedDatabase, keys: Keys) -> None:
        raw.has_keys = True
        self.raw, self.keys, self.keyring = raw, keys, Keyring(raw, keys)
        #: The write or the read that an event loop left on its way, and what was sent for it.
        self._under_way: tuple[Any, Any] | None = None

    def connect(self) -> None:
        self.raw.connect()

    def commit(self, writes: Sequence[Write], /) -> Sequence[bool | None]:
        stored = []
        for write in writes:
            codec = self.keyring.codec(writes=True, is_for_a_run=_goes_on(write))
            stored.append(self._stored_write(codec, write))
        self._under_way = None
        return self.raw.commit(stored)

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]:
        codec = self.keyring.codec()
        stored = [self._stored_read(codec, read) for read in reads]
        self._under_way = None
        return [
            segment and codec.clear_segment(read[0], segment)
            for read, segment in zip(reads, self.raw.read(stored), strict=True)
        ]

    def try_nonblocking(self, operation: str, item: Write | Read, /) -> list[Any] | int | None:
        if operation == "read":
            return self._try_to_read(cast(Read, item))
        write = cast(Write, item)
        codec = self.keyring.at_hand(writes=True, is_for_a_run=_goes_on(write))
        if codec is None:
            return None
        self._under_way = write, self._stored_write(codec, write)
        outcome = self.raw.try_nonblocking(operation, self._under_way[1])
        if isinstance(outcome, list):
            self._under_way = None
        return outcome

    def perform(self, requests: Sequence[tuple[Operation, Any]], /) -> list[Any]:
        operation = requests[0][0]
        if operation == EXCLUSIVELY:
            return [function(self) for _, function in requests]
        if (how := TRANSLATIONS.get(operation[:2])) is None:
            if not operation.writes:
                return self.raw.perform(requests)
            how = Translation()
        codec = self.keyring.codec(writes=how.encrypts, is_for_a_run=operation.is_for_runs)
        results = self.raw.perform([(operation, how.item(codec, item)) for _, item in requests])
        return [
            result if result is POSTPONED else how.result(codec, item, result)
            for (_, item), result in zip(requests, results, strict=True)
        ]

    def renew(self, leases: Sequence[Lease], /) -> list[bool]:
        return self.raw.renew(leases)

    def threads(self, status: str | None, after: str | None, limit: int, /) -> list[ThreadRow]:
        return self.raw.threads(status, after, limit)

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool | None:
        codec = self.keyring.codec(writes=True)
        [base] = codec.stored_frames(thread_id, (base,))
        return self.raw.trim(thread_id, number, codec.secret.cipher.stored_name(checksum), base)

    def delete(self, thread_id: str, head: int, /) -> bool | None:
        return self.raw.delete(thread_id, self.keyring.codec().secret.cipher.stored_name(head))

    def open_channel(self, perform: Callable[[Operation, Any], Any], /) -> Channel:
        return self.raw.open_channel(perform)

    def disconnect(self) -> None:
        self._under_way = None
        self.keyring.doubt()
        self.raw.disconnect()

    def thread_id_for(self, digest: bytes) -> str:
        """A thread that was made before the store was encrypted, or in another, keeps its id."""
        ring = self.keyring.read()
        own, *earlier = (
            (digest if each == NO_SECRET else derive(each, b"thread id", digest, len(digest))).hex()
            for each in (ring.material, *ring.earlier)
        )
        segments = self.read([(each, None, False) for each in earlier]) if earlier else []
        return next((each for each, found in zip(earlier, segments, strict=True) if found), own)

    def _stored_write(self, codec: Codec, write: Write) -> Write:
        """The database takes an exchange up again only for the very object that began it."""
        if (under_way := self._under_way) is not None and under_way[0] is write:
            return cast(Write, under_way[1])
        return write[0], tuple(codec.stored_frames(write[0], write[1])), *write[2:]

    def _stored_read(self, codec: Codec, read: Read) -> Read:
        if (under_way := self._under_way) is not None and under_way[0] is read:
            return cast(Read, under_way[1])
        return read[0], read[1], read[2], *map(codec.secret.cipher.stored_name, read[3:])

    def _try_to_read(self, read: Read) -> list[Any] | int | None:
        if (codec := self.keyring.at_hand(writes=False, is_for_a_run=False)) is None:
            return None
        self._under_way = read, self._stored_read(codec, read)
        outcome = self.raw.try_nonblocking("read", self._under_way[1])
        if not isinstance(outcome, list) or outcome[0] is None:
            return outcome
        return [codec.clear_segment(read[0], outcome[0])]


def _goes_on(write: Write) -> bool:
    """Not a claim, which names its graph and may come without a read, nor a thread's first write.

    It is on the path of every step, where `parent_of` would cost more.
    """
    return write[6] is None and not write[1][0].startswith(_NO_PARENT, HEADER.size - CHECKSUM_SIZE)


def exclusively(perform: Perform, function: Callable[[EncryptedDatabase], T]) -> T:
    """Blocks. The function is called again after an outage, so it must be safe to repeat."""
    result: T = perform(EXCLUSIVELY, [function])[0]
    return result


def encrypting(database: Database, dialer: Dialer, keys: Keys) -> tuple[Database, Dialer]:
    """The same two, with keys."""

    def encrypted(raw: Database) -> Database:
        return EncryptedDatabase(cast(VersionedDatabase, raw), keys)

    return encrypted(database), replace(dialer, open=lambda wait: encrypted(dialer.open(wait)))
