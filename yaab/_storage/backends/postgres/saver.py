"""The saver that keeps threads in Postgres."""

import os
import re
from contextlib import suppress
from functools import partial
from math import ceil

from ...._core import extension, how_to_build
from ....exceptions import InvalidArgumentError, StorageError
from ...durable import DurableSaver, check_seconds
from ...passwords import Password, is_text, password_source
from .database import PostgresDatabase

DEFAULT_TABLE = "yaab_checkpoints"

_LONGEST_SILENCE_SECONDS = 10**9
_ADDRESS = ("host", "hostaddr", "port")
_SHOWN = ("service", *_ADDRESS, "dbname", "user")
# Probes keep a NAT or a load balancer from forgetting the connection while it is idle.
_DEFAULTS = {"fallback_application_name": "yaab", "keepalives_idle": "60"}
# In a URL, libpq would take the rest of a password that holds a bare @ or / for the host, the port
# or the database, which messages show.
_SPILLED_PASSWORD = re.compile(r"postgres(ql)?://[^/@]*[/@][^?]*@")


class PostgresSaver(DurableSaver):
    """Commits each step to Postgres. Any number of processes and hosts can share the tables.

    `dsn` is a libpq URL or keyword string. The saver's tables are named after `table`, and made
    or migrated as it connects. `password` overrides the DSN's; a function is called for each new
    connection. A run's claim on its thread lapses `lease_seconds` after its process last showed
    life. While the server is out of reach a call, this one too, tries for `timeout` seconds.
    """

    def __init__(
        self,
        dsn: str,
        *,
        table: str = DEFAULT_TABLE,
        password: Password = None,
        lease_seconds: float = 30.0,
        timeout: float = 30.0,
    ) -> None:
        new_database = partial(open_database, dsn, table, password)
        database = new_database(timeout)
        settings = _parse(dsn)
        where = " ".join(f"{key}={settings[key]}" for key in _SHOWN if key in settings)
        name = f"PostgresSaver({where!r}, table={table!r})"
        super().__init__(database, name, lease_seconds, timeout, new_database)
        self.table = table
        self.storage.connect()


def open_database(dsn: str, table: str, password: Password, timeout: float) -> PostgresDatabase:
    """It does not connect yet."""
    if extension("_native_postgres") is None:
        raise StorageError(f"PostgresSaver needs its C extension: {how_to_build('libpq-dev')}")
    from ...._native_postgres import open_connector

    check_seconds("timeout", timeout)
    settings = _parse(dsn)
    # A third, so that there is time to find a dead server out and still reach another.
    silence_ms = ceil(min(timeout / 3, _LONGEST_SILENCE_SECONDS) * 1000)
    connect_ms = min(silence_ms, _connect_timeout_ms(settings) or silence_ms)
    source = None if password is None else password_source(password)
    opener = partial(open_connector, _servers(settings), source, connect_ms, silence_ms)
    return PostgresDatabase(opener, table)


def _parse(dsn: str) -> dict[str, str]:
    from ...._native_postgres import parse_dsn

    raw = parse_dsn(dsn) if is_text(dsn) and not _SPILLED_PASSWORD.match(dsn) else None
    if raw is not None and re.fullmatch(rb"[\d, ]*", raw.get("port", b"")):
        with suppress(UnicodeDecodeError):
            return {key: value.decode() for key, value in raw.items()}
    raise InvalidArgumentError(
        "the DSN is malformed (and not shown, as it may hold a password). Write "
        "'postgresql://user:password@host:5432/database' with special characters percent-encoded, "
        "or 'host=... dbname=... user=...'"
    )


def _setting(settings: dict[str, str], key: str) -> str:
    """As libpq would find it. A service file, which only libpq reads, outranks the environment."""
    if key in settings or "service" in settings or "PGSERVICE" in os.environ:
        return settings.get(key, "")
    return os.environ.get(f"PG{key.upper()}", "")


def _connect_timeout_ms(settings: dict[str, str]) -> int:
    seconds = _setting(settings, "connect_timeout").strip()
    return int(seconds) * 1000 if seconds.isdecimal() else 0


def _servers(settings: dict[str, str]) -> tuple[str, ...]:
    """A connection string for each host. Given them all, libpq would never leave a silent one."""
    common = _DEFAULTS | settings | {"client_encoding": "UTF8"}
    lists = {key: text.split(",") for key in _ADDRESS if (text := _setting(settings, key))}
    count = max(len(lists.get("host", [""])), len(lists.get("hostaddr", [""])))
    if count == 1:
        return (_connection_string(common),)
    if len(lists.get("port", [])) == 1:
        lists["port"] *= count
    if any(len(values) != count for values in lists.values()):
        raise InvalidArgumentError("the DSN's lists of hosts and ports differ in length")
    common.setdefault("target_session_attrs", os.environ.get("PGTARGETSESSIONATTRS", "read-write"))
    return tuple(
        _connection_string(common | {key: values[index] for key, values in lists.items()})
        for index in range(count)
    )


def _connection_string(settings: dict[str, str]) -> str:
    escaped = {key: re.sub(r"['\\]", r"\\\g<0>", value) for key, value in settings.items()}
    return " ".join(f"{key}='{value}'" for key, value in escaped.items())
