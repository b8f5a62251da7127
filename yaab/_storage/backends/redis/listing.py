"""Lists threads by merging the buckets' indexes.

An index is a sorted set with two entries for each thread: "*" and its status, each followed by NUL
and its id. It lacks no thread, but may name one that has expired, so the thread has the last word.
"""

from contextlib import suppress
from itertools import chain
from math import sqrt

from ...._stores import Driver, ThreadRow
from ....exceptions import YaabError
from .keys import Keys
from .requests import MAY_BE_DAMAGED, Script, how

_MAX_STRIDE = 2048
_PLAIN, _TOLERANT = how(), how(flags=MAY_BE_DAMAGED)


def list_threads(
    driver: Driver, keys: Keys, unlist: Script, status: str | None, after: str | None, limit: int
) -> list[ThreadRow]:
    lead = b"*\0" if status is None else f"{status}\0".encode()
    start = b"[" + lead if after is None else b"(" + lead + after.encode()
    rows: list[ThreadRow] = []
    stride, is_last = 0, False
    while len(rows) < limit and not is_last:
        # It grows, so that a long run of expired threads takes few rounds.
        stride = min(max(limit - len(rows), 2 * stride), _MAX_STRIDE)
        ids, is_last = _next_ids(driver, keys, lead, start, stride)
        if not ids:
            break
        start = b"(" + lead + ids[-1]
        if stale := _add_rows(driver, keys, status, ids, rows):
            # A user who may only read can list all the same.
            with suppress(YaabError):
                driver.run([(how(unlist, 2), *keys.of_thread(i), lead + i) for i in stale])
    return rows[:limit]


def _next_ids(
    driver: Driver, keys: Keys, lead: bytes, start: bytes, count: int
) -> tuple[list[bytes], bool]:
    """Up to `count` ids from `start` on, and whether they are the last."""
    # Each bucket is asked for enough beyond its even share that one round nearly always does.
    share = count / len(keys.indexes)
    each = int(share + 3.5 * sqrt(share)) + 2
    end = b"(" + lead[:-1] + b"\1"
    ranges = driver.run(
        [(_PLAIN, b"ZRANGEBYLEX", index, start, end, b"LIMIT", 0, each) for index in keys.indexes]
    )
    entries = sorted(chain.from_iterable(ranges))
    # Beyond the first of these, some bucket may have more than it sent.
    horizons = [found[-1] for found in ranges if len(found) == each]
    known = entries.index(min(horizons)) + 1 if horizons else len(entries)
    skipped = len(lead)
    ids = [entry[skipped:] for entry in entries[: min(known, count)]]
    return ids, not horizons and known <= count


def _add_rows(
    driver: Driver, keys: Keys, wanted: str | None, ids: list[bytes], rows: list[ThreadRow]
) -> list[bytes]:
    """Returns the ids whose threads do not bear their entries out."""
    stems, bucket = keys.stems, keys.bucket
    requests = [
        (_TOLERANT, b"HMGET", stems[bucket(i)] + i, b"status", b"row", b"graph") for i in ids
    ]
    [now] = driver.run(["clock"])
    stale = []
    for thread_id, fields in zip(ids, driver.run(requests, True), strict=True):
        status, row, graph = fields or (None, None, None)
        if (status is None and row is None) or (wanted is not None and status != wanted):
            stale.append(thread_id)
            continue
        name = thread_id.decode("utf-8", "replace")
        rows.append((name, status or "", *_parse_row(row or "", now), graph))
    return stale


def _parse_row(row: str, now: int) -> tuple[str, int, int, int]:
    """The owner, the step, the time and what is left of the lease. See csrc/redis/row.c."""
    try:
        step, time, lease, owner = row.split(" ", 3)
        written = int(time)
        return owner, int(step), written, int(lease) - (now - written if now > written else 0)
    except ValueError:
        # A damaged row is listed with zeros, so that one thread cannot hide all the others.
        return "", 0, 0, 0
