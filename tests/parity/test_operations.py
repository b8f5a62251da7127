"""Progress frames, SHARE and WITHIN, and the operations that a replay puts off."""

import tracemalloc
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.effort import examples
from tests.parity.operations import CLOSE, OPEN, SNAPSHOT, candidate
from tests.parity.outcomes import ENGINES, chain, each_engine, load, outcome
from tests.values.exact import exact, nested
from tests.values.samples import Message, samples
from yaab._layout import DROP, SET, SHARE, SPLICE, WITHIN
from yaab._reference.codec import copy_raw, pack, to_raw
from yaab._reference.frame import Kind, name_of, seal
from yaab._reference.operations import apply_in_order
from yaab.exceptions import CorruptCheckpointError, SerializationError


@each_engine
@pytest.mark.parametrize(
    ("source", "keys", "shared"),
    [
        (["state"], None, {"a": [1], "b": 2}),
        (["state"], ["b", "a"], {"b": 2, "a": [1]}),
        (["state"], [], {}),
        (["frontier", 0, "arg"], None, {"c": [3]}),
        (["tasks", "0", "graph", "state"], None, {"b": 2}),
        (["tasks", "0", "graph", "frontier", 0, "arg"], ["d"], {"d": 4}),
    ],
)
def test_a_share_copies_a_map_into_a_task(module, source, keys, shared):
    parent = [SHARE, "0", ["state"], ["b"]]
    send = [WITHIN, "tasks", "0", "graph", [[SET, "frontier", [{"arg": {"d": 4}}]]]]
    frames = chain(SNAPSHOT, (Kind.PROGRESS, OPEN, parent, send, [SHARE, "0/1", source, keys]))
    assert exact(load(module, frames)["tasks"]["0/1"]) == exact({"graph": {"state": shared}})


@each_engine
@pytest.mark.parametrize(
    "change",
    [
        [SPLICE, "state", "a", 0, 1, []],
        [WITHIN, "state", [[DROP, "a"]]],
        [WITHIN, [[SET, "state", "a", 0, 5]]],
    ],
)
def test_a_share_holds_the_state_as_it_was_then(module, change):
    frames = chain(SNAPSHOT, (Kind.PROGRESS, OPEN, [SHARE, "0", ["state"], None], change))
    assert load(module, frames)["tasks"]["0"]["graph"]["state"] == SNAPSHOT["state"]


@each_engine
def test_progress_keeps_the_notes_is_not_visited_and_costs_a_quarter(module):
    frames = chain(SNAPSHOT, (Kind.NOTE, {"n": 1}), (Kind.PROGRESS, [SET, "retries", "a", 1]))
    steps = []
    head, step, _, raw, notes, cost, _ = module.replay("t", frames, lambda n, _: steps.append(n))
    assert (head, step, steps) == (name_of(frames[2]), 2, [0])
    assert (raw["retries"], notes) == ({"a": 1}, [{"n": 1}])
    assert cost == module.replay("t", frames[:2])[5] + (len(frames[2]) + 64) // 4


@each_engine
def test_the_subgraphs_of_supersteps_that_are_over_are_never_built(module):
    def peak(share):
        turn = [(Kind.PROGRESS, OPEN, share, [SET, "retries", "a", 1]), (Kind.DELTA, CLOSE)]
        frames = chain(SNAPSHOT | {"state": {"chat": [{"n": n} for n in range(2000)]}}, *turn * 5)
        first = module.replay("t", frames[:1])
        tracemalloc.start()
        try:
            assert module.replay("t", frames[1:], lambda *_: None, first)[3]["retries"] == {"a": 1}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Going on from `first` takes one copy of the state. A share would take another.
    assert peak([SHARE, "0", ["state"], None]) < 1.2 * peak([SHARE, "0", ["state"], []])


@examples(150)
@given(st.integers(0, 2**32))
def test_putting_off_gives_what_applying_in_order_gives(seed):
    random = Random(seed)
    raw, records, visited = copy_raw(SNAPSHOT), [], [exact(SNAPSHOT)]
    for _ in range(8):
        kind, operations = random.choice([Kind.PROGRESS, Kind.PROGRESS, Kind.DELTA]), []
        for operation in [candidate(random) for _ in range(8)]:
            if outcome(apply_in_order, raw, [copy_raw(operation)])[0] == "returned":
                operations.append(operation)
        records.append((kind, *operations))
        visited += [exact(raw)] * (kind is Kind.DELTA)
    frames, cut = chain(SNAPSHOT, *records), random.randint(1, 8)
    for engine in ENGINES:
        seen = []
        engine.replay("t", frames, lambda _, raw, seen=seen: seen.append(exact(raw)))
        assert seen == visited
        assert exact(load(engine, frames)) == exact(raw)
        later = engine.replay("t", frames[cut:], None, engine.replay("t", frames[:cut]))
        assert exact(later[3]) == exact(raw)


@examples(200)
@given(st.integers(0, 2**32))
def test_operations_that_may_not_fit_are_treated_alike(seed):
    random = Random(seed)
    operations = [OPEN, *(candidate(random) for _ in range(3)), random.choice([OPEN, CLOSE])]
    frames = chain(SNAPSHOT, (Kind.PROGRESS, *operations[: random.randint(2, 5)]))
    native, reference = (outcome(load, engine, frames) for engine in ENGINES)
    assert native == reference
    assert native[0] in ("returned", CorruptCheckpointError)


@each_engine
def test_a_full_frame_ends_what_was_put_off(module):
    frames = chain(SNAPSHOT, (Kind.PROGRESS, OPEN, [SET, "tasks", "0", "once", {}]))
    frames.append(seal(Kind.FULL, name_of(frames[-1]), [2, 0, "t", {"tasks": {"0": {}}}]))
    assert load(module, frames) == {"tasks": {"0": {}}}


@each_engine
def test_an_operation_packs_any_value_that_can_be_saved(module):
    for value in samples().values():
        edits = [[SET, "a", value], [SPLICE, "b", 0, 1, [value]]]
        assert module.pack_operation([WITHIN, 0, edits]) == pack(to_raw([WITHIN, 0, edits]))
        assert pack(module.to_raw(value)) == pack(to_raw(value))


@each_engine
@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda value: [SET, "new", value], 499),
        (lambda value: [SET, "state", "a", 0, value], 497),
        (lambda value: [SPLICE, "state", "a", 0, 0, [value]], 497),
        (lambda value: [WITHIN, [[SET, "new", value]]], 499),
        (lambda value: [WITHIN, "state", [[SPLICE, "a", 0, 0, [value]]]], 497),
    ],
)
def test_an_operation_packs_just_as_deep_as_loads(module, make, most):
    frames = chain(SNAPSHOT)
    tracker = module.Tracker("t", name_of(frames[0]))
    frames.append(tracker.amend(Kind.DELTA, 1, [module.pack_operation(make(nested(most)))]))
    assert load(module, frames) != SNAPSHOT
    with pytest.raises(SerializationError, match="more than 500 deep"):
        module.pack_operation(make(nested(most + 1)))
    with pytest.raises(CorruptCheckpointError, match="more than 500 deep"):
        load(module, chain(SNAPSHOT, (Kind.DELTA, make(nested(most + 1)))))


@pytest.mark.parametrize(
    ("operation", "error"),
    [
        ([SET, "a", {"b": [Message(title=1j)]}], SerializationError),
        ([WITHIN, [[SET, "a", [1j]]]], SerializationError),
        *(
            (operation, ValueError)
            for operation in [
                None,
                [],
                (DROP, "a"),
                [5, "a", 1],
                [SET, "a"],
                [WITHIN, "a"],
                [WITHIN, [[WITHIN, []]]],
            ]
        ),
    ],
)
def test_what_cannot_be_packed_is_refused_alike(operation, error):
    native, reference = (outcome(engine.pack_operation, operation) for engine in ENGINES)
    assert native == reference
    assert native[0] is error


@each_engine
def test_a_raw_value_counts_the_containers_around_it(module):
    value = {"a": [1]}
    assert module.to_raw(value, 498)["a"] is not value["a"]
    with pytest.raises(SerializationError, match="more than 500 deep"):
        module.to_raw(value, 499)
