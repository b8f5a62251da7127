"""The operations on a SQLite store. Their SQL is in statements.sql."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ...._stores import Connector, Lease, Segment, ThreadRow
from ...migrations import Migration, migrations_in
from ..database import SqlDatabase
from ..sources import named_sql, read_source, without_comments

_FOLDER = os.path.dirname(__file__)

_Request = tuple[str, tuple[tuple[str, Any], ...]]
OpenConnector = Callable[[str, tuple[tuple[str, str], ...]], Connector]


class SqliteDatabase(SqlDatabase):
    def __init__(self, open_connector: OpenConnector, path: str) -> None:
        migrations = migrations_in(f"{_FOLDER}/migrations")
        self._sql = _statements(len(migrations))
        super().__init__(open_connector(path, tuple(self._sql.items())), migrations)

    def tables(self) -> set[str]:
        """Ours and all others in the file."""
        return {name for (name,) in self._query("tables")}

    def version(self) -> int:
        tables = self.tables()
        if "yaab_threads" not in tables:
            return 0
        return int(self._query("version")[0][0]) if "yaab_schema" in tables else 1

    def apply(self, migration: Migration) -> None:
        script = without_comments(read_source(migration.path)).removesuffix(";")
        self.connector.run(
            [
                *self._requests("use_wal"),
                *self._requests("begin_write"),
                *((statement, ()) for statement in _split(script)),
                *self._requests("mark", version=migration.number),
                *self._requests("commit"),
            ]
        )

    def has_upstream(self) -> bool:
        return bool(self._query("has_upstream"))

    def upstream_ids(self) -> list[str]:
        rows = self._query("upstream_ids") if self.has_upstream() else []
        return sorted(thread_id for (thread_id,) in rows)

    def read_upstream(self, thread_id: str, last: int) -> Segment | None:
        rows = self._query("read_upstream", thread_id=thread_id, last=last)
        return ([rows[0][1]], rows[0][0], 0, 0) if rows else None

    def _renew(self, leases: Sequence[Lease]) -> list[bool]:
        requests = []
        for thread_id, owner, lease_ms in leases:
            requests += self._requests("renew", thread_id=thread_id, owner=owner, lease_ms=lease_ms)
        return [bool(changed) for (changed,) in self._change(requests)]

    def _threads(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        name = "threads" if status is None else "threads_by_status"
        return self._query(name, status=status, after=after, limit=limit)

    def _trim(self, thread_id: str, number: int, checksum: bytes, base: bytes) -> bool:
        values = {"thread_id": thread_id, "number": number, "checksum": checksum, "base": base}
        return bool(self._change(self._requests("trim", **values))[0][0])

    def _delete(self, thread_id: str, head: bytes) -> bool:
        signed_head = int.from_bytes(head, signed=True)
        requests = self._requests("delete", thread_id=thread_id, head=signed_head)
        if self.has_upstream():
            requests += self._requests("delete_upstream", thread_id=thread_id)
        return bool(self._change(requests)[0][0])

    def _requests(self, name: str, /, **values: Any) -> list[_Request]:
        parameters = tuple(values.items())
        return [(statement, parameters) for statement in _split(self._sql[name])]

    def _query(self, name: str, /, **values: Any) -> list[Any]:
        return self.connector.run([(self._sql[name], tuple(values.items()))])

    def _change(self, requests: list[_Request]) -> list[Any]:
        """Runs them in one transaction, and returns the rows of all."""
        begin = [(self._sql["begin_write"], ()), (self._sql["check_schema"], ())]
        return self.connector.run([*begin, *requests, (self._sql["commit"], ())])


@cache
def _statements(latest: int) -> dict[str, str]:
    statements: dict[str, str] = {"latest": str(latest)}
    for name, sql in named_sql(f"{_FOLDER}/statements.sql").items():
        statements[name] = sql.format_map(statements)
    return statements


@cache
def _split(script: str) -> list[str]:
    return [statement.strip() for statement in script.split(";\n")]
