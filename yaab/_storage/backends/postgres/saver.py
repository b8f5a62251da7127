"""The saver that keeps threads in Postgres."""

from collections.abc import Sequence
from functools import partial
from math import ceil

from ...._core import extension, how_to_build
from ....exceptions import StorageError
from ...cache import DEFAULT_BYTES
from ...durable import DurableSaver, check_seconds
from ...passwords import Password, password_source
from .database import PostgresDatabase
from .dsn import Servers, described, parse

DEFAULT_TABLE = "yaab_checkpoints"

_LONGEST_SILENCE_SECONDS = 10**9


class PostgresSaver(DurableSaver):
    """Commits each step to Postgres. Any number of processes and hosts can share the tables.

    `dsn` is a libpq URL or keyword string. The saver's tables are named after `table`, and made
    or migrated as it connects. `password` overrides the DSN's; a function is called for each new
    connection. A run's claim on its thread lapses `lease_seconds` after its process last showed
    life. While the server is out of reach a call, this one too, tries for `timeout` seconds.
    With `registered_only`, it loads only the classes that were registered.
    With `keys`, a list of 32-byte keys with the newest first, it encrypts what it stores.
    It keeps the threads that it ran last in memory, up to `cache_bytes` as they are stored.
    """

    def __init__(
        self,
        dsn: str,
        *,
        table: str = DEFAULT_TABLE,
        password: Password = None,
        lease_seconds: float = 30.0,
        timeout: float = 30.0,
        registered_only: bool = False,
        keys: Sequence[bytes] | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        new_database = partial(open_database, dsn, table, password)
        database = new_database(timeout)
        name = f"PostgresSaver({described(parse(dsn))!r}, table={table!r})"
        super().__init__(
            database,
            name,
            lease_seconds,
            timeout,
            new_database,
            registered_only=registered_only,
            keys=keys,
            cache_bytes=cache_bytes,
        )
        self.table = table
        self.storage.connect()


def open_database(dsn: str, table: str, password: Password, timeout: float) -> PostgresDatabase:
    """It does not connect yet."""
    if extension("_native_postgres") is None:
        raise StorageError(f"PostgresSaver needs its C extension: {how_to_build('libpq-dev')}")
    from ...._native_postgres import open_connector

    check_seconds("timeout", timeout)
    settings = parse(dsn)
    # A third, so that there is time to find a dead server out and still reach another.
    silence_ms = ceil(min(timeout / 3, _LONGEST_SILENCE_SECONDS) * 1000)
    source = None if password is None else password_source(password)
    servers = Servers(settings, source, silence_ms)
    return PostgresDatabase(partial(open_connector, servers.pick, silence_ms), table)
