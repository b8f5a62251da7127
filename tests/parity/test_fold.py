import operator
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, outcome, start
from tests.values.exact import exact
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
    | st.sampled_from(["", (1,), Decimal(1)])
)
values = storable | st.builds(Overwrite, storable) | st.builds(Lying, st.just([1, 2]))
reducers = st.sampled_from(["last_value", "append", "append", "add", operator.add, max, "sum", 7])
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


def test_a_state_or_a_list_that_someone_kept_is_not_folded_in_place():
    for engine in ENGINES:
        tracker, _ = start(engine, {"log": [0]})
        state = tracker.state
        tracker.fold({"log": "append"}, [{"log": 1}])
        tracker.record(1)
        log = tracker.state["log"]
        tracker.fold({"log": "append"}, [{"log": 2}])
        assert (state, log, tracker.state) == ({"log": [0]}, [0, 1], {"log": [0, 1, 2]})
