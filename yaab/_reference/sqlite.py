"""The SQLite connector, on Python's own sqlite3 module. It runs the same SQL as the native one."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any, NamedTuple

from .._layout import CHECKSUM_SIZE, HEADER
from .._stores import Read, Segment, Write
from ..exceptions import CorruptCheckpointError, StorageError, YaabError
from .frame import is_full, name_of, parent_of

# How long one call waits for other processes. The saver then calls again.
_WAIT_SECONDS = 0.05
_LOCK_POLL_SECONDS = 0.0002
_NEWEST = 2**63 - 1
_PARENT_AT = HEADER.size - CHECKSUM_SIZE


class _Thread(NamedTuple):
    id: int | None = None
    sequence: int = 0
    head: int = 0
    lease_left_ms: int = 0
    #: Whether the row has the status and the graph that it was looked up with.
    is_listed: bool = False


class SqliteConnector:
    def __init__(self, path: str, statements: tuple[tuple[str, str], ...], /) -> None:
        self._path = path
        self._sql = dict(statements)
        self._db: sqlite3.Connection | None = None
        self._lock_file: int | None = None
        self._pid = os.getpid()

    def disconnect(self) -> None:
        db, lock_file, self._db, self._lock_file = self._db, self._lock_file, None, None
        if db is not None:
            db.close()
        if lock_file is not None:
            os.close(lock_file)

    def commit(self, writes: Sequence[Write], /) -> list[bool]:
        with self._entered(writing=True):
            self._execute("begin_write")
            self._execute("check_schema")
            accepted = [self._apply(write) for write in writes]
            self._execute("commit")
            return accepted

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]:
        with self._entered(writing=False):
            self._execute("begin_read")
            return [self._read(*read) for read in reads]

    def try_nonblocking(self, operation: str, item: Write | Read, /) -> None:
        """Any call may have to wait for the disk."""

    def run(self, requests: Sequence[Any], as_text: bool = False, /) -> list[Any]:
        writing = bool(requests) and not requests[0][0].startswith("SELECT")
        with self._entered(writing=writing) as db:
            rows = [row for sql, values in requests for row in db.execute(sql, dict(values))]
        if as_text:
            return [tuple(_decode(x) if isinstance(x, bytes) else x for x in row) for row in rows]
        return rows

    def _execute(self, name: str, /, **values: Any) -> sqlite3.Cursor:
        assert self._db is not None
        return self._db.execute(self._sql[name], values)

    def _find(self, thread_id: str, status: str | None = None, graph: str | None = None) -> _Thread:
        row = self._execute("find_thread", thread_id=thread_id, status=status, graph=graph)
        thread = _Thread(*row.fetchone() or ())
        return thread._replace(head=thread.head % 2**64)

    def _apply(self, write: Write) -> bool:
        thread_id, frames, status, step, lease_ms, owner, graph, if_lapsed, *labels = write
        thread, head = self._find(thread_id, status, graph), name_of(frames[-1])
        if thread.head != parent_of(frames[0]) or (if_lapsed and thread.lease_left_ms > 0):
            return thread.head == head
        if if_lapsed and thread.id is None and self._read(thread_id, None, False):
            return False
        written = self._execute(
            "add_thread" if thread.id is None else "move_head" if thread.is_listed else "relist",
            id=thread.id,
            thread_id=thread_id,
            sequence=thread.sequence + len(frames),
            head=int.from_bytes(head.to_bytes(8), signed=True),
            status=status,
            step=step,
            lease_ms=lease_ms,
            owner=owner,
            graph=graph,
            labels=labels[0] if labels else None,
            now_us=time.time_ns() // 1000,
        )
        key = thread.id or written.lastrowid
        for number, frame in enumerate(frames, thread.sequence + 1):
            self._execute("add_record", id=key, number=number, frame=frame)
        return True

    def _read(
        self, thread_id: str, last: int | None, upstream: bool, known: int = 0
    ) -> Segment | None:
        thread, last = self._find(thread_id), _NEWEST if last is None else last
        if thread.id is None and self._execute("find_by_status", thread_id=thread_id).fetchall():
            raise CorruptCheckpointError("the index of threads is damaged; run REINDEX on the file")
        if upstream or thread.id is None:
            return self._read_upstream(thread_id, last)
        if known and thread.head == known:
            return [], 0, thread.head, thread.lease_left_ms
        frames, first, parent = [], 0, known.to_bytes(CHECKSUM_SIZE)
        with closing(self._execute("read_records", id=thread.id, last=last)) as newest_first:
            for number, frame in newest_first:
                frames.append(frame if type(frame) is bytes else b"")  # Damage can change a type.
                first = number
                if is_full(frames[-1]) or (known and frames[-1].startswith(parent, _PARENT_AT)):
                    break
        return frames[::-1], first, thread.head, thread.lease_left_ms

    def _read_upstream(self, thread_id: str, last: int) -> Segment | None:
        if not self._execute("has_upstream").fetchall():
            return None
        rows = self._execute("read_upstream", thread_id=thread_id, last=last).fetchall()
        return ([rows[0][1]], rows[0][0], 0, 0) if rows else None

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
            db.text_factory = _decode
            try:
                db.executescript(self._sql["settings"])
            except BaseException:
                self.disconnect()
                raise
        return self._db

    @contextmanager
    def _entered(self, *, writing: bool) -> Iterator[sqlite3.Connection]:
        """Rolls back a transaction that the block leaves open."""
        with _storage_errors():
            db = self._connection()
            with self._only_writer() if writing else nullcontext():
                try:
                    yield db
                finally:
                    db.rollback()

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


def _decode(text: bytes) -> str:
    return text.decode(errors="replace")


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
