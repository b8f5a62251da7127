"""A tracker takes its snapshot back from those who hold parts of it, and leaves theirs alone."""

import gc
import weakref
from collections import deque
from random import Random

import pytest

from tests.parity.outcomes import each_engine, load, start
from tests.values.exact import exact
from tests.values.samples import Box, Loose, Message, Pair, Slotted, Task
from yaab import _native


def state():
    return {
        "log": [[0], {"a": [1]}, ([2], 3), Pair([4]), "text"],
        "chat": [Message(title=[5], data={"b": [6]}), Task("a", [7]), Loose(title=[8], more=[9])],
        "others": {"set": {1}, "deque": deque([[2]]), "bytes": bytearray(2), "keys": {None: [3]}},
        "classes": [Box([10]), Slotted([11])],
    }


def parts_of(value):
    """All that can be reached from it, and changed."""
    if isinstance(value, list | dict | set | deque | bytearray | Message | Task | Box):
        yield value
    if isinstance(value, dict):
        children = list(value.values())
    elif isinstance(value, list | tuple | deque):
        children = list(value)
    elif isinstance(value, Slotted):
        children = [value.title]
    elif isinstance(value, Message | Loose | Task | Box):
        names = "__dict__", "__pydantic_extra__", "__pydantic_fields_set__"
        children = [getattr(value, name) for name in names if hasattr(value, name)]
    else:
        children = []
    for child in children:
        yield from parts_of(child)


def spoil(part):
    if isinstance(part, list | deque | bytearray):
        part.append(99)
    elif isinstance(part, set):
        part.add("data")
    elif isinstance(part, dict):
        part["data"] = 99
    else:
        part.data = 99


@each_engine
def test_what_is_held_and_what_is_reclaimed_never_affect_each_other(module):
    for seed in range(150):
        random = Random(seed)
        tracker, chain = start(module, state())
        parts = list(parts_of(tracker.snapshot))
        held = random.sample(parts, random.randrange(4))
        list(map(spoil, random.sample(parts, random.randrange(3))))
        del parts
        before = repr(held)

        tracker.reclaim()
        assert exact(tracker.snapshot) == exact({"state": state()})
        assert repr(held) == before
        assert not {*map(id, parts_of(held))} & {*map(id, parts_of(tracker.snapshot))}
        assert not tracker.changed()

        spoil(random.choice(list(parts_of(tracker.state))))
        chain.append(tracker.record(1))
        assert exact(load(module, chain)) == exact(tracker.snapshot)


@each_engine
def test_an_object_with_a_weak_reference_counts_as_held(module):
    tracker, _ = start(module, {"task": Task("a"), "message": Message(title="b")})
    references = list(map(weakref.ref, tracker.state.values()))
    tracker.reclaim()
    assert not {id(each()) for each in references} & {*map(id, tracker.state.values())}


@each_engine
def test_there_is_nothing_to_reclaim_before_a_record(module):
    with pytest.raises(RuntimeError, match="nothing has been saved"):
        module.Tracker("t").reclaim()


def test_the_native_engine_copies_only_what_is_held():
    tracker, _ = start(_native, {"chat": [Message(title=[n]) for n in range(5)]})
    before, held = list(map(id, tracker.state["chat"])), tracker.state["chat"][3].title
    tracker.reclaim()
    assert [id(message) in before for message in tracker.state["chat"]] == [1, 1, 1, 0, 1]
    assert held == [3]
    assert gc.isenabled()
