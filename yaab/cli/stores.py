"""Opens the store that the user named. Only `migrate` and the target of a copy create one."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from .._storage.backends.database import SqlDatabase, VersionedDatabase
from .._storage.backends.postgres import saver as postgres
from .._storage.backends.redis import saver as redis
from .._storage.backends.redis.settings import from_url
from .._storage.backends.sqlite import saver as sqlite
from .._storage.durable import DurableSaver
from .._storage.opening import open_saver, sqlite_path
from ..exceptions import InvalidArgumentError
from .keys import keys_for
from .probing import Probe, upstream_reader
from .terminal import CommandError, without_logins

_TIMEOUT = 30.0
#: By flag, the saver's option and the kind of store that has it.
_OPTIONS = {
    "table": ("table", "Postgres"),
    "prefix": ("prefix", "Redis"),
    "ttl": ("ttl_seconds", "Redis"),
}


class Place:
    """The STORE on a command line, or its TARGET, once it is known to be fit for that."""

    def __init__(
        self, arguments: Namespace, *, is_target: bool = False, may_create: bool = False
    ) -> None:
        self._url: str = arguments.target if is_target else arguments.store
        path, scheme = sqlite_path(self._url), self._url.lower()
        if path == ":memory:" or (path is None and scheme.startswith("memory")):
            raise InvalidArgumentError("a store in memory cannot be reached from another process")
        is_postgres = scheme.startswith("postgres")
        self.kind = "SQLite" if path is not None else "Postgres" if is_postgres else "Redis"
        self._options = _options_for(self.kind, arguments, "to-" if is_target else "")
        self._options["keys"] = keys_for(is_target=is_target)
        self._timeout: float = self._options["timeout"]
        #: None for Redis, which has no tables to look for.
        self._probe: Probe[SqlDatabase] | None = None
        self.has_only_upstreams = False
        if path is not None:
            self._look_at_file(path, may_create or is_target)
        elif is_postgres:
            self._look_at_tables(may_create or is_target)

    def open(self) -> DurableSaver:
        """This adds our tables to a database that has only upstream's."""
        return cast(DurableSaver, open_saver(self._url, **self._options))

    def open_as_it_is(self) -> DurableSaver:
        if self._probe is not None and self.has_only_upstreams:
            return upstream_reader(self._probe)
        return self.open()

    def probe(self) -> Probe[VersionedDatabase]:
        if self._probe is not None:
            return self._probe
        prefix = self._options.get("prefix", redis.DEFAULT_PREFIX)
        database = redis.open_database(from_url(self._url, None), prefix, 0, self._timeout)
        return Probe(database, "Redis", self._timeout)

    def upstream_ids(self, may_scan: bool) -> list[str]:
        """In order. Redis has no index of them."""
        if self.kind == "Redis" and not may_scan:
            return []
        return self.probe().ask(lambda database: database.upstream_ids())

    def _look_at_file(self, path: str, may_create: bool) -> None:
        # It may be a mistyped URL.
        name = without_logins(repr(path))
        file = Path(os.path.realpath(os.path.expanduser(path)))
        probe = self._probe = Probe(sqlite.open_database(path), name, self._timeout)
        if may_create and not file.exists():
            if not file.parent.is_dir():
                raise CommandError(f"there is no folder for {name}")
        elif not file.is_file():
            raise CommandError(
                f"{name} is not a file" if file.exists() else f"no such file: {name}"
            )
        elif not probe.ask(self._finds_store) and (
            not may_create or probe.ask(lambda database: database.tables())
        ):
            raise CommandError(f"{name} is not a yaab store; it was left as it is")

    def _look_at_tables(self, may_create: bool) -> None:
        table = self._options.get("table", postgres.DEFAULT_TABLE)
        dsn = f"postgresql:{self._url.partition(':')[2]}"
        database = postgres.open_database(dsn, table, None, self._timeout)
        self._probe = Probe(database, "Postgres", self._timeout)
        if not may_create and not self._probe.ask(self._finds_store):
            raise CommandError(
                f"this database has no yaab store named {table!r}; check the URL and --table"
            )

    def _finds_store(self, database: SqlDatabase) -> bool:
        has_ours = database.version() > 0
        self.has_only_upstreams = not has_ours and database.has_upstream()
        return has_ours or self.has_only_upstreams


def open_store(arguments: Namespace) -> DurableSaver:
    return Place(arguments).open_as_it_is()


def _options_for(kind: str, arguments: Namespace, lead: str) -> dict[str, Any]:
    options: dict[str, Any] = {"timeout": arguments.timeout or _TIMEOUT}
    for flag, (option, owner) in _OPTIONS.items():
        if (value := vars(arguments).get(f"{lead}{flag}".replace("-", "_"))) is not None:
            if owner != kind:
                raise InvalidArgumentError(f"--{lead}{flag} is for {owner}, not for {kind}")
            options[option] = value
    return options
