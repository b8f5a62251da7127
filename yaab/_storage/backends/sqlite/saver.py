"""The saver that keeps threads in a SQLite file."""

import os
import sqlite3
from functools import cache
from typing import Any

from ...._core import extension
from ...._stores import Database
from ....exceptions import InvalidArgumentError
from ...durable import DurableSaver
from ..memory import MemorySaver

# New tables would hide the threads of a file with pages but no table, or records but no threads.
# AUTOINCREMENT keeps a new thread from taking over the records of one whose row was lost.
_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TEMP TABLE damage (
    found CONSTRAINT "the list of tables in the file is damaged" CHECK (NOT found)
);
INSERT INTO damage SELECT page_count - freelist_count > 2
    FROM pragma_page_count, pragma_freelist_count WHERE NOT EXISTS (SELECT 1 FROM sqlite_master);
CREATE TABLE IF NOT EXISTS yaab_records (key INTEGER PRIMARY KEY, frame BLOB NOT NULL);
INSERT INTO damage SELECT EXISTS (SELECT 1 FROM yaab_records)
    WHERE NOT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'yaab_threads');
DROP TABLE temp.damage;
CREATE TABLE IF NOT EXISTS yaab_threads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id TEXT NOT NULL UNIQUE,
    sequence INTEGER NOT NULL,
    head INTEGER NOT NULL,
    status TEXT NOT NULL,
    step INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    lease_until INTEGER NOT NULL,
    owner TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS yaab_threads_by_status ON yaab_threads (status, thread_id);
COMMIT;
"""


class SQLiteSaver(DurableSaver):
    """Syncs each commit to disk. Any number of processes on one host can share the file.

    A run's claim on its thread lapses `lease_seconds` after its process last showed life. While
    the file is locked by others, a call waits up to `timeout` seconds.
    """

    def __new__(cls, path: Any = None, *arguments: Any, **options: Any) -> Any:
        # A database in memory would be lost whenever its connection is, as at a fork.
        return MemorySaver() if path == ":memory:" else super().__new__(cls)

    def __init__(
        self,
        path: str | os.PathLike[str] = "yaab_checkpoints.db",
        *,
        lease_seconds: float = 30.0,
        timeout: float = 30.0,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
            raise InvalidArgumentError(f"SQLiteSaver takes the path of a file, not {path!r}")
        self.path = os.fspath(path)
        # Resolved now, so that a later chdir, or a second name for the file, changes nothing.
        database = _open(os.path.realpath(os.path.expanduser(self.path)))
        super().__init__(database, f"SQLiteSaver({self.path!r})", lease_seconds, timeout)
        self.storage.connect()


def _open(path: str) -> Database:
    if _native_is_safe():
        from ...._native_sqlite import open_store

        return open_store(path, _SCHEMA)
    from ...._reference.sqlite import SqliteStore

    return SqliteStore(path, _SCHEMA)


@cache
def _native_is_safe() -> bool:
    """Two copies of SQLite in one process ignore each other's locks, and can lose commits."""
    try:
        native = extension("_native_sqlite")
    except ImportError as error:
        # A wheel does not bundle SQLite. If the system has none, Python has its own copy.
        if "libsqlite3" not in str(error):
            raise
        return False
    return native is not None and native.shares_library(lambda: sqlite3.connect(":memory:").close())
