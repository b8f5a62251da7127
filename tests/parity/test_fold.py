import operator
import sys
import tracemalloc
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, load, outcome, start
from tests.values.exact import exact
from yaab import _native
from yaab._values import Overwrite


class Lying(list):
    def __iter__(self):
        return iter(["lie"])


keys = st.sampled_from(["a", "b", "c", 1])
numbers = st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | st.booleans()
storable = (
    numbers
    | st.none()
    | st.lists(st.integers(), max_size=2)
    | st.sampled_from(["", (1,), Decimal(1), {"a": 1}, {"a": 2, "b": 3}, {1}, {2, 3}])
)
values = storable | st.builds(Overwrite, storable) | st.builds(Lying, st.just([1, 2]))
reducers = st.sampled_from(
    ["last_value", "append", "append", "add", operator.add, operator.or_, max, "sum", 7]
)
states = st.dictionaries(keys, storable)
updates = st.lists(st.dictionaries(keys, values) | st.sampled_from([None, Decimal(1)]), max_size=4)


@examples(200)
@given(reducers, values, values)
def test_one_update_reduces_alike(reducer, current, update):
    native, reference = (outcome(e.reduce_channel, reducer, current, update) for e in ENGINES)
    assert native == reference


@examples(400)
@given(states, st.dictionaries(keys, reducers), updates)
def test_a_superstep_folds_alike_and_leaves_its_inputs_untouched(state, channels, writes):
    def through_tracker(engine):
        tracker, _ = start(engine, state)
        tracker.fold(channels, writes)
        return tracker.state

    before = exact([state, writes])
    outcomes = [outcome(engine.advance_superstep, state, channels, writes) for engine in ENGINES]
    outcomes += [outcome(through_tracker, engine) for engine in ENGINES]
    assert outcomes == [outcomes[0]] * 4
    assert exact([state, writes]) == before


EXTENDING = pytest.mark.parametrize("reducer", ["append", operator.add])


@EXTENDING
def test_a_state_or_a_list_that_someone_kept_is_not_folded_in_place(reducer):
    for engine in ENGINES:
        tracker, _ = start(engine, {"log": [0]})
        state = tracker.state
        tracker.fold({"log": reducer}, [{"log": [1]}])
        tracker.record(1)
        log = tracker.state["log"]
        tracker.fold({"log": reducer}, [{"log": [2]}])
        assert (state, log, tracker.state) == ({"log": [0]}, [0, 1], {"log": [0, 1, 2]})


@EXTENDING
def test_a_list_that_came_in_an_update_is_not_extended(reducer):
    for engine in ENGINES:
        first, reset = [1], [4]
        writes = [first, [2], [3], Overwrite(reset), [5], [6]]
        folded = engine.advance_superstep({}, {"log": reducer}, [{"log": w} for w in writes])
        assert (first, reset, folded) == ([1], [4], {"log": [4, 5, 6]})


def test_operator_add_still_defers_to_a_subclass_of_list():
    class Replacing(list):
        def __radd__(self, other):
            return ["replaced"]

    for engine in ENGINES:
        writes = [{"log": [1]}, {"log": [2]}, {"log": Replacing()}]
        folded = engine.advance_superstep({"log": []}, {"log": operator.add}, writes)
        assert folded == {"log": ["replaced"]}


@EXTENDING
def test_many_updates_of_a_list_make_one_copy_of_it(reducer):
    state, writes = {"log": [None] * 100_000}, [{"log": [n]} for n in range(20)]
    for engine in ENGINES:
        tracemalloc.start()
        folded = engine.advance_superstep(state, {"log": reducer}, writes)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert folded["log"][100_000:] == list(range(20))
        # A copy for each update would have two of them alive at once.
        assert peak < 1.5 * sys.getsizeof(state["log"])


@EXTENDING
def test_a_list_that_only_the_native_tracker_holds_grows_in_place(reducer):
    tracker, frames = start(_native, {"log": [0]})
    address = id(tracker.state["log"])
    tracker.fold({"log": reducer}, [{"log": [1]}, {"log": [2]}])
    assert (id(tracker.state["log"]), tracker.saved()) == (address, {"log": [0]})
    assert load(_native, [*frames, tracker.record(1)])["state"] == {"log": [0, 1, 2]}


def test_running_out_of_memory_is_not_blamed_on_the_update():
    def exhausting(current, update):
        raise MemoryError

    for engine in ENGINES:
        with pytest.raises(MemoryError):
            engine.advance_superstep({"a": 1}, {"a": exhausting}, [{"a": 2}])
