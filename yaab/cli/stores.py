"""Opens the store that the user named. Only the target of a copy is ever created."""

import os
import sqlite3
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from yaab._core import extension
from yaab._reference.sqlite import _has_upstream_table
from yaab.cli.terminal import CommandError
from yaab.exceptions import InvalidArgumentError, StorageError
from yaab.graph.savers import postgres, postgres_schema
from yaab.graph.savers.durable import DurableSaver
from yaab.graph.savers.opening import open_saver, sqlite_path

_TIMEOUT = 30.0
#: By flag, the saver's option and the kind of store that has it.
_OPTIONS = {
    "table": ("table", "Postgres"),
    "prefix": ("prefix", "Redis"),
    "ttl": ("ttl_seconds", "Redis"),
}
_NO_TABLES = "yaab found no tables"
_PROBE = """
BEGIN
    IF to_regclass({ours}) IS NULL AND 3 > (
        SELECT count(*) FROM pg_catalog.pg_attribute
        WHERE attrelid = to_regclass({upstream}) AND attname IN ('thread_id', 'step', 'blob')
    ) THEN
        RAISE '{message}';
    END IF;
END
"""


def open_store(arguments: Namespace) -> DurableSaver:
    return _open(arguments.store, arguments, "", may_create=False)


def open_target(arguments: Namespace) -> DurableSaver:
    return _open(arguments.target, arguments, "to-", may_create=True)


def _open(url: str, arguments: Namespace, lead: str, *, may_create: bool) -> DurableSaver:
    path = sqlite_path(url)
    if path == ":memory:" or (path is None and url.lower().startswith("memory")):
        raise InvalidArgumentError("a store in memory cannot be reached from another process")
    is_postgres = url.lower().startswith("postgres")
    kind = "SQLite" if path is not None else "Postgres" if is_postgres else "Redis"
    options: dict[str, Any] = {"timeout": arguments.timeout or _TIMEOUT}
    for flag, (option, owner) in _OPTIONS.items():
        if (value := vars(arguments).get(f"{lead}{flag}".replace("-", "_"))) is not None:
            if owner != kind:
                raise InvalidArgumentError(f"--{lead}{flag} is for {owner}, not for {kind}")
            options[option] = value
    if path is not None:
        _check_file(path, may_create, options["timeout"])
    elif is_postgres and not may_create:
        _check_tables(url, options.get("table", "yaab_checkpoints"), options["timeout"])
    return cast(DurableSaver, open_saver(url, **options))


def _check_file(path: str, may_create: bool, timeout: float) -> None:
    file = Path(os.path.realpath(os.path.expanduser(path)))
    if may_create and not file.exists():
        return
    if not file.is_file():
        raise CommandError(
            f"{path!r} is not a file" if file.exists() else f"no such file: {path!r}"
        )
    try:
        # A read-only connection would leave the files of a WAL behind.
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", timeout, uri=True)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            is_store = "yaab_threads" in tables or _has_upstream_table(db)
    except sqlite3.Error as error:
        raise CommandError(f"cannot read {path!r}: {error}") from None
    if not is_store and (tables or not may_create):
        raise CommandError(f"{path!r} is not a yaab store; it was left as it is")


def _check_tables(url: str, table: str, timeout: float) -> None:
    """A PostgresSaver makes its tables as it connects, so look first with a setup of our own."""
    if (native := extension("_native_postgres")) is None:
        return
    schema, name = postgres_schema._parse(table)
    quote, literal = postgres_schema._identifier, postgres_schema._literal
    home = "" if schema is None else f"{quote(schema)}."
    probe = _PROBE.format(
        ours=literal(home + postgres_schema._derived(name, "threads")),
        upstream=literal(home + quote(name)),
        message=_NO_TABLES,
    )
    servers = postgres._servers(postgres._parse(f"postgresql:{url.partition(':')[2]}"))
    patience_ms = int(timeout * 1000 / 3) + 1
    _, *calls = postgres_schema.statements(table)
    database = native.open_store(
        servers, None, patience_ms, patience_ms, f"DO {literal(probe)}", *calls
    )
    try:
        with DurableSaver(database, "Postgres", _TIMEOUT, timeout) as saver:
            saver._connect()
    except StorageError as error:
        if _NO_TABLES not in str(error):
            raise
        raise CommandError(
            f"this database has no yaab store named {table!r}; check the URL and --table"
        ) from None
