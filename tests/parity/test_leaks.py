"""The native engine keeps no reference and no memory, whether a call succeeds or fails."""

import gc
import sys
import tracemalloc
import weakref
from contextlib import suppress

import pytest

from tests.parity.edits import REDUCERS, Editor
from tests.parity.malformed import FIRST, delta, framed
from tests.parity.outcomes import chain, load, start
from tests.values.exact import nested
from tests.values.samples import Loose, Message, Task, samples
from yaab import _native
from yaab._layout import DROP, SET, SHARE, SPLICE, WITHIN, Kind
from yaab._values import CATALOG, Overwrite
from yaab.exceptions import YaabError

ROUNDS = 60
LEAF = "a leaf that is in most of the values here"
VALUES = [value for value in samples().values() if len(_native.encode_checkpoint(value)) < 1000]
VALUES.append({LEAF: [LEAF, (LEAF,), Task(LEAF), Message(title=LEAF), Loose(more=LEAF)]})
BODY = _native.encode_checkpoint(VALUES[-1])[18:-8]


def codec():
    _native.decode_checkpoint(_native.encode_checkpoint(VALUES))
    _native.copy_value(VALUES)
    _native.copy_value({LEAF: [LEAF, {1: LEAF}]})


def refused_values():
    for bad in (1j, nested(501), Message.model_construct()):
        for save in (_native.encode_checkpoint, _native.copy_value):
            with suppress(YaabError):
                save({LEAF: [LEAF, (Task(LEAF, {None: Message(title=bad)}),)]})


def refused_bodies():
    for end in range(0, len(BODY), 5):
        with suppress(YaabError):
            _native.decode_checkpoint(framed(BODY[:end]))
    for body in (b"\x81\x91\x90\x91\x90", b"\x92\x90\x92\xc7\x00\x22\x90"):
        with suppress(YaabError):
            _native.decode_checkpoint(framed(body))
    with suppress(YaabError):
        load(_native, [FIRST, delta([0, "a", [LEAF]], [1, "missing"])])


def digests():
    for value in (VALUES, [LEAF, "é", 2**70], [LEAF, 1j]):
        with suppress(YaabError):
            _native.digest(value)


def folds():
    for last in ({"log": Overwrite([LEAF])}, {"count": LEAF}, {"odd": LEAF}, LEAF):
        with suppress(YaabError, TypeError):
            updates = [{"log": LEAF, "window": LEAF, "count": 1}, None, last]
            _native.advance_superstep({"log": [LEAF]}, REDUCERS | {"odd": LEAF}, updates)


def tracking():
    editor = Editor(3)
    tracker, frames = start(_native, dict(enumerate(VALUES)) | editor.state())
    for step in range(4):
        tracker.state["k0"] = editor.value()
        tracker.state[len(VALUES) - 1][LEAF][3].data = [step, LEAF]
        tracker.fold(REDUCERS, [{"log": [LEAF], "window": LEAF, LEAF: LEAF}])
        tracker.changed()
        tracker.saved()
        frames += [tracker.record(step), tracker.note(step, {LEAF: LEAF})]
    tracker.state["log"] += [[LEAF], 1j]
    with suppress(YaabError):
        tracker.record(5)
    _native.Tracker("t", 0, _native.replay("t", frames, lambda step, raw: None)[3])
    store, other = _native.MemoryStore(), _native.MemoryStore()
    for frame in [*frames, frames[0]]:
        store.append(LEAF, frame, "running", 0)
    other.take(LEAF, store, 0)
    other.is_unfinished(LEAF)
    store.delete(LEAF)
    other.read(LEAF)


def subgraphs():
    root, frames = start(_native, {LEAF: [LEAF, Task(LEAF)], "text": LEAF * 5, "data": bytes(99)})
    opening = [[SET, "tasks", {LEAF: {}}], [SHARE, LEAF, ["state"], [*root.state]]]
    for step, closing in enumerate([[DROP, "tasks"], [SET, "state", LEAF, [LEAF]]]):
        child = _native.Tracker("t", 0, {"state": root.raw("state")}, 0, 3)
        frames.append(root.amend(Kind.PROGRESS, step, map(_native.pack_operation, opening)))
        for text in (LEAF * 6, "é" + LEAF * 6):
            child.state.update(text=text, data=bytes(98) + text[:1].encode())
            frames.append(root.amend(Kind.PROGRESS, step, [child.changes("tasks", LEAF, "graph")]))
        frames.append(root.record(step, None, [_native.pack_operation(closing), child.changes()]))
    load(_native, frames)
    root.whole(2, root.raw() | {"tasks": _native.to_raw([LEAF, Task(LEAF)], 1)})
    child.state[LEAF].append([LEAF, 1j])
    for refused in (
        lambda: child.changes(LEAF),
        lambda: root.raw("state", LEAF, LEAF),
        lambda: root.record(3, None, [b"", LEAF]),
        lambda: root.amend(Kind.DELTA, 3, [b"", LEAF]),
        lambda: _native.pack_operation([WITHIN, LEAF, [[SET, LEAF, [LEAF, 1j]]]]),
        lambda: _native.pack_operation([WITHIN, LEAF, [LEAF]]),
    ):
        with pytest.raises((YaabError, KeyError, TypeError, ValueError)):
            refused()


MISFITS = [
    chain(
        {"state": {"text": "abc", "deep": nested(496)}, "tasks": {"0": {}}},
        (Kind.PROGRESS, [SET, "tasks", "0", "once", [LEAF]], misfit, [SET, "tasks", "1", {}]),
    )
    for misfit in (
        [SHARE, "0", ["state"], ["text", LEAF]],
        [SHARE, "0", ["state"], ["deep"]],
        [WITHIN, "state", [[SPLICE, "text", 0, 1, LEAF], [DROP, LEAF]]],
        [LEAF],
    )
]


def refused_operations():
    for frames in MISFITS:
        with pytest.raises(YaabError):
            _native.replay("t", frames)


def measure(work):
    for _ in range(ROUNDS):
        work()
    # The interpreter's cache of attributes keeps their names alive.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    gc.collect()
    _native.encode_checkpoint(VALUES[-1])  # A class has a Shape once an instance was saved.
    shapes = CATALOG.get().shapes
    watched = [
        LEAF,
        Message,
        Task,
        shapes[Message],
        shapes[Task],
        shapes[Task].tag,
        _native.Tracker,
    ]
    return tracemalloc.get_traced_memory()[0], [sys.getrefcount(one) for one in watched]


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [
        codec,
        refused_values,
        refused_bodies,
        digests,
        folds,
        tracking,
        subgraphs,
        refused_operations,
    ],
)
def test_repeating_a_call_holds_on_to_nothing(work):
    tracemalloc.start()
    try:
        rounds = [measure(work) for _ in range(4)]
    finally:
        tracemalloc.stop()
    # A cache may grow now and then. A leak grows every time, by at least one object a round.
    sizes, references = zip(*rounds, strict=True)
    assert min(sizes[2] - sizes[1], sizes[3] - sizes[2]) < 16 * ROUNDS
    assert references[3] == references[1]


def test_a_cycle_through_a_tracker_is_collected():
    tracker, _ = start(_native, {"task": Task("a")})
    task = tracker.state["task"]
    task.data.append(tracker)
    alive = weakref.ref(task)
    del tracker, task
    gc.collect()
    assert alive() is None
