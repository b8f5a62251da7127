"""The saver that keeps threads in a SQLite file."""

import os
import sqlite3
from functools import cache
from typing import Any

from ...._core import extension
from ....exceptions import InvalidArgumentError
from ...durable import DurableSaver
from ..memory import MemorySaver
from .database import SqliteDatabase


class SQLiteSaver(DurableSaver):
    """Syncs each commit to disk. Any number of processes on one host can share the file.

    A run's claim on its thread lapses `lease_seconds` after its process last showed life. While
    the file is locked by others, a call waits up to `timeout` seconds.
    """

    def __new__(cls, path: Any = None, *arguments: Any, **options: Any) -> Any:
        # A database in memory would be lost whenever its connection is, as at a fork.
        if path == ":memory:":
            return MemorySaver(registered_only=options.get("registered_only", False))
        return super().__new__(cls)

    def __init__(
        self,
        path: str | os.PathLike[str] = "yaab_checkpoints.db",
        *,
        lease_seconds: float = 30.0,
        timeout: float = 30.0,
        registered_only: bool = False,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
            raise InvalidArgumentError(f"SQLiteSaver takes the path of a file, not {path!r}")
        self.path = os.fspath(path)
        # Resolved now, so that a later chdir changes nothing.
        file, name = os.path.realpath(os.path.expanduser(path)), f"SQLiteSaver({self.path!r})"
        super().__init__(
            open_database(file),
            name,
            lease_seconds,
            timeout,
            lambda _: open_database(file),
            is_server=False,
            registered_only=registered_only,
        )
        self.storage.connect()


def open_database(path: str) -> SqliteDatabase:
    """It does not touch the file yet."""
    # Resolved now, so that a later chdir, or a second name for the file, changes nothing.
    path = os.path.realpath(os.path.expanduser(path))
    if native_is_safe():
        from ...._native_sqlite import open_connector

        return SqliteDatabase(open_connector, path)
    from ...._reference.sqlite import SqliteConnector

    return SqliteDatabase(SqliteConnector, path)


@cache
def native_is_safe() -> bool:
    """Two copies of SQLite in one process ignore each other's locks, and can lose commits."""
    try:
        native = extension("_native_sqlite")
    except ImportError as error:
        # A wheel does not bundle SQLite. If the system has none, Python has its own copy.
        if "libsqlite3" not in str(error):
            raise
        return False
    return native is not None and native.shares_library(lambda: sqlite3.connect(":memory:").close())
