"""The operations on a SQLite store. Their SQL is in statements.sql."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from ...._stores import KEYRING, Connector, Lease, Segment, ThreadRow, Write
from ....exceptions import StorageError
from ...migrations import Migration, migrations_in
from ..database import SqlDatabase
from ..sources import named_sql, read_source, without_comments

_FOLDER = os.path.dirname(__file__)

Request = tuple[str, tuple[tuple[str, Any], ...]]
OpenConnector = Callable[[str, tuple[tuple[str, str], ...]], Connector]


class SqliteDatabase(SqlDatabase):
    package = str(__package__)

    def __init__(self, open_connector: OpenConnector, path: str) -> None:
        migrations = migrations_in(f"{_FOLDER}/migrations")
        self._sql = _statements(len(migrations))
        self.path = path
        self._is_in_wal = False
        self._is_utf16: bool | None = None
        super().__init__(open_connector(path, tuple(self._sql.items())), migrations)

    def connect(self) -> None:
        super().connect()
        with suppress(StorageError):  # A file that is locked or read-only can still be read.
            self._return_to_wal()

    def commit(self, writes: Sequence[Write], /) -> Sequence[bool | None]:
        if not self._is_in_wal:
            self._return_to_wal()
        return super().commit(writes)

    def disconnect(self) -> None:
        self._is_in_wal, self._is_utf16 = False, None
        super().disconnect()

    def tables(self) -> set[str]:
        """Ours and all others in the file."""
        return {name for (name,) in self.query("tables")}

    def version(self) -> int:
        tables = self.tables()
        if "yaab_threads" not in tables:
            return 0
        return int(self.query("version")[0][0]) if "yaab_schema" in tables else 1

    def apply(self, migration: Migration) -> None:
        script = without_comments(read_source(migration.path)).removesuffix(";")
        self.connector.run(
            [
                *self.requests("use_wal"),
                *self.requests("begin_write"),
                *((statement, ()) for statement in _split(script)),
                *self.requests("mark", version=migration.number),
                *self.requests("commit"),
            ]
        )

    def has_upstream(self) -> bool:
        return bool(self.query("has_upstream"))

    def upstream_ids(self) -> list[str]:
        rows = self.query("upstream_ids") if self.has_upstream() else []
        return sorted(thread_id for (thread_id,) in rows)

    def read_upstream(self, thread_id: str, last: int) -> Segment | None:
        rows = self.query("read_upstream", thread_id=thread_id, last=last)
        return ([rows[0][1]], rows[0][0], 0, 0) if rows else None

    def _return_to_wal(self) -> None:
        """A copy that was made by VACUUM INTO, or from a dump, has a rollback journal."""
        if self.query("journal_mode") != [("wal",)]:
            self.query("use_wal")
        self._is_in_wal = True

    def _has_keyring(self) -> bool:
        return bool(self.query("has_cells", family=KEYRING))

    def _renew(self, leases: Sequence[Lease]) -> list[bool]:
        requests = []
        for thread_id, owner, lease_ms in leases:
            requests += self.requests("renew", thread_id=thread_id, owner=owner, lease_ms=lease_ms)
        return [bool(changed) for (changed,) in self.change(requests)]

    def _threads(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        name = "threads" if status is None else "threads_by_status"
        if self._is_utf16 is None:
            self._is_utf16 = self.query("encoding") != [("UTF-8",)]
        name = "threads_in_utf16" if self._is_utf16 else name
        return self.query(name, status=status, after=after, limit=limit)

    def _trim(self, thread_id: str, number: int, checksum: bytes, base: bytes) -> bool:
        values = {"thread_id": thread_id, "number": number, "checksum": checksum, "base": base}
        return bool(self.change(self.requests("trim", **values))[0][0])

    def _delete(self, thread_id: str, head: bytes) -> bool:
        signed_head = int.from_bytes(head, signed=True)
        requests = self.requests("delete", thread_id=thread_id, head=signed_head, labels=None)
        if self.has_upstream():
            requests += self.requests("delete_upstream", thread_id=thread_id)
        return bool(self.change(requests)[0][0])

    def requests(self, name: str, /, **values: Any) -> list[Request]:
        """A section of statements.sql, or for "feature.name" one of that feature's file."""
        parameters = tuple(values.items())
        return [(statement, parameters) for statement in _section(len(self.migrations), name)]

    def query(self, name: str, /, **values: Any) -> list[Any]:
        return self.connector.run(self.requests(name, **values))

    def change(self, requests: list[Request]) -> list[Any]:
        """Runs them in one transaction, and returns the rows of all."""
        begin = [(self._sql["begin_write"], ()), (self._sql["check_schema"], ())]
        return self.connector.run([*begin, *requests, (self._sql["commit"], ())])


@cache
def _statements(latest: int, feature: str = "") -> dict[str, str]:
    statements = dict(_statements(latest)) if feature else {"latest": str(latest)}
    for name, sql in named_sql(f"{_FOLDER}/{feature or 'statements'}.sql").items():
        statements[name] = sql.format_map(statements)
    return statements


@cache
def _section(latest: int, name: str) -> list[str]:
    feature, _, section = name.rpartition(".")
    return _split(_statements(latest, feature)[section])


def _split(script: str) -> list[str]:
    return [statement.strip() for statement in script.split(";\n")]
