"""The places where checkpoints go, and how to get an empty one."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import servers


class StoreKind(StrEnum):
    MEMORY = "memory"
    SQLITE = "SQLite"
    POSTGRES = "Postgres"
    REDIS = "Redis"


@contextmanager
def empty_store(store: StoreKind) -> Iterator[str]:
    """Yield a new server's address, or a directory for SQLite files."""
    match store:
        case StoreKind.MEMORY:
            yield ""
        case StoreKind.SQLITE:
            with tempfile.TemporaryDirectory(prefix="yaab-sqlite-") as directory:
                yield directory
        case StoreKind.POSTGRES:
            with servers.postgres() as postgres:
                yield postgres.dsn
        case StoreKind.REDIS:
            with servers.redis() as redis:
                yield redis.url


class EmptyStores(ExitStack):
    """Gives each contender a store of its own, so none pays for another's vacuum or snapshot.

    Postgres keeps its cluster and gets a new database, as a cluster takes seconds to make.
    """

    _postgres: str | None = None

    @contextmanager
    def open(self, store: StoreKind) -> Iterator[str]:
        if store is not StoreKind.POSTGRES:
            with empty_store(store) as address:
                yield address
            return
        self._postgres = self._postgres or self.enter_context(empty_store(store))
        # What a failure leaves is dropped here, since Ctrl-C also stops the server.
        drop = "DROP DATABASE IF EXISTS measured WITH (FORCE)"
        _psql(self._postgres, drop, "CREATE DATABASE measured")
        yield f"{self._postgres.rpartition('/')[0]}/measured"
        _psql(self._postgres, drop)


def stored_bytes(store: StoreKind, address: str) -> int:
    """The size of a SQLite file without its log, or of Postgres's tables with their indexes."""
    if store is StoreKind.SQLITE:
        return os.path.getsize(address)
    query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_statio_user_tables"
    return int(_psql(address, query) or 0)


def count_connections(store: StoreKind, address: str) -> int:
    """Those that are open now, as Linux lists them. Nobody else uses the file or the server."""
    if store is StoreKind.SQLITE:
        log = os.path.realpath(f"{address}-wal")  # Each connection opens it for itself.
        return sum(os.path.realpath(link) == log for link in Path("/proc/self/fd").iterdir())
    port, established = f":{urlsplit(address).port:04X}", "01"
    sockets = map(str.split, Path("/proc/self/net/tcp").read_text().splitlines())
    return sum(peer.endswith(port) and state == established for _, _, peer, state, *_ in sockets)


def _psql(dsn: str, *statements: str) -> str:
    psql = servers.postgres_program().with_name("psql")
    command = [str(psql), "-XAt", *(f"--command={each}" for each in statements), dsn]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
