"""Python code that runs in the middle of a native walk, and changes what is being walked."""

import gc
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from random import Random
from threading import Event, Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.edits import REDUCERS, Editor, containers
from tests.parity.effort import EFFORT, examples
from tests.parity.outcomes import load, start
from tests.values.exact import exact
from tests.values.samples import Message
from yaab import _native
from yaab._layout import SET, WITHIN, Kind
from yaab.exceptions import YaabError
from yaab.graph import register_type

# What the next hooks to be called will do, last first.
pending = []


def spring(result=None):
    if pending:
        pending.pop()()
    return result


class Trap:
    def __repr__(self):
        return "Trap()"


register_type(Trap, encode=lambda trap: spring(0), decode=lambda _: spring(Trap()))


@register_type
@dataclass(frozen=True)
class Key:
    number: int

    def __hash__(self):
        return spring(0)

    def __eq__(self, other):
        return spring(type(other) is Key and other.number == self.number)

    def __del__(self):
        spring()


class Litter:
    """Garbage that only the collector can free."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        spring()
        if pending:
            Litter()


@contextmanager
def armed(actions):
    thresholds = gc.get_threshold()
    pending[:] = actions
    Litter()
    gc.set_threshold(1, 1000, 1000)
    try:
        with suppress(YaabError, RuntimeError):
            yield
    finally:
        pending.clear()
        gc.set_threshold(*thresholds)


def sabotage(random, tracker, targets):
    """One act, decided now so that it allocates little when its time comes."""
    target = random.choice(targets)

    def reenter(call):
        with suppress(YaabError, RuntimeError):
            call()

    def rotate():
        if type(target) is dict:
            for key in list(target)[:3]:
                target[key] = target.pop(key, None)

    def grow():
        if type(target) is list:
            target.extend(range(50))
        elif type(target) is dict:
            target.update(dict.fromkeys(range(50)))

    return random.choice(
        [
            *[lambda: None] * 6,
            *[getattr(target, "clear", int), rotate, grow] * 2,
            lambda: setattr(tracker, "snapshot", {"state": {}}),
            lambda: reenter(tracker.changed),
            lambda: reenter(tracker.saved),
            lambda: reenter(tracker.raw),
            lambda: reenter(lambda: tracker.fold({}, [{"k0": 1}])),
            lambda: gc.collect(0),
        ]
    )


def lay_traps(random, state):
    for target in list(containers(state)):
        if type(target) is list and random.random() < 0.5:
            target.insert(random.randrange(len(target) + 1), Trap())
        elif type(target) is dict and random.random() < 0.5:
            target[random.choice(["a", "trap"])] = random.choice([Trap(), {Key(1): [], Key(2): []}])


@examples(150)
@given(st.integers(0, 2**32))
def test_changes_during_a_walk_leave_the_thread_loadable(seed):
    editor = Editor(seed)
    random = editor.random
    tracker, frames = start(_native, editor.state())
    for step in range(1, 8):
        editor.change(tracker.state)
        lay_traps(random, tracker.state)
        updates = [{"log": [Trap()], "k0": editor.value()}]
        targets = [*containers(tracker.snapshot), *containers(updates[0]["k0"]), updates[0]]
        for call in (
            tracker.changed,
            tracker.saved,
            lambda tracker=tracker: _native.decode_checkpoint(
                _native.encode_checkpoint(tracker.state)
            ),
            lambda tracker=tracker: _native.copy_value(tracker.state),
            lambda updates=updates: tracker.fold(REDUCERS, updates),
            lambda step=step: frames.append(tracker.record(step)),
        ):
            with armed([sabotage(random, tracker, targets) for _ in range(random.randrange(12))]):
                call()
        tracker.snapshot.setdefault("state", {})
        if type(tracker.snapshot["state"]) is not dict:
            tracker.snapshot["state"] = {}
        frames.append(tracker.record(step))
        assert exact(load(_native, frames)) == exact(tracker.snapshot)


@examples(100)
@given(st.integers(0, 2**32))
def test_changes_during_a_walk_leave_a_subgraphs_operations_loadable(seed):
    editor = Editor(seed)
    random = editor.random
    child, _ = start(_native, editor.state())
    root = _native.Tracker("t")
    frames = [root.whole(0, {"child": child.raw()})]
    for step in range(1, 6):
        child.snapshot.setdefault("state", {})
        editor.change(child.state)
        lay_traps(random, child.state)
        packed = []
        with armed([sabotage(random, child, [*containers(child.snapshot)]) for _ in range(6)]):
            packed.append(child.changes("child"))
        if not packed:
            child.record(step)
            packed.append(_native.pack_operation([SET, "child", child.snapshot]))
        frames.append(root.amend(Kind.PROGRESS, step, packed))
        assert exact(_native.replay("t", frames)[3]["child"]) == exact(child.raw())


@pytest.mark.parametrize("emptied", range(3))
def test_an_operation_that_is_emptied_while_it_is_packed_comes_out_whole(emptied):
    def make():
        return [WITHIN, [[SET, "a", Trap()], [SET, "b", [1]]]]

    operation, expected = make(), _native.pack_operation(make())
    pending[:] = [[operation, operation[1], operation[1][0]][emptied].clear]
    assert _native.pack_operation(operation) == expected
    assert not pending


def test_a_key_that_moves_during_the_walk_is_stored_once():
    tracker, frames = start(_native, {"inner": {"first": 1, "trap": 0}, "padding": "x" * 1000})
    inner = tracker.state["inner"]
    inner["trap"] = Trap()
    pending[:] = [lambda: inner.update(first=inner.pop("first"))]
    frames.append(tracker.record(1))
    tracker.state["inner"].clear()
    frames.append(tracker.record(2))
    assert load(_native, frames)["state"]["inner"] == {}


@pytest.mark.parametrize(
    "call",
    [
        lambda tracker: tracker.record(2),
        lambda tracker: tracker.changes(),
        lambda tracker: tracker.raw(),
        lambda tracker: tracker.amend(Kind.DELTA, 2, []),
        lambda tracker: tracker.whole(2, {}),
    ],
)
@pytest.mark.parametrize("walk", ["record", "changes"])
def test_a_tracker_refuses_to_be_used_from_within_its_own_walk(walk, call):
    tracker, _ = start(_native, {})
    tracker.state["trap"] = Trap()
    pending[:] = [lambda: call(tracker)]
    with pytest.raises(YaabError, match="the tracker is in use"):
        getattr(tracker, walk)(1)


def test_another_thread_may_change_the_state_while_it_is_recorded():
    state = {"log": [Trap()] * 20, "index": {n: Trap() for n in range(20)}}
    tracker, frames = start(_native, state | {"message": Message(title=Trap())})
    done = Event()

    def churn():
        random = Random(0)
        while not done.is_set():
            live, key = tracker.state, random.randrange(20)
            live["log"][key:] = [Trap()] * random.randrange(20)
            live["index"][key] = live["index"].pop(key, Trap())
            live["message"].data = [Trap(), key]

    interval = sys.getswitchinterval()
    thread = Thread(target=churn)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for step in range(300 * EFFORT):
            with suppress(YaabError):
                frames.append(tracker.record(step))
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    frames.append(tracker.record(0))
    assert exact(load(_native, frames)) == exact(tracker.snapshot)
