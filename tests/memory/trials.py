"""Calls to make while memory runs out.

A trial is a generator. It sets things up and yields the call. It is then sent the result, or FAILED
if the call raised, and checks both that and what the call left behind.
"""

from collections import deque
from datetime import date
from functools import partial
from types import SimpleNamespace

from tests.parity.outcomes import load, start
from tests.redis.frames import database_of, frames, listed, stored, write
from tests.values.exact import exact
from tests.values.samples import Box, Message, Pair, Role, Task
from yaab import _native, _native_cipher
from yaab._reference.codec import to_raw
from yaab._reference.frame import Kind, name_of, seal
from yaab._values import Overwrite

FAILED = object()
REDUCERS = {"log": "append", "count": "add", "window": lambda old, new: [*old[-1:], new]}


def value():
    return {
        "leaves": [None, 1000, 2**40, 2**63, -(2**70), 0.5, "text", "é" * 9, "\ud800", b"bytes"],
        "long": "x" * 3000 + "y" * 3000,
        "containers": [(1, [2]), {None: [3]}, {4, 5}, deque([6]), bytearray(2), date.max],
        "classes": [Task("a", [7]), Message(title=[8]), Pair(9), Role.TOOL, Box(10)],
        "wide": {f"key {n}": [n] for n in range(20)},
    }


def state():
    return value() | {f"channel {n}": n for n in range(12)} | {"log": [[0], [1]], "window": [0]}


def updates():
    return [
        {"log": [[2]], "count": 2**40, "window": 1, "new": value()["classes"]},
        None,
        {"log": "entry", "count": 0.5, "channel 3": Overwrite([3])},
    ]


def edited(state):
    state["log"].pop(0)
    state["leaves"][2:2] = ["in", ["between"]]
    state["containers"][0][1].append(3)
    state["containers"][2].add(6)
    state["classes"][0].data.append(8)
    state["classes"][1].data = {}
    state["wide"] = {key: item for key, item in state["wide"].items() if item != [3]}
    return state


def gives(call, expected):
    result = yield call
    assert result is FAILED or exact(result) == exact(expected)


def encode():
    return gives(partial(_native.encode_checkpoint, value()), _native.encode_checkpoint(value()))


def decode():
    return gives(partial(_native.decode_checkpoint, _native.encode_checkpoint(value())), value())


def encrypt_and_decrypt():
    key, key_id, nonce, chain = bytes(32), bytes(4), bytes(12), tuple(frames(3))

    def call():
        cipher = _native_cipher.Cipher(key)
        stored = tuple(cipher.encrypt_frames(key, key_id, chain, nonce * 3))
        sealed = _native_cipher.encrypt(key, nonce, chain[0], key_id)
        return [
            cipher.decrypt_frames(key, key_id, (*stored, stored[0] + b"!")),
            _native_cipher.decrypt(key, nonce, sealed, key_id),
            _native_cipher.decrypt(key, nonce, sealed, b"elsewhere"),
            cipher.clear_name(cipher.stored_name(2**40)),
        ]

    return gives(call, [[*chain, None], chain[0], None, 2**40])


def copy():
    return gives(partial(_native.copy_value, value()), value())


def copy_plain():
    return gives(partial(_native.copy_value, value()["wide"]), value()["wide"])


def refuse():
    result = yield partial(_native.encode_checkpoint, {"a": [0, (Task({None: 1j}),)]})
    assert result is FAILED


def fold():
    before = state()
    expected = _native.advance_superstep(state(), REDUCERS, updates())
    yield from gives(partial(_native.advance_superstep, before, REDUCERS, updates()), expected)
    assert exact(before) == exact(state())


def fold_tracked():
    tracker, chain = start(_native, state())
    result = yield partial(tracker.fold, REDUCERS, updates())
    assert exact(tracker.saved()) == exact(state())
    if result is not FAILED:
        expected = _native.advance_superstep(state(), REDUCERS, updates())
        assert exact(load(_native, [*chain, tracker.record(1)])["state"]) == exact(expected)


def record_first():
    tracker = _native.Tracker("t")
    tracker.snapshot = state()
    frame = yield partial(tracker.record, 0)
    assert exact(load(_native, [tracker.record(0) if frame is FAILED else frame])) == exact(state())


def write_first_frame():
    call = partial(_native.first_frame, "t", 0, 0, value())
    return gives(call, call())


def write_base_frame():
    call = partial(_native.base_frame, "t", 0, 0, to_raw(value()), 1)
    return gives(call, call())


def replay_onwards():
    tracker, chain = start(_native, state())
    earlier, expected = _native.replay("t", chain), exact(edited(tracker.state))
    result = yield partial(_native.replay, "t", [tracker.record(1)], None, earlier)
    assert result is FAILED or exact(_native.materialize(result[3])["state"]) == expected
    assert exact(_native.materialize(earlier[3])["state"]) == exact(state())


def record_changes():
    tracker, chain = start(_native, state())
    tracker.fold(REDUCERS, updates())
    expected = exact(edited(tracker.state))
    frame = yield partial(tracker.record, 1)
    chain.append(tracker.record(1) if frame is FAILED else frame)
    assert exact(load(_native, chain)["state"]) == exact(tracker.state) == expected


def note():
    tracker, chain = start(_native, {})
    frame = yield partial(tracker.note, 0, value())
    chain.append(tracker.note(0, value()) if frame is FAILED else frame)
    assert exact(_native.materialize(_native.replay("t", chain)[4])) == exact([value()])


def notice_no_change():
    tracker, _ = start(_native, state())
    tracker.state["classes"] = value()["classes"]
    return gives(tracker.changed, False)


def notice_a_change():
    tracker, _ = start(_native, state())
    tracker.state["window"].append(1)
    return gives(tracker.changed, True)


def give_saved():
    tracker, _ = start(_native, state())
    edited(tracker.state)
    return gives(tracker.saved, state())


def reclaim():
    tracker, chain = start(_native, state())
    held = edited(tracker.state)
    if (yield tracker.reclaim) is not FAILED:
        assert exact(load(_native, [*chain, tracker.record(1)])["state"]) == exact(state())
    assert exact(held) == exact(edited(state()))


def _edited_chain():
    tracker, chain = start(_native, state())
    edited(tracker.state)
    return [*chain, tracker.record(1, 0), tracker.note(1, [1000])]


def replay():
    chain = _edited_chain()
    return gives(partial(_native.replay, "t", chain, _ignore), _native.replay("t", chain))


def _ignore(step, raw):
    pass


def materialize():
    raw = _native.replay("t", _edited_chain())[3]
    return gives(partial(_native.materialize, raw), {"state": edited(state())})


def resume():
    chain = _edited_chain()
    head, _, _, raw, _, cost, _ = _native.replay("t", chain)
    tracker = yield partial(_native.Tracker, "t", head, raw, cost)
    if tracker is not FAILED:
        assert exact(load(_native, [*chain, tracker.record(2)])["state"]) == exact(edited(state()))


ENGINE = [
    *(encode, decode, copy, copy_plain, refuse, fold, fold_tracked, record_first, record_changes),
    *(note, notice_no_change, notice_a_change, give_saved, reclaim, replay, materialize, resume),
    *(write_first_frame, write_base_frame, replay_onwards),
]

# Enough frames that a list of them must grow, and a trim needs room for those that it removes.
CHAIN = frames(13)
BASE = seal(Kind.BASE, name_of(CHAIN[-2]), {})
TRIM = "t", len(CHAIN) - 1, name_of(CHAIN[-2]), BASE


def changes_all_or_nothing(call, expected, look, after):
    """Where the call failed, it can be made again."""
    before = look()
    result = yield call
    if result is FAILED:
        assert look() in (before, after)
        result = expected if look() == after else call()
    assert (result, look()) == (expected, after)


def _memory_store(count):
    store = _native.MemoryStore()
    _, statuses = store.changes()
    for frame in CHAIN[:count]:
        store.append("t", frame, "running", 0)

    def look():
        afresh, changes = store.changes()
        if afresh:
            statuses.clear()
        statuses.update(changes)
        return (store.read("t") or [None])[0], statuses.get("t")

    return store, look


def memory_append(count):
    store, look = _memory_store(count)
    call = partial(store.append, "t", CHAIN[count], "done", 0)
    return changes_all_or_nothing(call, True, look, (CHAIN[: count + 1], "done"))


def memory_read():
    store, _ = _memory_store(len(CHAIN))
    return gives(partial(store.read, "t"), store.read("t"))


def memory_trim():
    store, look = _memory_store(len(CHAIN))
    after = [BASE, CHAIN[-1]], "running"
    return changes_all_or_nothing(partial(store.trim, *TRIM), True, look, after)


def memory_delete():
    store, look = _memory_store(2)
    return changes_all_or_nothing(partial(store.delete, "t"), True, look, (None, None))


def memory_take():
    (store, look), (other, _) = _memory_store(0), _memory_store(2)
    call = partial(store.take, "t", other, 0)
    return changes_all_or_nothing(call, True, look, (CHAIN[:2], "running"))


def memory_changes():
    store = _native.MemoryStore()
    store.append("t", CHAIN[0], "done", 0)
    result = yield store.changes
    assert (store.changes() if result is FAILED else result) == (True, {"t": "done"})


MEMORY_STORE = [
    *(partial(memory_append, count) for count in (0, 1, 6)),
    *(memory_read, memory_trim, memory_delete, memory_take, memory_changes),
]


class DatabaseTrials:
    """What a call did is seen through another connection.

    Leaks are counted only for calls that go straight to C, so the trials call the connector.
    """

    def __init__(self, place, open_connector):
        self._kind, self._open_connector = place.kind, open_connector
        self._savers = [place.open(), place.open()]
        self._database, self._witness = map(database_of, self._savers)
        self._database.migrate()
        self._connector = self._database.connector

    def _holding(self, count):
        self._database.delete("t", 0)
        self._database.delete("u", 0)
        self._database.commit([write("t", CHAIN[:count])])
        return partial(stored, self._witness, "t")

    def open(self):
        connector = yield self._open_connector
        assert connector is FAILED or stored(connector, "unknown") is None

    def connect(self):
        self._connector.disconnect()
        yield partial(self._connector.read, [("unknown", None, False)])
        assert stored(self._connector, "unknown") is None

    def append(self):
        call = partial(self._connector.commit, [write("t", CHAIN[1:2])])
        return changes_all_or_nothing(call, [True], self._holding(1), CHAIN[:2])

    def commit(self):
        look = self._holding(1)
        rival = frames(1, CHAIN[0], "rival")
        batch = [
            write("t", CHAIN[1:], "paused", graph="shop"),
            write("u", CHAIN[:1]),
            write("t", rival),
        ]
        call = partial(self._connector.commit, batch)
        result = yield call
        assert look() in (CHAIN[:1], CHAIN)
        assert (call() if result is FAILED else result) == [True, True, False]
        assert (look(), listed(self._witness, "paused")) == (CHAIN, ["t"])

    def read(self):
        self._holding(len(CHAIN))
        reads = [("t", None, False), ("t", 2, False), ("unknown", None, False), ("old", 5, True)]
        result = yield partial(self._connector.read, reads)
        result = self._database.read(reads) if result is FAILED else result
        head = name_of(CHAIN[-1])
        assert [segment and segment[:3] for segment in result] == [
            *[(CHAIN, 1, head), (CHAIN[:2], 1, head)],
            *[None, ([UPSTREAM_BLOB], 3, 0)],
        ]

    def read_long(self):
        log = frames(40)
        self._database.delete("long", 0)
        self._database.commit([write("long", log)])
        result = yield partial(stored, self._connector, "long")
        assert (stored(self._database, "long") if result is FAILED else result) == log

    def finish_nonblocking(self):
        look, item = self._holding(1), write("t", CHAIN[1:2])
        self._database.try_nonblocking("commit", item)
        yield partial(self._connector.commit, [item])
        assert stored(self._database, "unknown") is None
        assert (self._database.commit([item]), look()) == ([True], CHAIN[:2])

    def list(self):
        self._holding(1)
        call, _ = self._replay(partial(self._database.threads, "done", "s", 1))
        rows = yield call
        assert len(call() if rows is FAILED else rows) == 1

    def list_first(self):
        """On a new connector, which has yet to learn a cluster's slots."""
        call, expected = self._replay(self._database.upstream_ids, 0)
        call = partial(self._open_connector().run, *call.args)
        found = yield call
        assert (call() if found is FAILED else found) == expected

    def renew(self):
        self._holding(1)
        self._database.commit([write("t", CHAIN[1:2], "running", owner="me")])
        call, expected = self._replay(partial(self._database.renew, [("t", "me", 9), ("u", "", 9)]))
        result = yield call
        assert (call() if result is FAILED else result) == expected

    def trim(self):
        self._holding(len(CHAIN))
        call, expected = self._replay(partial(self._database.trim, *TRIM))
        return changes_all_or_nothing(call, expected, self._holding(len(CHAIN)), [BASE, CHAIN[-1]])

    def delete(self):
        self._holding(2)
        # On Redis, upstream's key goes in a call of its own afterwards.
        which = 0 if self._kind == "redis" else -1
        call, expected = self._replay(partial(self._database.delete, "t", name_of(CHAIN[1])), which)
        return changes_all_or_nothing(call, expected, self._holding(2), None)

    def _replay(self, operation, which=-1):
        """One of the generic calls that `operation` makes, to be made again, and its result."""
        calls = []

        def run(*arguments):
            calls.append(
                (partial(self._connector.run, *arguments), self._connector.run(*arguments))
            )
            return calls[-1][1]

        self._database.connector = SimpleNamespace(run=run)
        operation()
        self._database.connector = self._connector
        return calls[which]


UPSTREAM_BLOB = b'YAAB\x01{"a": 1}'
