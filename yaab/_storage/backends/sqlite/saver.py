"""The saver that keeps threads in a SQLite file."""

import os
import sqlite3
from collections.abc import Sequence
from functools import cache
from typing import Any

from ...._core import extension
from ....exceptions import InvalidArgumentError, StorageError
from ...cache import DEFAULT_BYTES
from ...durable import DurableSaver, check_keys
from ..memory import MemorySaver
from .addresses import IN_MEMORY, address_of
from .database import SqliteDatabase

_DEFAULT_SECONDS = 30.0


class SQLiteSaver(DurableSaver):
    """Syncs each commit to disk. Any number of processes on one host can share the file.

    `path` may also be a `sqlite:` URL or a `file:` URI. A run's claim on its thread lapses
    `lease_seconds` after its process last showed life. While the file is locked by others, a call
    waits up to `timeout` seconds. Each is 30, unless it is given here or in the URL's query.
    With `keys`, a list of 32-byte keys with the newest first, it encrypts what it stores.
    It keeps the threads that it ran last in memory, up to `cache_bytes` as they are stored.
    """

    def __new__(cls, path: Any = None, *arguments: Any, **options: Any) -> Any:
        # A database in memory would be lost whenever its connection is, as at a fork.
        if cls is SQLiteSaver and path is not None and address_of(path).path == IN_MEMORY:
            check_keys(options.get("keys"))
            return MemorySaver(registered_only=options.get("registered_only", False))
        return super().__new__(cls)

    def __init__(
        self,
        path: str | os.PathLike[str] = "yaab_checkpoints.db",
        *,
        lease_seconds: float = _DEFAULT_SECONDS,
        timeout: float = _DEFAULT_SECONDS,
        registered_only: bool = False,
        keys: Sequence[bytes] | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.path, seconds, must_exist = address_of(path)
        if self.path == IN_MEMORY:
            raise InvalidArgumentError(
                f"{type(self).__name__} needs a file; for threads in memory, subclass MemorySaver"
            )
        if lease_seconds is _DEFAULT_SECONDS:
            lease_seconds = seconds.get("lease_seconds", lease_seconds)
        if timeout is _DEFAULT_SECONDS:
            timeout = seconds.get("timeout", timeout)
        # Resolved now, so that a later chdir changes nothing.
        file, name = os.path.realpath(os.path.expanduser(self.path)), f"SQLiteSaver({self.path!r})"
        if must_exist and not os.path.exists(file):
            raise StorageError(f"{name}: there is no such file, and mode=rw does not make one")
        super().__init__(
            open_database(file),
            name,
            lease_seconds,
            timeout,
            lambda _: open_database(file),
            is_server=False,
            registered_only=registered_only,
            keys=keys,
            cache_bytes=cache_bytes,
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
