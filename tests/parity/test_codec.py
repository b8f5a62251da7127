from hypothesis import given
from hypothesis import strategies as st

from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, load, outcome
from tests.parity.strategies import Text, texts, values, values_or_not
from tests.values.exact import exact
from tests.values.samples import Role


@examples(400)
@given(values)
def test_any_value_gives_the_same_frame_and_comes_back_from_it(value):
    native, reference = (engine.encode_checkpoint(value) for engine in ENGINES)
    assert native == reference
    for engine in ENGINES:
        assert exact(engine.decode_checkpoint(native)) == exact(value)
        assert exact(engine.copy_value(value)) == exact(value)


@examples(200)
@given(values_or_not)
def test_a_first_frame_is_what_a_new_tracker_records(value):
    tracker = ENGINES[0].Tracker("t")
    tracker.snapshot = value
    expected = outcome(tracker.record, 7, 9)
    assert [outcome(engine.first_frame, "t", 7, 9, value) for engine in ENGINES] == [expected] * 2


@examples(200)
@given(values, st.booleans())
def test_a_base_holds_the_raw_value_that_it_was_given(value, is_ordered):
    raw = ENGINES[0].replay("t", [ENGINES[0].first_frame("t", 7, 9, value)])[3]
    native, reference = (each.base_frame("t", 7, 9, raw, 2**64 - 1, is_ordered) for each in ENGINES)
    assert native == reference
    assert [exact(load(engine, [native])) for engine in ENGINES] == [exact(value)] * 2


@examples(200)
@given(values_or_not)
def test_a_value_that_cannot_be_saved_gives_the_same_error(value):
    for function in ("encode_checkpoint", "copy_value"):
        native, reference = (outcome(getattr(engine, function), value) for engine in ENGINES)
        assert native == reference


@examples(100)
@given(st.dictionaries(texts.map(Text) | st.sampled_from([1, None, *Role]), texts.map(Text)))
def test_keys_of_a_subclass_of_str_are_stored_as_their_text(value):
    plain = {str(key) if type(key) is Text else key: str(text) for key, text in value.items()}
    for engine in ENGINES:
        assert engine.encode_checkpoint(value) == engine.encode_checkpoint(plain)
