"""The SQLite store, on Python's own sqlite3 module."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

from .._stores import Read, Segment, ThreadRow, Write
from ..exceptions import CorruptCheckpointError, StorageError, YaabError
from .frame import is_full, name_of, parent_of

# A short log is soon written over, which syncs faster than a file that grows.
_SETTINGS = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 128"
# How long one call waits for other processes. The saver then calls again.
_WAIT_SECONDS = 0.05
_LOCK_POLL_SECONDS = 0.0002

# A record's key is its thread's id, then its own number. Keeping both in the rowid stores a
# thread's records side by side, with no index.
_SEQUENCE_BITS = 32
_MAX_SEQUENCE = 2**_SEQUENCE_BITS - 1

_ERASE_RECORDS = "DELETE FROM yaab_records WHERE key BETWEEN ? AND ?"


class _Thread(NamedTuple):
    id: int | None = None
    sequence: int = 0
    head: int = 0
    lease_until: int = 0


class SqliteStore:
    def __init__(self, path: str, schema: str) -> None:
        self._path = path
        self._schema = schema
        self._db: sqlite3.Connection | None = None
        self._lock_file: int | None = None
        self._pid = os.getpid()

    def connect(self) -> None:
        with _storage_errors():
            self._connection()

    def disconnect(self) -> None:
        db, lock_file, self._db, self._lock_file = self._db, self._lock_file, None, None
        if db is not None:
            db.close()
        if lock_file is not None:
            os.close(lock_file)

    def commit(self, writes: Sequence[Write], /) -> list[bool]:
        with self._transaction(writing=True) as db:
            return [_apply(db, write) for write in writes]

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]:
        with self._transaction(writing=False) as db:
            return [_read(db, *read) for read in reads]

    def eagerly(self, operation: str, item: Write | Read, /) -> None:
        """Any call may have to wait for the disk."""

    def threads(self, status: str | None, after: str | None, limit: int, /) -> list[ThreadRow]:
        query = (
            "SELECT thread_id, status, owner, step, updated_at, lease_until - :now"
            " FROM yaab_threads WHERE thread_id >= ifnull(:after, '') AND thread_id IS NOT :after"
            f"{'' if status is None else ' AND status = :status'} ORDER BY 1 LIMIT :limit"
        )
        values = {"status": status, "after": after, "limit": limit, "now": _now_ms()}
        with self._transaction(writing=False) as db:
            return db.execute(query, values).fetchall()

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool:
        with self._transaction(writing=True) as db:
            start, key = _keys(_find(db, thread_id).id or 0, number)
            replaced = db.execute(
                "UPDATE yaab_records SET frame = ? WHERE key = ? AND substr(frame, -8) = ?",
                [base, key, checksum.to_bytes(8, "big")],
            ).rowcount
            if replaced:
                db.execute(_ERASE_RECORDS, [start, key - 1])
            return bool(replaced)

    def delete(self, thread_id: str, head: int, /) -> bool:
        with self._transaction(writing=True) as db:
            thread = _find(db, thread_id)
            if thread.id is not None:
                if head not in (0, thread.head):
                    return False
                db.execute(_ERASE_RECORDS, _keys(thread.id))
                db.execute("DELETE FROM yaab_threads WHERE id = ?", [thread.id])
            if _has_upstream_table(db):
                db.execute("DELETE FROM checkpoints WHERE thread_id = ?", [thread_id])
            return True

    def _connection(self) -> sqlite3.Connection:
        # After a fork that skipped Python's hooks, the connection is the parent's. It holds no lock
        # here, so its log could be deleted with our commits in it.
        if self._pid != os.getpid():
            self.disconnect()
            self._pid = os.getpid()
        if self._db is None:
            db = self._db = sqlite3.connect(
                self._path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                db.executescript(_SETTINGS)
                if not db.execute("PRAGMA table_info(yaab_threads)").fetchall():
                    with self._only_writer():
                        db.executescript(self._schema)
            except BaseException:
                self.disconnect()
                raise
        return self._db

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[sqlite3.Connection]:
        with _storage_errors():
            db = self._connection()
            with self._only_writer() if writing else nullcontext(), db:
                # A reader that turns writer fails at once if it is stale, whatever the timeout.
                db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield db

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        """Keep other connections from writing until our commit and its WAL checkpoint are over.

        SQLite before 3.51.3 can corrupt a file when one connection writes while another
        checkpoints. The lock is on a file of its own, because closing any descriptor of the
        database would drop SQLite's locks.
        """
        if self._lock_file is None:
            self._lock_file = os.open(f"{self._path}-lock", os.O_RDONLY | os.O_CREAT, 0o666)
        lock_file = self._lock_file
        deadline = time.monotonic() + _WAIT_SECONDS
        try:
            while not _try_lock(lock_file):
                if time.monotonic() > deadline:
                    raise _transient("database is locked")
                time.sleep(_LOCK_POLL_SECONDS)
            yield
        finally:
            fcntl.flock(lock_file, fcntl.LOCK_UN)


def _find(db: sqlite3.Connection, thread_id: str) -> _Thread:
    query = "SELECT id, sequence, head, lease_until FROM yaab_threads WHERE thread_id = ?"
    thread = _Thread(*db.execute(query, [thread_id]).fetchone() or ())
    return thread._replace(head=thread.head % 2**64)


def _apply(db: sqlite3.Connection, write: Write) -> bool:
    thread_id, frames, status, step, lease_ms, owner = write
    thread, head, now = _find(db, thread_id), name_of(frames[-1]), _now_ms()
    if thread.head != parent_of(frames[0]):
        return thread.head == head
    sequence, signed_head = thread.sequence + len(frames), (head + 2**63) % 2**64 - 2**63
    added = db.execute(
        "REPLACE INTO yaab_threads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [thread.id, thread_id, sequence, signed_head, status, step, now, now + lease_ms, owner],
    )
    _, last_key = _keys(added.lastrowid or 0, thread.sequence)
    db.executemany("INSERT INTO yaab_records VALUES (?, ?)", enumerate(frames, last_key + 1))
    return True


def _read(
    db: sqlite3.Connection, thread_id: str, last: int | None, upstream: bool
) -> Segment | None:
    thread = _find(db, thread_id)
    if thread.id is None:
        _check_is_unknown(db, thread_id)
    if upstream or thread.id is None:
        return _read_upstream(db, thread_id, last) if _has_upstream_table(db) else None
    frames, first = [], 0
    query = (
        "SELECT key, CAST(ifnull(frame, '') AS BLOB) FROM yaab_records"
        " WHERE key BETWEEN ? AND ? ORDER BY key DESC"
    )
    with closing(db.execute(query, _keys(thread.id, last))) as newest_first:
        for key, frame in newest_first:
            frames.append(frame)
            first = key & _MAX_SEQUENCE
            if is_full(frame):
                break
    return frames[::-1], first, thread.head, thread.lease_until - _now_ms()


def _check_is_unknown(db: sqlite3.Connection, thread_id: str) -> None:
    """SQLite has no checksums. A thread that one damaged index hid would run from its start."""
    query = (
        "SELECT 1 FROM yaab_threads INDEXED BY yaab_threads_by_status"
        " WHERE status IN ('running', 'paused', 'failed', 'done') AND thread_id = ?"
    )
    if db.execute(query, [thread_id]).fetchone():
        raise CorruptCheckpointError("the index of threads is damaged; run REINDEX on the file")


def _has_upstream_table(db: sqlite3.Connection) -> bool:
    """Other libraries have a table of that name too, with other columns."""
    columns = {name for (name,) in db.execute("SELECT name FROM pragma_table_info('checkpoints')")}
    return columns >= {"thread_id", "step", "blob"}


def _read_upstream(db: sqlite3.Connection, thread_id: str, last: int | None) -> Segment | None:
    row = db.execute(
        "SELECT step, CAST(ifnull(blob, '') AS BLOB) FROM checkpoints"
        " WHERE thread_id = ? AND step <= ifnull(?, step) ORDER BY step DESC LIMIT 1",
        [thread_id, last],
    ).fetchone()
    return None if row is None else ([row[1]], row[0], 0, 0)


def _keys(number: int, last: int | None = None) -> tuple[int, int]:
    start = number << _SEQUENCE_BITS
    return start, start + (_MAX_SEQUENCE if last is None else max(0, min(last, _MAX_SEQUENCE)))


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _transient(message: str) -> StorageError:
    error = StorageError(message)
    error.transient = True
    return error


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot use the lock file: {error.strerror}") from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        failure: YaabError = StorageError(str(error))
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
            failure = _transient(str(error))
        elif code == sqlite3.SQLITE_CORRUPT:
            failure = CorruptCheckpointError(str(error))
        raise failure from error
