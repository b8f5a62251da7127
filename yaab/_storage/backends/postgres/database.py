"""The operations on a Postgres store. Their SQL is in statements.sql and in the migrations."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from ...._stores import KEYRING, Connector, Lease, Segment, ThreadRow
from ....exceptions import StorageError
from ...migrations import Migration, migrations_in
from ..database import SqlDatabase
from ..sources import named_sql, read_source, without_comments
from .names import Names, parse_table

#: The advisory lock that each migration's transaction holds.
MIGRATION_LOCK = int.from_bytes(b"yaab.ddl")

_FOLDER = os.path.dirname(__file__)
_CONCURRENTLY = " CONCURRENTLY IF NOT EXISTS "


class PostgresDatabase(SqlDatabase):
    """`open_connector` takes the statements commit_one, commit and read."""

    package = str(__package__)

    def __init__(self, open_connector: Callable[[str, str, str], Connector], table: str) -> None:
        migrations = migrations_in(f"{_FOLDER}/migrations")
        self._schema, self._table = parse_table(table)
        self._sections = named_sql(f"{_FOLDER}/statements.sql")
        self._sql = self._names(self._schema, latest=str(len(migrations)))
        self._filled: dict[str, str] = {}
        connector = open_connector(self._sql["commit_one"], self._sql["commit"], self._sql["read"])
        super().__init__(connector, migrations)

    def version(self) -> int:
        return int(self._value("version"))

    def apply(self, migration: Migration) -> None:
        # Functions name their tables in full, so that no search path changes their meaning.
        home, upstreams_home = self._homes()
        values = {
            "lock": str(MIGRATION_LOCK),
            "number": str(migration.number),
            "upstream": self._names(upstreams_home)["upstream"],
        }
        names = self._names(home, **values)
        script = without_comments(read_source(migration.path)).removesuffix(";")
        if _CONCURRENTLY in script:
            # The statement that makes an index names it without a schema.
            kind, _, rest = script.partition(_CONCURRENTLY)
            suffix, _, definition = rest.removeprefix("{").partition("}")
            names = self._names(home, index=names[suffix], **values)
            script = self._index(names, kind, names.bare(suffix) + names.fill(definition))
        else:
            script = names.fill(script)
        self._execute(names["take_turn"], script, names["mark"])

    def risks(self) -> list[str]:
        return [
            f"{name} is off, so a crash can lose or damage the newest steps; turn it on"
            for (name,) in self.rows("risks")
        ]

    def has_upstream(self) -> bool:
        return bool(self._value("has_upstream"))

    def upstream_ids(self) -> list[str]:
        rows = self.rows("upstream_ids") if self.has_upstream() else []
        return sorted(thread_id for (thread_id,) in rows)

    def read_upstream(self, thread_id: str, last: int) -> Segment | None:
        rows = self.rows("read_upstream", thread_id, last)
        return ([rows[0][1]], rows[0][0], 0, 0) if rows else None

    def rows(self, name: str, *parameters: Any, as_text: bool = False) -> list[Any]:
        """Runs a section of statements.sql, or for "feature.name" one of that feature's file."""
        if (sql := self._filled.get(name)) is None:
            file, _, section = name.rpartition(".")
            own = named_sql(f"{_FOLDER}/{file or 'statements'}.sql")
            sql = self._filled[name] = self._sql.fill(own[section])
        return self.connector.run([(sql, parameters)], as_text)

    def _has_keyring(self) -> bool:
        return bool(self.rows("has_cells", KEYRING))

    def _renew(self, leases: Sequence[Lease]) -> list[bool]:
        ids, owners, lengths = zip(*leases, strict=True)
        rows = self.rows("renew", tuple(map(str.encode, ids)), owners, lengths)
        return [bool(is_extended) for (is_extended,) in rows]

    def _threads(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        return self.rows("list", status, after, limit, as_text=True)

    def _trim(self, thread_id: str, number: int, checksum: bytes, base: bytes) -> bool | None:
        return self._verdict("trim", thread_id, number, checksum, base)

    def _delete(self, thread_id: str, head: bytes) -> bool | None:
        return self._verdict("delete", thread_id, int.from_bytes(head, signed=True))

    def _homes(self) -> tuple[str, str]:
        """The schemas of our tables and of upstream's."""
        if self._schema is not None:
            return self._schema, self._schema
        [(ours, upstreams, default)] = self.rows("homes")
        if (home := ours or default) is None:
            raise StorageError("the search_path has no schema for the tables")
        return home, upstreams or home

    def _index(self, names: Names, kind: str, definition: str) -> str:
        """Builds a large table's index beside its writers. Returns what is left to do."""
        if self._value("is_small"):
            return f"{names['drop_unfinished']};\n{kind} IF NOT EXISTS {definition}"
        self._execute(names["take_turn"], names["claim_build"])
        # Even if it has nothing to do, the statement could deadlock with the next index's build.
        if self.connector.run([(f"SELECT {names['is_index_valid']}", ())]) != [(1,)]:
            self._execute(f"{kind}{_CONCURRENTLY}{definition}")
        return names["check_build"]

    def _names(self, schema: str | None, /, **values: str) -> Names:
        return Names(schema, self._table, self._sections, values)

    def _value(self, name: str, *parameters: Any) -> Any:
        return self.rows(name, *parameters)[0][0]

    def _verdict(self, name: str, *parameters: Any) -> bool | None:
        verdict = self._value(name, *parameters)
        return None if verdict is None else bool(verdict)

    def _execute(self, *scripts: str) -> None:
        """In one transaction, which a client that stalls or dies cannot leave open.

        It is not cancelled at a timeout, or a migration that outlasts an attempt would never end.
        """
        self.connector.run([(";\n".join(scripts), None)])
