import asyncio
import random
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graphs import Logs, chain
from tests.retries.errors import error_with
from yaab.graph import RemoteRetryPolicy, RetryJitter, RetryPolicy

THROTTLED, BROKEN = error_with(status=429), error_with(status=503)


def plain(first, factor, cap, jitter=None):
    return RetryPolicy(backoff=first, backoff_multiplier=factor, max_backoff=cap, jitter=jitter)


def remote(first, factor, cap, jitter=None):
    return RemoteRetryPolicy(
        initial_retry_delay=first, backoff_factor=factor, max_retry_delay=cap, jitter=jitter
    )


both = pytest.mark.parametrize("make", [plain, remote])


@both
def test_waits_grow_to_the_cap_and_stay_there(make):
    policy = make(0.5, 3, 10)
    attempts = (1, 2, 3, 4, 5000, 10**400)
    assert [policy.delay_for(attempt) for attempt in attempts] == [0.5, 1.5, 4.5, 10, 10, 10]


def test_a_factor_below_one_shrinks_the_waits():
    assert [remote(4, 0.5, 8).delay_for(attempt) for attempt in (1, 2, 5000)] == [4, 2, 0]


@pytest.mark.parametrize("policy", [remote(0, 2, 8), plain(0, 2, None), plain(0, inf, 8)])
def test_a_first_wait_of_zero_never_grows(policy):
    assert [policy.delay_for(attempt) for attempt in (1, 2, 5000)] == [0, 0, 0]


@both
@pytest.mark.parametrize(
    ("jitter", "error", "cap", "low", "high"),
    [
        ("full", THROTTLED, 8, 0, 4),
        ("full", None, 3, 0, 3),
        ("equal", BROKEN, 8, 2, 4),
        ("equal", None, 3, 1.5, 3),
        ("full_and_equal_for_throttle", THROTTLED, 8, 2, 4),
        ("full_and_equal_for_throttle", error_with(__cause__=error_with(status=409)), 8, 2, 4),
        ("full_and_equal_for_throttle", BROKEN, 8, 0, 4),
        ("full_and_equal_for_throttle", ConnectionError(), 8, 0, 4),
        ("full_and_equal_for_throttle", None, 8, 0, 4),
        ("decorrelated", None, 8, 4, 5),
        ("decorrelated", None, 4.5, 4, 4.5),
    ],
)
def test_a_jitter_fills_its_range_and_stays_inside(make, jitter, error, cap, low, high):
    policy = make(1, 2, cap, jitter)
    delays = [policy.delay_for(3, error) for _ in range(600)]
    margin = (high - low) / 10
    assert low <= min(delays) < low + margin
    assert high - margin < max(delays) <= high


@both
@settings(deadline=None, database=None)
@given(
    first=st.floats(0, 1e308),
    factor=st.floats(1, 1e308),
    cap=st.floats(0, 1e308),
    jitter=st.sampled_from([None, *RetryJitter]),
    attempt=st.integers(1, 30) | st.integers(1, 10**400),
    error=st.sampled_from([None, THROTTLED, BROKEN]),
)
def test_no_wait_is_above_the_cap(make, first, factor, cap, jitter, attempt, error):
    assert 0 <= make(first, factor, cap, jitter).delay_for(attempt, error) <= cap


def test_the_cap_holds_for_a_subclass_with_its_own_backoff():
    class Slow(RetryPolicy):
        def backoff_for(self, attempt):
            return 100

    assert Slow(max_backoff=2).delay_for(1) == 2


@both
def test_a_jitter_that_is_set_later_by_name_applies(make):
    policy = make(4, 2, 8).model_copy(update={"jitter": "full_and_equal_for_throttle"})
    assert min(policy.delay_for(1) for _ in range(100)) < 2


def test_jitter_leaves_the_programs_random_numbers_alone():
    before = random.getstate()
    RemoteRetryPolicy().delay_for(1)
    assert random.getstate() == before


def test_a_run_waits_with_the_cap_and_the_jitter(invoke, waits):
    policy = RetryPolicy(max_attempts=9, backoff=4, max_backoff=2, jitter="equal")
    invoke(chain(a=(Logs("a", failures=8), policy)).compile())
    assert len(set(waits)) == 8
    assert all(1 <= wait <= 2 for wait in waits)


def test_sleep_waits_with_the_cap_and_the_jitter(waits):
    asyncio.run(plain(1, 2, 3, "equal").sleep(10))
    assert 1.5 <= waits[0] < 3
