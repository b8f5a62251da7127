"""Each record of a thread is damaged in turn. Record n holds step n - 1."""

import pytest

from tests.graphs import Asks, chain, counter
from tests.operating.damage import replace_record
from tests.operating.threads import long_thread
from yaab._reference.frame import is_full
from yaab.exceptions import CorruptCheckpointError

STEPS = 12
HARMS = {
    "flipped": lambda frame: frame[:-9] + bytes([frame[-9] ^ 1]) + frame[-8:],
    "cut short": lambda frame: frame[:3],
    "lost": lambda frame: None,
}


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except CorruptCheckpointError:
        return "damaged"


@pytest.mark.parametrize("harm", HARMS)
def test_damage_costs_only_the_steps_up_to_the_next_full_record(place, harm):
    with place.open() as saver:
        app = long_thread(saver, STEPS)
        views, log = list(app.history("t"))[::-1], saver.storage.read_whole("t")[0]
        for step, frame in enumerate(log):
            replace_record(place, step + 1, HARMS[harm](frame))
            end = next((s for s in range(step + 1, STEPS + 1) if is_full(log[s])), STEPS + 1)
            expected = [*views[:step], *["damaged"] * (end - step), *views[end:]]
            assert [attempt(app.get_state, "t", s) for s in range(STEPS + 1)] == expected
            assert attempt(app.get_state, "t") == expected[-1]

            history = app.history("t")
            assert [attempt(next, history) for _ in expected[end - 1 :]] == expected[end - 1 :][
                ::-1
            ]
            assert attempt(saver.history, "t") == "damaged"
            replace_record(place, step + 1, frame)


def test_a_thread_whose_newest_record_is_damaged_can_be_forked_from_before_it(place):
    with place.open() as saver:
        app = long_thread(saver, STEPS)
        replace_record(place, STEPS + 1, b"damaged")
        app.fork("t", STEPS - 1, to="rescued")
        assert app.invoke(thread_id="rescued").state["n"] == STEPS


@pytest.mark.parametrize("harm", [b"damaged", None])
def test_a_step_put_again_never_loads_as_what_it_replaced(place, harm):
    with place.open() as saver:
        for mark in "old", "new":
            saver.put("t", 0, {"state": {"mark": mark}, "frontier": [], "retries": {}})
        replace_record(place, 2, harm)
        assert attempt(counter(1).compile(saver).get_state, "t", 0) == "damaged"


@pytest.mark.parametrize("harm", [b"damaged", None])
def test_a_step_whose_pause_is_damaged_does_not_load_as_if_it_had_not_paused(place, harm):
    with place.open() as saver:
        app = chain(ask=Asks("ok?")).compile(saver)
        app.invoke({}, thread_id="t")
        pause = len(saver.storage.read_whole("t")[0])
        app.invoke(thread_id="t", resume=True)
        replace_record(place, pause, harm)
        assert attempt(app.get_state, "t", 0) == "damaged"


def test_a_thread_that_lost_every_record_is_not_taken_for_unknown(place):
    with place.open() as saver:
        app = long_thread(saver, 1)
        for number in 1, 2:
            replace_record(place, number, None)
        for read in saver.history, lambda t: list(app.history(t)), lambda t: app.get_state(t, 0):
            assert attempt(read, "t") == "damaged"
