"""Lists threads by merging the buckets' indexes.

An index is a sorted set with two entries for each thread: "*" and its status, each followed by NUL
and its id. It may name a thread that has expired, so the thread has the last word. If the server
evicts an index, each of its threads is listed again from its next write on.
"""

from contextlib import suppress
from math import sqrt

from ...._native_redis import bucket_number, read_row
from ...._stores import Connector, ThreadRow
from ....exceptions import YaabError
from .keys import Keys
from .requests import COMMAND, MAY_BE_DAMAGED, Script, how

_MAX_STRIDE = 2048
_TOLERANT = how(flags=MAY_BE_DAMAGED)


def list_threads(
    connector: Connector,
    keys: Keys,
    unlist: Script,
    status: str | None,
    after: str | None,
    limit: int,
) -> list[ThreadRow]:
    label = "*" if status is None else status
    rows: list[ThreadRow] = []
    stride, is_last = 0, False
    while len(rows) < limit and not is_last:
        # It grows, so that a long run of expired threads takes few rounds.
        stride = min(max(limit - len(rows), 2 * stride), _MAX_STRIDE)
        ids = _next_ids(connector, keys, label, after, stride)
        # An entry that is not UTF-8 would come again and again.
        if not ids or (after is not None and ids[-1] <= after):
            break
        after, is_last = ids[-1], len(ids) < stride
        if stale := _add_rows(connector, keys, status, ids, rows):
            # A user who may only read can list all the same.
            with suppress(YaabError):
                connector.run(
                    [(how(unlist, 2), *keys.of_thread(i), f"{label}\0{i}") for i in stale]
                )
    return rows[:limit]


def _next_ids(
    connector: Connector, keys: Keys, label: str, after: str | None, count: int
) -> list[str]:
    """The first `count` of all the buckets' ids, or as many as there are."""
    start, end = f"[{label}\0" if after is None else f"({label}\0{after}", f"({label}\1"
    # Each bucket is asked for a little beyond its even share, and the few that have more, again.
    share = count / len(keys.indexes)
    each = int(share + 2 * sqrt(share)) + 1
    requests = [(COMMAND, "ZRANGEBYLEX", key, start, end, "LIMIT", 0, each) for key in keys.indexes]
    entries: list[str] = []
    while requests:
        ranges = connector.run(requests, True)
        for found in ranges:
            entries += found
        entries.sort()
        del entries[count:]
        last = entries[-1] if len(entries) == count else end[1:]
        requests = [
            (COMMAND, "ZRANGEBYLEX", request[2], f"({found[-1]}", f"({last}", "LIMIT", 0, count)
            for request, found in zip(requests, ranges, strict=True)
            if len(found) == each < count and found[-1] < last
        ]
        each = count
    skipped = len(label) + 1
    return [entry[skipped:] for entry in entries]


def _add_rows(
    connector: Connector, keys: Keys, wanted: str | None, ids: list[str], rows: list[ThreadRow]
) -> list[str]:
    """Returns the ids whose threads do not bear their entries out."""
    stale = []
    for thread_id, row in zip(ids, read_rows(connector, keys, ids), strict=True):
        if row is None or wanted not in (None, row[1]):
            stale.append(thread_id)
        else:
            rows.append(row)
    return stale


def read_rows(connector: Connector, keys: Keys, ids: list[str]) -> list[ThreadRow | None]:
    stems, names = keys.stems, ("status", "row", "graph", "labels", "micros")
    requests = [(_TOLERANT, "HMGET", stems[bucket_number(i)] + i, *names) for i in ids]
    [now] = connector.run(["clock"])
    rows: list[ThreadRow | None] = []
    for thread_id, fields in zip(ids, connector.run(requests, True), strict=True):
        status, row, graph, labels, micros = fields or (None,) * len(names)
        if status is None and row is None:
            rows.append(None)
        else:
            owner, step, written, lease_left = read_row(row or "", now)
            written = written * 1000 + (int(micros) if micros and micros.isdecimal() else 0)
            rows.append((thread_id, status or "", owner, step, written, lease_left, graph, labels))
    return rows
