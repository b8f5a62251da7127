"""Stored bytes follow what changed."""

from collections import OrderedDict, deque
from random import Random
from uuid import UUID

import numpy
import pytest

from tests.parity.outcomes import ENGINES, load, start
from tests.values.exact import exact
from tests.values.samples import Message, Task
from yaab._reference.frame import is_full

pytestmark = pytest.mark.parametrize("module", ENGINES, ids=["native", "python"])

ITEMS = {
    "text": lambda text: text,
    "dict": lambda text: {"who": "user", "text": text},
    "model": lambda text: Message(title=text),
    "dataclass": Task,
}

EDITS = {
    "append": lambda items, new: [*items, new],
    "prepend": lambda items, new: [new, *items],
    "insert": lambda items, new: [*items[:50], new, *items[50:]],
    "replace": lambda items, new: [*items[:50], new, *items[51:]],
    "remove": lambda items, new: items[:50] + items[51:],
    "slide": lambda items, new: [*items[3:], new],
    "slide behind a first item": lambda items, new: [items[0], *items[4:], new],
}


def text(number):
    return f"{number:04}" * 125


@pytest.mark.parametrize("item", ITEMS)
@pytest.mark.parametrize("edit", EDITS)
def test_one_edit_of_a_long_list_stores_about_one_item(module, item, edit):
    tracker, frames = start(module, {"items": [ITEMS[item](text(n)) for n in range(100)]})
    for copy in (list, module.copy_value):
        items = EDITS[edit](copy(tracker.state["items"]), ITEMS[item](text(-len(frames))))
        tracker.state["items"] = items
        frames.append(tracker.record(1))
        assert len(frames[-1]) < 750
        assert load(module, frames)["state"]["items"] == items


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_one_edit_of_a_large_dict_stores_about_one_entry(module, kind):
    tracker, frames = start(module, {"files": kind((f"f{n}", text(n)) for n in range(100))})
    for edit in (
        lambda files: files.update(f50=text(-1)),
        lambda files: files.update(new=text(-2)),
        lambda files: files.pop("f0"),
        lambda files: files.update(f1=files.pop("f1")),
    ):
        edit(tracker.state["files"])
        frames.append(tracker.record(1))
        assert len(frames[-1]) < 650
    assert load(module, frames) == tracker.snapshot


def test_a_bounded_deque_stores_what_was_pushed(module):
    tracker, _ = start(module, {"recent": deque(map(text, range(50)), maxlen=50)})
    tracker.state["recent"].append(text(-1))
    assert len(tracker.record(1)) < 650


@pytest.mark.parametrize("member", [int, hex, lambda n: UUID(int=n), lambda n: (n % 7, n)])
@pytest.mark.parametrize("kind", [set, frozenset])
def test_a_set_stores_only_the_member_that_it_gains_or_loses(module, kind, member):
    random = Random(0)
    members = [member(n) for n in random.sample(range(1, 2**60), 300)]
    tracker, frames = start(module, {"seen": kind(members)})
    for toggled in (member(0), member(2**60), member(2**59), member(2**59), *members[:3]):
        tracker.state["seen"] ^= {toggled}
        frames.append(tracker.record(1))
        assert len(frames[-1]) < 100
    assert load(module, frames) == tracker.snapshot


@pytest.mark.parametrize(
    ("make", "index"),
    [
        (lambda: bytearray(range(256)) * 100, 5000),
        (lambda: bytearray(range(256)) * 100, -1),
        (lambda: numpy.arange(10_000.0), 0),
        (lambda: numpy.zeros((100, 100)), (50, 50)),
    ],
)
def test_an_array_stores_about_the_element_that_was_written(module, make, index):
    tracker, frames = start(module, {"array": make()})
    expected = make()
    tracker.state["array"][index] = expected[index] = 7
    frames.append(tracker.record(1))
    assert len(frames[-1]) < 100
    assert exact(load(module, frames)["state"]["array"]) == exact(expected)


@pytest.mark.parametrize("kind", [str, str.encode, lambda text: bytearray(text.encode())])
def test_a_text_that_grows_stores_little_more_than_its_pieces(module, kind):
    tracker, frames = start(module, {"text": kind("")})
    for step in range(150):
        tracker.state["text"] += kind(text(step))
        frames.append(tracker.record(step))
    assert sum(map(len, frames)) < 1.3 * 150 * 500
    assert load(module, frames) == tracker.snapshot


def test_a_chat_stores_little_more_than_its_messages(module):
    tracker, frames = start(module, {"chat": []})
    for step in range(150):
        tracker.fold({"chat": "append"}, [{"chat": {"text": text(step)}}])
        frames.append(tracker.record(step))
    assert sum(map(len, frames)) < 1.3 * 150 * 500


def test_a_chain_of_deltas_never_costs_much_more_than_twice_its_state(module):
    tracker, frames = start(module, {"count": 0, "text": text(0) * 4})
    chain, costs = list(frames), []
    for step in range(200):
        tracker.fold({"count": "add"}, [{"count": 1}])
        frames.append(tracker.record(step))
        chain = frames[-1:] if is_full(frames[-1]) else [*chain, frames[-1]]
        costs.append(module.replay("t", chain)[5])
    assert max(costs) < 2 * len(frames[0]) + 2500
    assert sum(map(is_full, frames)) < 10
