from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given

from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, outcome
from tests.parity.strategies import values, values_or_not

each_engine = pytest.mark.parametrize("module", ENGINES, ids=["native", "python"])


@examples(300)
@given(values | values_or_not)
def test_any_value_gives_the_same_digest_or_the_same_error(value):
    native, reference = (outcome(engine.digest, value) for engine in ENGINES)
    assert native == reference


@each_engine
def test_the_digest_is_the_one_that_is_stored(module):
    value = {"a": [None, True, -1, 2**70, 0.5, "é", b"\0"], 2: ({1, 2}, Decimal("1.5"))}
    assert module.digest(value) == 1618051338480290107


@each_engine
def test_only_the_order_within_dicts_and_sets_does_not_count(module):
    alike = [
        ({"a": 1, "b": (2,)}, {"b": (2,), "a": 1.0}),
        ({0, 8}, {8, 0}),
        ({(1,): 1, (2,): 2}, {(2,): 2, (1,): 1}),
        (Counter("xxy"), Counter("yxx")),
    ]
    others = [
        None,
        False,
        0,
        "",
        b"",
        [],
        {},
        set(),
        (),
        [1, 2],
        [2, 1],
        [[1], 2],
        [[1, 2]],
        (1, 2),
    ]
    others += [
        {"a": 1, "b": 2},
        {"a": 2, "b": 1},
        {1: "a"},
        {"a": 1},
        "a",
        b"a",
        1,
        True,
        2**64 + 1,
    ]
    assert all(module.digest(first) == module.digest(second) for first, second in alike)
    distinct = [*others, *(first for first, _ in alike)]
    assert len(set(map(module.digest, distinct))) == len(distinct)
