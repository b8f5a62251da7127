"""The mailbox's operations on Redis. Their Lua is in scripts/mailbox, where box.lua has the layout.

A thread's inbox, keys and slot are fields of its hash. The agenda is spread over the indexes of the
buckets, so finding what is due asks each of them, in one round trip.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import sqrt
from typing import Any, Final

from ...._layout import name_of, parent_of
from ...._stores import POSTPONED
from ....exceptions import YaabError
from ...durable_mailbox import Contents, Restore, Take, lane_from, names_of, storable
from ...listing import name_for_row
from ...mailbox import (
    BUSY_MS,
    MAX_ENTRIES,
    MAX_TAKEN_BYTES,
    MESSAGE,
    Append,
    Entry,
    Mail,
    Plan,
    Post,
    Posted,
    Verdict,
    first_position,
)
from .database import RedisDatabase
from .requests import COMMAND, MAY_BE_POSTPONED, how

_VERDICTS: Final = tuple(Verdict)
_NO_RECORD: Final = ("",) * 9
#: Where the due time and the lane start in a slot.
_DUE_AT, _LANE_AT = 33, 49
#: How often `take` looks again, when rivals were first or one bucket has more than its share.
_TAKE_ROUNDS: Final = 4


def post(database: RedisDatabase, posts: list[Post]) -> list[Any]:
    script, ttl_ms = _how(database, "post"), database.ttl_ms
    now, microseconds = divmod(database.connector.run(["clock_us"])[0], 1000)
    requests = []
    for thread_id, kind, time, body, keys, graph, lane, due, is_urgent, write in posts:
        record = _NO_RECORD if write is None else _record(Append(*write), now, microseconds, ttl_ms)
        entry = ("", "") if kind is None else (_letters(kind, is_urgent), _packed(kind, time, body))
        slot = "" if due is None else _slot(*names_of(graph, lane), due)
        thread = database.keys.of_thread(thread_id)
        entry_and_slot = *entry, slot, first_position(time)
        requests.append(
            (script, *thread, *record, now, ttl_ms, MAX_ENTRIES, *entry_and_slot, *keys)
        )
    results: list[Any] = []
    for reply in database.connector.run(requests):
        if reply is None:
            results.append(POSTPONED)
        elif reply[0] != Verdict.STORED:
            results.append(Posted(_VERDICTS[reply[0]], *reply[1:]))
        else:
            results.append(Posted(Verdict.STORED, reply[1]))
            if reply[2] != 1:
                _tidy(database, reply[2])
    return results


def peek(database: RedisDatabase, peeks: list[tuple[str, int]]) -> list[Mail]:
    script = _how(database, "peek", keys=1)
    requests = [(script, database.keys.of_thread(each)[0], after) for each, after in peeks]
    return list(map(_mail, database.connector.run(requests)))


def plan(database: RedisDatabase, plans: list[Plan]) -> list[Any]:
    script, now, ttl_ms = _how(database, "plan"), _now(database), database.ttl_ms
    requests = [
        (
            *(script, *database.keys.of_thread(thread_id), now, ttl_ms),
            "" if version is None else version,
            *(_slot(*names_of(graph, lane), due or 0), int(due is not None)),
            " ".join(map(str, remove)),
        )
        for thread_id, graph, lane, due, version, remove in plans
    ]
    return [None if reply else POSTPONED for reply in database.connector.run(requests)]


def lanes(database: RedisDatabase, graphs: list[bytes]) -> list[list[tuple[str, int]]]:
    found = {graph: _lanes(database, graph) for graph in set(graphs)}
    return [list(found[graph].items()) for graph in graphs]


def take(database: RedisDatabase, takes: list[Take]) -> list[list[tuple[str, Mail]]]:
    return [_take(database, each) for each in takes]


def urgent(database: RedisDatabase, askers: list[None]) -> list[list[str]]:
    keys = database.keys
    requests = [(COMMAND, "ZRANGEBYLEX", index, "[^", "(_") for index in keys.indexes]
    ids = [entry[1:] for found in database.connector.run(requests, True) for entry in found]
    if ids:
        script = _how(database, "urgent")
        verdicts = database.connector.run([(script, *keys.of_thread(each)) for each in ids])
        ids = [each for each, verdict in zip(ids, verdicts, strict=True) if verdict != 0]
    return [list(ids) for _ in askers]


def export(database: RedisDatabase, ids: list[str]) -> list[Contents]:
    script = _how(database, "export", keys=1)
    replies = database.connector.run([(script, database.keys.of_thread(each)[0]) for each in ids])
    return [_contents(*reply) for reply in replies]


def restore(database: RedisDatabase, restores: list[Restore]) -> list[Any]:
    script, now, requests = _how(database, "restore"), _now(database), []
    for thread_id, expected, contents in restores:
        pending = "".join(
            f"{e.position}{_letters(e.kind, urgent)} " for e, urgent in contents.entries
        )
        box = contents.version, pending, "" if contents.slot is None else _slot(*contents.slot)
        fields = b"".join(len(word).to_bytes(4) + word for word in _fields(contents))
        thread = database.keys.of_thread(thread_id)
        requests.append((script, *thread, now, database.ttl_ms, expected, *box, fields))
    return [
        POSTPONED if reply is None else reply == 1 for reply in database.connector.run(requests)
    ]


def _lanes(database: RedisDatabase, graph: bytes) -> dict[str, int]:
    script, start = _how(database, "lanes", keys=1), f"@{graph.hex()}"
    replies = database.connector.run([(script, index, start) for index in database.keys.indexes])
    # Slots sort by queue and then by time, so each lane's earliest is the last to be put here.
    slots = sorted(b"".join(replies).split(), reverse=True)
    dues = {slot[_LANE_AT:]: slot[_DUE_AT:_LANE_AT] for slot in slots}
    return {lane_from(bytes.fromhex(lane.decode())): int(due) for lane, due in dues.items()}


def _take(database: RedisDatabase, take: Take) -> list[tuple[str, Mail]]:
    taken: list[tuple[str, Mail]] = []
    script, room, tried = _how(database, "take"), MAX_TAKEN_BYTES, set[str]()
    times = _now(database), _digits(take.held_until), _digits(take.now + BUSY_MS)

    def request(entry: str, most_bytes: int | str) -> tuple[Any, ...]:
        return script, *database.keys.of_thread(_id_in(entry)), entry, *times, most_bytes

    for _ in range(_TAKE_ROUNDS):
        wanted = take.most - len(taken)
        if wanted <= 0 or room <= 0:
            break
        due, is_all = _due_entries(database, take, wanted)
        entries = [entry for entry in due if _id_in(entry) not in tried][:wanted]
        tried.update(map(_id_in, entries))
        # Scripts cannot share a budget. Each gets a part, and those that need more go one by one.
        part = room // max(len(entries), 1)
        replies = database.connector.run([request(entry, part) for entry in entries])
        for entry, reply in zip(entries, replies, strict=True):
            if type(reply) is int and reply > 0 and room > 0:
                [reply] = database.connector.run([request(entry, "")])
            if type(reply) is tuple:
                taken.append((_id_in(entry), _mail(reply)))
                room -= sum(map(len, reply[2::2]))
        if not entries or (is_all and len(due) <= wanted):
            break
    return taken


def _due_entries(database: RedisDatabase, take: Take, wanted: int) -> tuple[list[str], bool]:
    """The earliest of each bucket, a little beyond its even share, and whether those are all."""
    indexes, queue = database.keys.indexes, f"@{take.queue.hex()}"
    share = wanted / len(indexes)
    each = int(share + 2 * sqrt(share)) + 2
    bounds = f"[{queue}", f"({queue}{_digits(take.now)}~", "LIMIT", 0, each
    found = database.connector.run(
        [(COMMAND, "ZRANGEBYLEX", key, *bounds) for key in indexes], True
    )
    return sorted([entry for part in found for entry in part]), max(map(len, found)) < each


def _tidy(database: RedisDatabase, entries: Sequence[bytes]) -> None:
    """As a commit does with the entries of the index that append.lua wants checked."""
    script = how(database.script("unlist"), 2)
    listed = [entry.decode(errors="replace") for entry in entries if b"\0" in entry]
    with suppress(YaabError):  # The post is stored.
        database.connector.run(
            [(script, *database.keys.of_thread(e.partition("\0")[2]), e) for e in listed]
        )


def _record(write: Append, now: int, microseconds: int, ttl_ms: int) -> tuple[str | bytes, ...]:
    """The arguments of append.lua."""
    frame, graph = write.frame, write.graph
    options = f"{'?' if write.if_lapsed else '!'}{microseconds:03}"
    return (
        *(parent_of(frame).to_bytes(8), name_of(frame).to_bytes(8), write.status),
        f"{ttl_ms} {2 * now // ttl_ms}" if ttl_ms else "",
        *(f"{write.step} {now} 0 ", frame),
        *(options if graph is None else f"{options}={name_for_row(graph)}", ""),
        write.labels or "",
    )


def _contents(
    last_position: int, pending: bytes, slot: bytes, reply: Sequence[Any], keys: Sequence[Any]
) -> Contents:
    mail, text = _mail(reply), slot.decode()
    urgent = {int(word[:-2]) for word in pending.split() if word.endswith(b"!")}
    names = bytes.fromhex(text[1:_DUE_AT]), bytes.fromhex(text[_LANE_AT:])
    return Contents(
        mail.version,
        last_position,
        (*names, int(text[_DUE_AT:_LANE_AT])) if slot else None,
        [(entry, entry.position in urgent) for entry in mail.entries],
        dict(zip(keys[::2], keys[1::2], strict=True)),
    )


def _fields(contents: Contents) -> Iterator[bytes]:
    yield from (b"position", b"%d" % contents.last_position)
    for (position, kind, time, body), _ in contents.entries:
        yield from (b"e%d" % position, _packed(kind, time, body))
    for key, position in contents.keys.items():
        yield from (b"k" + key, b"%d" % position)


def _mail(reply: Sequence[Any]) -> Mail:
    entries = []
    for at in range(1, len(reply), 2):
        time, kind, body = reply[at + 1].split(b"\0", 2)
        entries.append(Entry(reply[at], kind.decode(), int(time), body))
    return Mail(reply[0], entries)


def _packed(kind: str, time: int, body: bytes) -> bytes:
    return b"%d\0%b\0%b" % (time, kind.encode(), body)


def _letters(kind: str, is_urgent: bool) -> str:
    return ("m" if kind == MESSAGE else "o") + "!" * is_urgent


def _slot(queue: bytes, lane: bytes, due: int) -> str:
    return f"@{queue.hex()}{_digits(due)}{lane.hex()} "


def _digits(time: int) -> str:
    return f"{storable(time):016}"


def _id_in(entry: str) -> str:
    return entry.partition(" ")[2]


def _now(database: RedisDatabase) -> int:
    """By the clock that leases follow. It seldom takes a round trip."""
    now: int = database.connector.run(["clock"])[0]
    return now


def _how(database: RedisDatabase, name: str, keys: int = 2) -> tuple[Any, ...]:
    """While a migrating slot keeps a script's two keys apart, its reply is None."""
    return how(database.script(f"mailbox/{name}"), keys, MAY_BE_POSTPONED if keys == 2 else 0)
