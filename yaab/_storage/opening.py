"""Picks a saver from a path or a URL."""

import os
import re
from typing import Any

from ..exceptions import InvalidArgumentError
from .backends.memory import MemorySaver
from .backends.postgres.saver import PostgresSaver
from .backends.redis.saver import RedisSaver
from .backends.sqlite.addresses import address_of, is_address
from .backends.sqlite.saver import SQLiteSaver
from .durable import check_keys
from .saver import Saver

_SCHEME = re.compile(r"memory:|[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_SERVER_ADDRESS = re.compile(
    r"(^|\s)(host|dbname|password)\s*=|:[^/]*@|^(postgres(ql)?|rediss?)(\+\w+)?:", re.IGNORECASE
)
_SHARED_OPTIONS = ("lease_seconds", "timeout", "keys")


def open_saver(url: str | os.PathLike[str], **options: Any) -> Saver:
    """Open the saver that `url` names, so that a setting can choose the store.

        with open_saver(os.environ["STORE"], lease_seconds=60) as saver:
            app = graph.compile(saver)

    `url` is a SQLite file's path, or starts with `sqlite:`, `file:`, `postgresql://`,
    `redis://`, `rediss://` or `memory:`. `options` go to the saver's class.
    """
    if sqlite_path(url) is not None:
        return SQLiteSaver(url, **options)
    scheme, _, rest = str(url).partition(":")
    # SQLAlchemy's URLs name a driver, as in postgresql+psycopg.
    match scheme := scheme.lower().partition("+")[0]:
        case "memory":
            # So that one call can open any store. In one process, nothing lapses or times out,
            # and nothing is at rest.
            check_keys(options.get("keys"))
            return MemorySaver(**{k: v for k, v in options.items() if k not in _SHARED_OPTIONS})
        case "postgresql" | "postgres":
            return PostgresSaver(f"{scheme}:{rest}", **options)
        case "redis" | "rediss" | "unix":
            return RedisSaver(str(url), **options)
    raise InvalidArgumentError(
        f"there is no saver for {scheme}:// URLs; use a file's path, sqlite:, postgresql://, "
        "redis://, rediss:// or memory:"
    )


def sqlite_path(url: str | os.PathLike[str]) -> str | None:
    """The file that `url` means, or None if it means another kind of store."""
    if not isinstance(url, str | os.PathLike):
        raise InvalidArgumentError(f"a store is a path or a URL, not {type(url).__name__}")
    if isinstance(url, str) and not is_address(url):
        if _SCHEME.match(url):
            return None
        if _SERVER_ADDRESS.search(url):
            raise InvalidArgumentError(
                "that looks like a server's address; write it as a URL, such as postgresql://host/db"
            )
    return address_of(url).path
