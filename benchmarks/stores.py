"""The places where checkpoints go, and how to get an empty one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from benchmarks import servers


class Store(StrEnum):
    MEMORY = "memory"
    SQLITE = "SQLite"
    POSTGRES = "Postgres"
    REDIS = "Redis"


@contextmanager
def empty_store(store: Store) -> Iterator[str]:
    """Yield a server's address, or a directory for SQLite files.

    Each contender gets its own server, so none pays for another's vacuum or snapshot.
    """
    match store:
        case Store.MEMORY:
            yield ""
        case Store.SQLITE:
            with tempfile.TemporaryDirectory(prefix="yaab-sqlite-") as directory:
                yield directory
        case Store.POSTGRES:
            with servers.postgres() as postgres:
                yield postgres.dsn
        case Store.REDIS:
            with servers.redis() as redis:
                yield redis.url
