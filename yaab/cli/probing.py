"""Looks into a database without a saver, which would make its tables as it connects."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from math import ceil
from pathlib import Path
from typing import cast

from .._reference.sqlite import _has_upstream_table, _read_upstream
from .._storage.backends.postgres import saver as postgres
from .._storage.backends.postgres import schema as postgres_schema
from .._storage.backends.postgres.schema import _derived, _identifier, _literal
from .._storage.durable import DurableSaver
from .._stores import Database, Read, Segment, ThreadRow
from .terminal import CommandError

_UNUSED_LEASE = 30.0
_NOTHING = "DO 'BEGIN END'"
_NO_TEXTS = "SELECT '' WHERE false"
# These two stand in for the saver's functions, so they return the same columns.
_AS_LISTING = """
SELECT convert_to(found, 'UTF8'), 'done'::text, ''::text, 0::bigint, 0::bigint, 0::bigint
FROM ({}) texts(found)
"""
_READ_UPSTREAM = """
SELECT wanted.item::integer, 0::bigint, 0::bigint, u.step::bigint, u.blob
FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY wanted(id, last, item), LATERAL (
    SELECT step, blob FROM {} WHERE thread_id = convert_from(id, 'UTF8') AND step <= last
    ORDER BY step DESC LIMIT 1
) u ORDER BY 1
"""
_FIND_TABLES = """
SELECT '' WHERE to_regclass({home} || {ours}) IS NOT NULL
UNION ALL
SELECT attrelid::regclass::text FROM pg_catalog.pg_attribute
WHERE attrelid = to_regclass({home} || {upstream}) AND attname IN ('thread_id', 'step', 'blob')
GROUP BY attrelid HAVING count(*) = 3
"""


class SqliteProbe:
    """`name` stands for the file in messages."""

    def __init__(self, file: Path, name: str, timeout: float) -> None:
        self._file, self._name, self._timeout = file, name, timeout
        with self._opened() as db:
            self.tables = {table for (table,) in db.execute("SELECT name FROM sqlite_master")}
            self.has_ours = "yaab_threads" in self.tables
            self.has_upstreams = _has_upstream_table(db)

    def upstream_ids(self) -> list[str]:
        with self._opened() as db:
            return [str(row[0]) for row in db.execute("SELECT DISTINCT thread_id FROM checkpoints")]

    def upstream_reader(self) -> DurableSaver:
        """Reading takes no more of a Database than the three methods below."""
        return DurableSaver(cast(Database, self), self._name, _UNUSED_LEASE, self._timeout)

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]:
        with self._opened() as db:
            return [_read_upstream(db, thread_id, last) for thread_id, last, _ in reads]

    def threads(self, *_: object) -> list[ThreadRow]:
        return []

    def disconnect(self) -> None:
        """No connection outlasts a call."""

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        # A read-only connection would leave the files of a WAL behind.
        uri = f"{self._file.as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, timeout=self._timeout, uri=True)) as db:
                yield db
        except sqlite3.Error as error:
            raise CommandError(f"cannot read {self._name}: {error}") from None


class PostgresProbe:
    def __init__(self, url: str, table: str, timeout: float) -> None:
        self._servers = postgres._servers(postgres._parse(f"postgresql:{url.partition(':')[2]}"))
        self._timeout = timeout
        schema, name = postgres_schema._parse(table)
        home = "current_schema()" if schema is None else _literal(schema)
        found = self._texts(
            _FIND_TABLES.format(
                home=f"quote_ident({home}) || '.'",
                ours=_literal(_derived(name, "threads")),
                upstream=_literal(_identifier(name)),
            )
        )
        self._upstream_table = max(found, default="")
        self.has_ours = "" in found
        self.has_upstreams = bool(self._upstream_table)

    def upstream_ids(self) -> list[str]:
        return self._texts(f"SELECT DISTINCT thread_id FROM {self._upstream_table}")

    def upstream_reader(self) -> DurableSaver:
        return self._saver(_READ_UPSTREAM.format(self._upstream_table), _NO_TEXTS)

    def _texts(self, query: str) -> list[str]:
        with self._saver(_NOTHING, query) as saver:
            return [row[0] for row in saver.storage.rows(None, None, 2**62)]

    def _saver(self, read: str, texts: str) -> DurableSaver:
        from .._native_postgres import open_store

        setup = shortcut = commit = trim = erase = _NOTHING
        statements = (setup, shortcut, commit, read, _AS_LISTING.format(texts), trim, erase)
        patience_ms = ceil(self._timeout * 1000 / 3)
        database = open_store(self._servers, None, patience_ms, patience_ms, *statements)
        return DurableSaver(database, "Postgres", _UNUSED_LEASE, self._timeout)
