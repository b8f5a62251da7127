from collections.abc import Callable

from ._stores import Database

def open_store(
    servers: tuple[str, ...],
    password: Callable[[], str] | None,
    connect_ms: int,
    silence_ms: int,
    setup: str,
    shortcut: str,
    commit: str,
    read: str,
    threads: str,
    trim: str,
    erase: str,
    /,
) -> Database: ...
def parse_dsn(dsn: str, /) -> dict[str, bytes] | None: ...
