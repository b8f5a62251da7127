"""Opens the store that the user named. Only the target of a copy is ever created."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from .._core import extension
from .._storage.backends.redis.saver import RedisSaver
from .._storage.durable import DurableSaver
from .._storage.opening import open_saver, sqlite_path
from ..exceptions import InvalidArgumentError
from .probing import PostgresProbe, SqliteProbe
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

    def __init__(self, arguments: Namespace, *, is_target: bool = False) -> None:
        self._url: str = arguments.target if is_target else arguments.store
        path, scheme = sqlite_path(self._url), self._url.lower()
        if path == ":memory:" or (path is None and scheme.startswith("memory")):
            raise InvalidArgumentError("a store in memory cannot be reached from another process")
        is_postgres = scheme.startswith("postgres")
        self.kind = "SQLite" if path is not None else "Postgres" if is_postgres else "Redis"
        self._options = _options_for(self.kind, arguments, "to-" if is_target else "")
        self._probe: SqliteProbe | PostgresProbe | None = None
        if path is not None:
            self._probe = _probe_file(path, is_target, self._options["timeout"])
        elif is_postgres and not is_target and extension("_native_postgres") is not None:
            table = self._options.get("table", "yaab_checkpoints")
            self._probe = PostgresProbe(self._url, table, self._options["timeout"])
            if not (self._probe.has_ours or self._probe.has_upstreams):
                raise CommandError(
                    f"this database has no yaab store named {table!r}; check the URL and --table"
                )

    def open(self) -> DurableSaver:
        """This adds our tables to a database that has only upstream's."""
        return cast(DurableSaver, open_saver(self._url, **self._options))

    def open_as_it_is(self) -> DurableSaver:
        probe = self._probe
        return self.open() if probe is None or probe.has_ours else probe.upstream_reader()

    def upstream_ids(self, saver: DurableSaver, may_scan: bool) -> list[str]:
        """In order. Redis has no index of them."""
        if isinstance(saver, RedisSaver):
            return saver.upstream_ids() if may_scan else []
        probe = self._probe
        return sorted(probe.upstream_ids()) if probe and probe.has_upstreams else []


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


def _probe_file(path: str, may_create: bool, timeout: float) -> SqliteProbe | None:
    # It may be a mistyped URL.
    name = without_logins(repr(path))
    file = Path(os.path.realpath(os.path.expanduser(path)))
    if may_create and not file.exists():
        if not file.parent.is_dir():
            raise CommandError(f"there is no folder for {name}")
        return None
    if not file.is_file():
        raise CommandError(f"{name} is not a file" if file.exists() else f"no such file: {name}")
    probe = SqliteProbe(file, name, timeout)
    if not (probe.has_ours or probe.has_upstreams) and (probe.tables or not may_create):
        raise CommandError(f"{name} is not a yaab store; it was left as it is")
    return probe
