from collections.abc import Callable
from typing import TypeAlias

from ._stores import Database

# (CA file, CA folder, CA text, certificate file, key file, key password, ciphers, lowest version,
# whether to check the certificate, whether to check the host name)
_Text: TypeAlias = str | None
_Tls: TypeAlias = tuple[_Text, _Text, _Text, _Text, _Text, _Text, _Text, int, bool, bool]

def open_store(
    # (host, port), or (a Unix socket's path, 0). Any one of them leads to a whole cluster.
    seeds: tuple[tuple[bytes, int], ...],
    database: int,
    client_name: str | None,
    tls: _Tls | None,
    # Called at each connect. Returns "<user> <password>", where the user may be empty, or "".
    login: Callable[[], str],
    # (SHA-1 in hex, source), in the order of ScriptName in csrc/redis/redis.h.
    scripts: tuple[tuple[bytes, bytes], ...],
    # What our keys start with, which has no braces, and what upstream's do.
    prefix: bytes,
    upstream_prefix: bytes,
    # 0 for none.
    ttl_ms: int,
    # How long a server may stay silent before its connection is dropped.
    patience_ms: int,
    /,
) -> Database: ...
