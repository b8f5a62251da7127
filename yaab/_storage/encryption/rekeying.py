"""Brings all that a store holds under the newest key.

Each thing is rewritten where it lies, on the condition that it is still the same, and shows by
itself which key it is under. So there is no progress to keep, and live runs have nothing to notice.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Final

from ..._layout import ENCRYPTED_VALUE, KEY_ID, NOT_AUTHENTIC, OVERHEAD, is_encrypted
from ..._stores import KEYRING, Operation, Segment
from ...exceptions import CorruptCheckpointError, EncryptionError
from ..cells import Cell, Cells, Swap
from ..durable_event_store import LOGS, READ
from ..durable_mailbox import EXPORT, RESTORE, Contents, Restore, lane_from
from ..event_store import PAGE, Page
from ..frames import is_base
from ..loading import LOWEST_STEP, damage_in
from .database import EncryptedDatabase
from .keyring import Ring, perform_now
from .operations import slot_in
from .rewrites import FAMILIES, REWRITE, SCRUB, Rewrite

#: What one transaction writes, unless a single thing is larger. Live runs on SQLite wait for it.
_BATCH_BYTES: Final = 1 << 20
_CLEAR_KEY_SIZE: Final = 16
#: What the findings about schedules and limits are filed under. No thread's id has a NUL.
CELLS: Final = "\0"


@dataclass
class Findings:
    """What one pass over a store came upon, by thread."""

    #: Those that had something in clear, and something under an older key.
    in_clear: set[str] = field(default_factory=set)
    outdated: set[str] = field(default_factory=set)
    #: Why something could not be rewritten.
    problems: dict[str, str] = field(default_factory=dict)


def is_in_clear(thread_id: str, database: EncryptedDatabase) -> bool:
    [segment] = database.raw.read([(thread_id, None, False)])
    return segment is not None and not all(map(is_encrypted, segment[0][-1:]))


def begin(database: EncryptedDatabase) -> None:
    """From here on, a saver without keys writes nothing. Deleted threads may have left text too."""
    database.keyring.change(lambda ring: ring if ring.envelopes else ring.after_clear_text())


def finish(database: EncryptedDatabase) -> None:
    """For when nothing is left under an older key. Only the newest then opens the store."""

    def finished(ring: Ring) -> Ring:
        envelopes = tuple(filter(database.keys.newest.has_encrypted, ring.envelopes))
        return replace(ring, envelopes=envelopes, has_remains=False)

    scrub(database)
    database.keyring.change(finished)


def scrub(database: EncryptedDatabase) -> None:
    perform_now(database.raw, SCRUB, [database.keyring.read().has_remains])


class Rekeyer:
    """Each public method is safe to repeat."""

    def __init__(self, database: EncryptedDatabase, findings: Findings) -> None:
        self._raw, self._keyring, self._findings = database.raw, database.keyring, findings
        self._codec = database.keyring.codec(writes=True)
        self._newest = database.keys.newest
        self._rewrites: list[Rewrite] = []
        self._size = 0

    def threads(self, ids: list[str]) -> None:
        """Records go last, so a thread that can be read has its deduplication keys in place."""
        boxes, logs = self._perform(EXPORT, ids), self._perform(LOGS, ids)
        for thread_id, box, its_logs in zip(ids, boxes, logs, strict=True):
            self._names_in(thread_id, box)
            self._entries(thread_id, box)
            for expiry in its_logs:
                self._chunks(thread_id, expiry.log)
        self._flush()
        for thread_id in ids:
            with self._noting_problems(thread_id):
                self._records(thread_id)
        self._flush()

    def upstream_threads(self, ids: list[str]) -> None:
        for thread_id in ids:
            last = None
            while (last is None or last >= LOWEST_STEP) and (
                segment := self._read(thread_id, last, is_upstreams=True)
            ):
                self._blobs(thread_id, segment)
                last = segment[1] - 1
        self._flush()

    def cells(self) -> None:
        cells = Cells(self._perform)
        for family in set(self._perform(FAMILIES, [None])[0]) - {KEYRING}:
            for cell in cells.scan(family):
                with self._noting_problems(CELLS):
                    self._cell(cells, cell)

    def _records(self, thread_id: str) -> None:
        number = None
        while number != 0 and (segment := self._read(thread_id, number)) and segment[2]:
            frames, first, _, _ = segment
            if not frames:
                if number is None:
                    raise damage_in(thread_id, "its newest records are missing")
                number -= 1
                continue
            # The newest first, so that the thread is soon shut to any writer without keys.
            for index in reversed(range(len(frames))):
                with self._noting_problems(thread_id):
                    self._record(thread_id, first + index, frames[index])
            number = 0 if is_base(frames[0]) else first - 1

    def _record(self, thread_id: str, number: int, old: bytes) -> None:
        was_encrypted = is_encrypted(old)
        [clear] = self._codec.clear_frames(thread_id, [old]) if was_encrypted else [old]
        if clear == NOT_AUTHENTIC or len(clear) < OVERHEAD:
            raise damage_in(thread_id, "a record is damaged")
        [new] = self._codec.stored_frames(thread_id, (clear,))
        # Its name changes too if the store's keyring was lost, and this is a new one.
        if not was_encrypted or (old[KEY_ID], old[-8:]) != (new[KEY_ID], new[-8:]):
            self._note(thread_id, was_encrypted)
            self._add(Rewrite("record", thread_id, number, old, new))

    def _blobs(self, thread_id: str, segment: Segment) -> None:
        """On Redis, a key with upstream's prefix may be another program's."""
        blobs, step, _, _ = segment
        for blob in blobs:
            if blob.startswith(b"YAAB"):
                decrypt = partial(self._codec.clear_blob, thread_id, step)
                encrypt = partial(self._codec.stored_blob, thread_id, step)
                self._value(Rewrite("blob", thread_id, step, blob), decrypt, encrypt)

    def _entries(self, thread_id: str, box: Contents) -> None:
        for (position, kind, time, body), _ in box.entries:
            decrypt = partial(self._codec.clear_letter, thread_id, kind, time)
            encrypt = partial(self._codec.stored_letter, thread_id, kind, time)
            self._value(Rewrite("entry", thread_id, position, body), decrypt, encrypt)

    def _chunks(self, thread_id: str, log: int) -> None:
        start = 1
        while bodies := self._perform(READ, [Page(thread_id, log, start)])[0]:
            for number, body in enumerate(bodies, start):
                decrypt = partial(self._codec.clear_chunk, thread_id, log, number)
                encrypt = partial(self._codec.stored_chunk, thread_id, log, number)
                self._value(Rewrite("chunk", thread_id, number, body, log=log), decrypt, encrypt)
            start += PAGE

    def _value(
        self, rewrite: Rewrite, decrypt: Callable[[bytes], bytes], encrypt: Callable[[bytes], bytes]
    ) -> None:
        if not self._newest.has_encrypted(old := rewrite.old):
            with self._noting_problems(rewrite.thread_id):
                was_encrypted = old.startswith(ENCRYPTED_VALUE)
                new = encrypt(decrypt(old) if was_encrypted else old)
                self._note(rewrite.thread_id, was_encrypted)
                self._add(rewrite._replace(new=new))

    def _names_in(self, thread_id: str, box: Contents) -> None:
        """Conceals the deduplication keys and the lane of a mailbox that was in clear."""
        codec, slot = self._codec, box.slot
        keys = {key: at for key, at in box.keys.items() if len(key) == _CLEAR_KEY_SIZE}
        if slot is not None and codec.clear_lane(lane := lane_from(slot[1])) is None:
            # A lane is JSON. One that a lost keyring hid gives way to the default.
            slot = slot_in(slot, codec.stored_lane(lane) if lane.startswith("[") else "")
        if keys or slot != box.slot:
            self._note(thread_id, was_encrypted=False)
            stored = {codec.stored_key(thread_id, key): at for key, at in keys.items()}
            restore = Restore(thread_id, box.version, box._replace(slot=slot, keys=stored))
            if self._perform(RESTORE, [restore]) == [True]:
                for key in keys:
                    self._add(Rewrite("key", thread_id, 0, key))

    def _cell(self, cells: Cells, cell: Cell) -> None:
        """A cell keeps its version, so whoever has read it can still swap it."""
        codec, was_encrypted = self._codec, cell.body.startswith(ENCRYPTED_VALUE)
        if not was_encrypted:
            self._note(CELLS, was_encrypted)
            cells.swap([Swap(0, codec.stored_cell(cell))])
            cells.swap([cell.becoming(b"")])
        elif codec.secret.reveal(cell.name, cell.family) is None:
            cells.swap([cell.becoming(b"")])
            raise CorruptCheckpointError("a schedule or a limit had lost its name, and is removed")
        elif not self._newest.has_encrypted(cell.body):
            new = codec.stored_cell(codec.clear_cell(cell))
            self._note(CELLS, was_encrypted)
            cells.swap([Swap(cell.version, new)])

    def _note(self, thread_id: str, was_encrypted: bool) -> None:
        if not was_encrypted and not self._findings.in_clear:
            self._keyring.change(Ring.after_clear_text)
        (self._findings.outdated if was_encrypted else self._findings.in_clear).add(thread_id)

    @contextmanager
    def _noting_problems(self, thread_id: str) -> Iterator[None]:
        try:
            yield
        except (CorruptCheckpointError, EncryptionError) as error:
            problem = str(error).replace(f"thread {thread_id!r}: ", "")
            self._findings.problems.setdefault(thread_id, problem)

    def _add(self, rewrite: Rewrite) -> None:
        self._rewrites.append(rewrite)
        self._size += len(rewrite.new)
        if self._size >= _BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        rewrites, self._rewrites, self._size = self._rewrites, [], 0
        if rewrites:
            self._perform(REWRITE, rewrites)

    def _read(self, thread_id: str, last: int | None, is_upstreams: bool = False) -> Segment | None:
        return self._raw.read([(thread_id, last, is_upstreams)])[0]

    def _perform(self, operation: Operation, items: Any) -> list[Any]:
        return perform_now(self._raw, operation, items)
