"""The saver that keeps threads in Redis or Valkey."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from math import ceil
from typing import Any

from ...._core import extension, how_to_build
from ....exceptions import InvalidArgumentError, StorageError
from ...cache import DEFAULT_BYTES
from ...durable import DurableSaver, check_seconds
from ...passwords import Password, is_text
from ..database import VersionedDatabase
from .settings import Settings, from_client, from_url

DEFAULT_PREFIX = "yaab:checkpoint"

_LONGEST_SECONDS = 10**10


class RedisSaver(DurableSaver):
    """Works with one server or a cluster, and connects when it is first used.

    `client` is a redis-py client whose connection settings are used in place of `url`.
    `password` overrides theirs; if it is a function, it is called for each new connection.
    With `ttl_seconds`, a thread expires that long after its last write. A run's claim on its
    thread lapses `lease_seconds` after its process last showed life. During an outage, a call
    keeps trying for `timeout` seconds.
    With `registered_only`, it loads only the classes that were registered.
    With `keys`, a list of 32-byte keys with the newest first, it encrypts what it stores.
    It keeps the threads that it ran last in memory, up to `cache_bytes` as they are stored.
    """

    def __init__(
        self,
        url: str = "redis://localhost:6379/0",
        *,
        prefix: str = DEFAULT_PREFIX,
        ttl_seconds: float | timedelta | None = None,
        client: Any = None,
        password: Password = None,
        lease_seconds: float = 30.0,
        timeout: float = 30.0,
        registered_only: bool = False,
        keys: Sequence[bytes] | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        if isinstance(ttl_seconds, timedelta):
            ttl_seconds = ttl_seconds.total_seconds()
        if ttl_seconds is not None:
            check_seconds("ttl_seconds", ttl_seconds, _LONGEST_SECONDS)
            check_seconds("lease_seconds", lease_seconds)
            # Renewals keep a running thread from expiring, and their pace follows the lease.
            lease_seconds = min(lease_seconds, ttl_seconds)
        check_seconds("timeout", timeout)
        settings = from_url(url, password) if client is None else from_client(client, password)
        self.prefix = prefix
        self.ttl_seconds = ttl_seconds
        new_database = partial(open_database, settings, prefix, ttl_seconds or 0)
        database = new_database(timeout)
        super().__init__(
            database,
            settings.name_for(prefix),
            lease_seconds,
            timeout,
            new_database,
            registered_only=registered_only,
            keys=keys,
            cache_bytes=cache_bytes,
        )


def open_database(
    settings: Settings, prefix: str, ttl_seconds: float, timeout: float
) -> VersionedDatabase:
    """It does not connect yet."""
    if not is_text(prefix):
        raise InvalidArgumentError(f"a prefix is valid text without NUL, not {prefix!r:.80}")
    if extension("_native_redis") is None:
        advice = how_to_build("libhiredis-dev libssl-dev")
        raise StorageError(f"RedisSaver needs yaab's Redis extension: {advice}")
    from .database import RedisDatabase  # It imports the extension.

    # A silent server leaves time to try again, on a new connection.
    patience_ms = ceil(min(timeout, _LONGEST_SECONDS) * 1000 / 3)
    return RedisDatabase(settings, prefix, ttl_seconds, patience_ms)
