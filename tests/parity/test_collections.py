"""Large collections and arrays, which the native engine looks at without flattening them."""

from collections import Counter, OrderedDict, defaultdict, deque
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from uuid import UUID

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.effort import examples
from tests.parity.outcomes import each_engine, load, start
from tests.values.exact import exact
from tests.values.samples import Point, Slotted, Task
from yaab import _native
from yaab._reference.codec import to_raw
from yaab.exceptions import SerializationError
from yaab.graph import SavedException, register_type


@dataclass(frozen=True)
class Key:
    number: int


class Text(str):
    __slots__ = ()


MEMBERS = [
    *(int, hex, float, Key, Point),
    *(lambda n: UUID(int=n), lambda n: (n % 7, str(n)), lambda n: frozenset({n, "a"})),
]
VALUES = [int, lambda n: [n], lambda n: {"n": n}, lambda n: (n, [n]), Task, Slotted]
MAPPINGS = [dict, Counter, OrderedDict, lambda entries: defaultdict(list, entries)]


def edit_set(random, members, new):
    match random.randrange(6):
        case 0:
            members -= {*random.sample(sorted(members, key=repr), min(len(members), 3))}
        case 1:
            return members | {new()}
        case 2:
            members.update(new() for _ in range(random.choice([3, 40])))
        case 3:  # An equal member, which may be of another type.
            members.discard(member := new())
            members.add(member)
        case _:
            members.add(new())
    return members


def edit_mapping(random, mapping, new):
    key, value = random.choice([*mapping, new()]), random.choice(VALUES)(random.randrange(3))
    match random.randrange(7):
        case 0:
            mapping.pop(key, None)
        case 1:
            mapping[key] = mapping.pop(key, value)
        case 2:
            mapping = mapping.copy()
            mapping[new()] = value
        case 3 if type(mapping.get(key)) is list:
            mapping[key].append(value)
        case 4 if type(mapping) is OrderedDict and key in mapping:
            mapping.move_to_end(key, last=random.random() < 0.5)
        case 4 if type(mapping) is defaultdict:
            mapping.default_factory = random.choice([list, int, None])
        case _:
            mapping[random.choice([key, new()])] = value
    return mapping


def edit_deque(random, queue, new):
    item = random.choice([new, lambda: [new()]])()
    match random.randrange(5):
        case 0:
            queue.rotate()
        case 1:
            queue.appendleft(item)
        case 2:
            queue[random.randrange(len(queue))] = item
        case 3:
            return deque(queue, random.choice([None, 60]))
        case _:
            queue.append(item)
    return queue


@examples(80)
@given(st.integers(0, 2**32))
def test_every_edit_of_a_large_collection_is_saved_as_flattening_would_give_it(seed):
    random = Random(seed)
    makers = random.sample(MEMBERS, random.choice([1, 1, 3]))

    def new():
        return random.choice(makers)(random.randrange(200))

    members = [new() for _ in range(60)]
    edit, value = random.choice(
        [
            (edit_set, set(members)),
            (edit_mapping, random.choice(MAPPINGS)(dict.fromkeys(members, 1))),
            (edit_deque, deque(members, random.choice([None, 60]))),
        ]
    )
    tracker, frames = start(_native, {"it": value})
    for step in range(12):
        saved = exact(tracker.state)
        for _ in range(random.randrange(3)):
            tracker.state["it"] = edit(random, tracker.state["it"], new)
        if random.random() < 0.05:
            tracker.state["it"] = deepcopy(tracker.state["it"])
        live, raw = exact(tracker.state), to_raw(tracker.snapshot)
        assert tracker.changed() == (live != saved)
        frames.append(tracker.record(step))
        assert exact(tracker.state) == live
        assert tracker.raw() == raw
        assert not tracker.changed()
    assert exact(load(_native, frames)["state"]) == live


@each_engine
def test_a_set_that_gains_hundreds_of_members_stores_only_those(module):
    tracker, frames = start(module, {"seen": {f"{n:050}" for n in range(0, 40_000, 10)}})
    tracker.state["seen"] |= {f"{n:050}" for n in range(5, 40_000, 100)}
    frames.append(tracker.record(1))
    assert len(frames[-1]) < 400 * 80
    assert load(module, frames) == tracker.snapshot


@each_engine
@pytest.mark.parametrize("kind", [set, deque, lambda members: dict.fromkeys([None, *members])])
def test_a_new_member_enters_a_collection_as_loading_would_give_it(module, kind):
    tracker, frames = start(module, {"it": kind(range(50))})
    mine = Key(1)
    for member in (Text("a"), mine):
        it = tracker.state["it"]
        (it.add if kind is set else it.append if kind is deque else it.setdefault)(member)
        frames.append(tracker.record(1))
    assert Text not in map(type, tracker.state["it"])
    assert mine in tracker.state["it"]
    assert not any(member is mine for member in tracker.state["it"])
    assert exact(load(module, frames)) == exact(tracker.snapshot)


def test_an_exception_in_a_collection_is_replaced_by_what_was_saved():
    tracker, _ = start(_native, {"errors": deque(range(50))})
    tracker.state["errors"].append(ValueError("no"))
    tracker.record(1)
    assert type(tracker.state["errors"][-1]) is SavedException


@each_engine
def test_a_member_that_cannot_be_saved_is_refused_and_the_set_is_whole(module):
    tracker, _ = start(module, {"seen": set(range(50))})
    tracker.state["seen"].add(1j)
    with pytest.raises(SerializationError, match="complex") as raised:
        tracker.record(1)
    assert raised.value.path == ["state", "seen"]
    assert tracker.state["seen"] == {*range(50), 1j}


def test_a_set_that_grows_by_one_has_few_of_its_members_looked_at():
    @dataclass(frozen=True)
    class Counted:
        number: int

        def __hash__(self):
            looks.append(self.number)
            return self.number

    looks = []
    register_type(Counted)
    tracker, _ = start(_native, {"seen": set(map(Counted, range(1000)))})
    tracker.state["seen"].add(Counted(-2))
    looks.clear()
    tracker.record(1)
    assert len(looks) < 5


@each_engine
@pytest.mark.filterwarnings("ignore:Setting the (shape|dtype) on a NumPy array")
@pytest.mark.parametrize(
    "change",
    [
        lambda array: setattr(array, "shape", (4, 25)),
        lambda array: setattr(array, "dtype", "u8"),
        lambda array: array.flat.__setitem__(-1, -1),
    ],
)
@pytest.mark.parametrize("dtype", ["i8", "f8", "M8[s]", [("a", "i8")]])
def test_any_change_of_an_array_in_place_is_saved(module, change, dtype):
    tracker, frames = start(module, {"array": numpy.zeros((10, 10), dtype)})
    assert not tracker.changed()
    change(tracker.state["array"])
    assert tracker.changed()
    frames.append(tracker.record(1))
    assert not tracker.changed()
    assert exact(load(module, frames)) == exact(tracker.snapshot)


@each_engine
def test_renaming_the_fields_of_an_array_is_saved(module):
    tracker, frames = start(module, {"array": numpy.zeros(3, [("a", "i8")])})
    tracker.state["array"].dtype.names = ("b",)
    frames.append(tracker.record(1))
    assert load(module, frames)["state"]["array"].dtype.names == ("b",)


@each_engine
def test_writes_that_lie_far_apart_in_an_array_store_only_themselves(module):
    tracker, frames = start(module, {"grid": numpy.zeros((50, 1000))})
    tracker.state["grid"][:, 7] = 1.5
    frames.append(tracker.record(1))
    assert len(frames[-1]) < 50 * 40
    assert exact(load(module, frames)) == exact(tracker.snapshot)


@each_engine
@examples(60)
@given(st.integers(0, 3000), st.lists(st.tuples(st.integers(0, 3000), st.binary(max_size=200))))
def test_bytes_that_are_overwritten_anywhere_load_as_they_were(module, size, writes):
    tracker, frames = start(module, {"data": bytearray(size)})
    data = tracker.state["data"]
    for at, piece in writes:
        data[at : at + len(piece)] = piece[: max(size - at, 0)]
    expected = bytes(data)
    frames.append(tracker.record(1))
    assert load(module, frames)["state"]["data"] == expected


@each_engine
def test_a_slot_that_is_set_or_deleted_is_noticed(module):
    tracker, frames = start(module, {"item": Slotted("a", [1])})
    tracker.state["item"].title = "b"
    frames.append(tracker.record(1))
    assert load(module, frames)["state"]["item"] == Slotted("b", [1])
    del tracker.state["item"].title
    with pytest.raises(SerializationError, match="'title' is not set"):
        tracker.record(2)
