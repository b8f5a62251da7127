from collections.abc import Callable
from typing import TypeAlias

from ._stores import Connector

# (CA file, CA folder, CA text, certificate file, key file, key password, ciphers, lowest version,
# whether to check the certificate, whether to check the host name)
_Text: TypeAlias = str | None
_Tls: TypeAlias = tuple[_Text, _Text, _Text, _Text, _Text, _Text, _Text, int, bool, bool]

# The requests of one `run` travel together, may run in any order or twice, and have a result each.
# A request is (how, *words), where `how` is (a script's SHA-1, its source, how many words are
# keys, flags of csrc/redis/batch.h, slot). For a plain command the first two are None. If the slot
# is None, it is that of the first key: a script's first word, or a command's second. Slot 16384
# stands for the node that the connector asks when it knows no better one.
#
# Three more are answered by the connector. "clock" gives the server's time in milliseconds since
# the epoch, and "clock_us" in microseconds. "nodes" gives, for each node that is known, one of its
# slots or None.
#
# "heard" is a `run` of its own, after a SUBSCRIBE, and neither waits nor connects. Its results are
# the connection's socket, and each message that has arrived.
def open_connector(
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
) -> Connector: ...
def bucket_number(thread_id: str, /) -> int: ...

# By bucket number, with their braces.
def bucket_tags() -> tuple[str, ...]: ...

# The owner, the step, the time of the last write and what is left of the lease, from a thread's
# field `row`. A damaged one gives zeros, so that one thread cannot hide all the others in a list.
def read_row(field: str, now_ms: int, /) -> tuple[str, int, int, int]: ...
