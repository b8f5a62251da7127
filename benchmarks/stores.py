"""The places where checkpoints go, and how to get an empty one."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
    """Yield a server's address, or a directory for SQLite files.

    Each contender gets its own server, so none pays for another's vacuum or snapshot.
    """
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


def stored_bytes(store: StoreKind, address: str) -> int:
    """The size of a SQLite file without its log, or of Postgres's tables with their indexes."""
    if store is StoreKind.SQLITE:
        return os.path.getsize(address)
    query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_statio_user_tables"
    psql = servers.postgres_program().with_name("psql")
    return int(subprocess.check_output([str(psql), "-XAtc", query, address]).strip() or 0)


def count_connections(store: StoreKind, address: str) -> int:
    """Those that are open now, as Linux lists them. Nobody else uses the file or the server."""
    if store is StoreKind.SQLITE:
        log = os.path.realpath(f"{address}-wal")  # Each connection opens it for itself.
        return sum(os.path.realpath(link) == log for link in Path("/proc/self/fd").iterdir())
    port, established = f":{urlsplit(address).port:04X}", "01"
    sockets = map(str.split, Path("/proc/self/net/tcp").read_text().splitlines())
    return sum(peer.endswith(port) and state == established for _, _, peer, state, *_ in sockets)
