"""Random graphs end the same on both engines, sync and async, and however they are broken off."""

from collections import Counter
from contextlib import closing, suppress
from itertools import islice
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.entry_points import ENTRY_POINTS, ainvoke, astream, invoke
from tests.graphs import Boom
from tests.parity.effort import examples
from tests.parity.random_graphs import INPUTS, Stop, World, answer_to, comparable, graph_plans
from tests.savers.taps import Tap
from tests.stores import Keeper
from tests.values.exact import exact
from yaab.exceptions import InvalidUpdateError, ThreadStateError
from yaab.graph import MemorySaver, SQLiteSaver

ENGINES = ("native", "python")
#: What a random graph may end in.
FAILURES = (Boom, InvalidUpdateError, ThreadStateError)

engines = st.sampled_from(ENGINES)
concurrencies = st.sampled_from([None, None, 1, 3])
savers = st.sampled_from([MemorySaver, MemorySaver, Keeper])
durabilities = st.sampled_from(["sync", "sync", "async", "exit"])
points = st.integers(0, 1000)


calls = st.sampled_from(ENTRY_POINTS)


def finish(world, call=invoke, inputs=None, thread_id="t", at_once=1, **options):
    """Take the thread to its end, answering `at_once` questions per call."""
    options["thread_id"] = thread_id
    answered = set()
    try:
        result = call(world.app, inputs, **options)
        while result.interrupted:
            assert answered.isdisjoint(question.id for question in result.interrupts)
            answers = {q.id: answer_to(q.value) for q in result.interrupts[-at_once:]}
            answered |= answers.keys()
            result = call(world.app, answers=answers, **options)
    except FAILURES as error:
        world.had_failure = True
        return error
    assert exact(result.state) == exact(world.app.get_state(thread_id).state)
    return result


def ending(world, outcome, thread_id="t"):
    """Of several siblings' failures, it depends on timing which one is raised."""
    if isinstance(outcome, Exception):
        return "failed", comparable(world.app.checkpointer.get(thread_id)[1]["state"])
    return outcome.steps, comparable(outcome.state)


def unbroken(plan):
    world = World(plan, MemorySaver(), "python")
    return world, ending(world, finish(world, inputs=INPUTS))


def assert_no_repeats(expected, world, done_before=()):
    """Work that is left out shows in the end state, so this only looks for repeats."""
    if not expected.had_failure and not world.had_failure:
        assert world.work_done() + Counter(done_before) <= expected.work_done()


@examples(35)
@given(graph_plans(), st.booleans())
def test_engines_and_entry_points_agree(plan, pauses):
    def observe(engine, call):
        world = World(plan, MemorySaver(), engine, pauses=pauses)
        outcome = finish(world, call, INPUTS)
        if world.had_failure and world.has_awaited:
            return ending(world, outcome)
        history = [
            (past.step, past.status, past.next, past.error, comparable(past.state))
            for past in world.app.history("t")
        ]
        if isinstance(outcome, Exception):
            return type(outcome), str(outcome), history
        return outcome.steps, outcome.retries, history

    expected = observe("python", invoke)
    for engine, call in [("native", invoke), ("native", ainvoke), ("python", ainvoke)]:
        assert observe(engine, call) == expected


@pytest.mark.slow
@examples(60)
@given(graph_plans(), savers, engines, calls, concurrencies, st.integers(1, 3))
def test_pauses_change_nothing(plan, new_saver, engine, call, max_concurrency, at_once):
    expected, end = unbroken(plan)
    world = World(plan, new_saver(), engine, pauses=True)
    outcome = finish(world, call, INPUTS, at_once=at_once, max_concurrency=max_concurrency)
    assert ending(world, outcome) == end
    assert_no_repeats(expected, world)


@pytest.mark.slow
@examples(60)
@given(graph_plans(), engines, calls, concurrencies, st.booleans(), points)
def test_a_stop_in_any_node_or_router_changes_nothing(
    plan, engine, call, max_concurrency, pauses, point
):
    expected, end = unbroken(plan)
    world = World(plan, MemorySaver(), engine, pauses=pauses, stop_at=point % next(expected.calls))
    try:
        outcome = finish(world, call, INPUTS, max_concurrency=max_concurrency)
    except Stop:
        outcome = finish(world, call, max_concurrency=max_concurrency)
    assert ending(world, outcome) == end
    # There a sync sibling may be in flight, on an OS thread of its own, and so runs again.
    if call is not astream:
        assert_no_repeats(expected, world)


@pytest.mark.slow
@examples(35)
@given(graph_plans(), engines, concurrencies, st.integers(1, 12))
def test_closing_a_stream_at_any_event_changes_nothing(plan, engine, max_concurrency, taken):
    expected, end = unbroken(plan)
    world = World(plan, MemorySaver(), engine)
    events = world.app.stream(INPUTS, thread_id="t", max_concurrency=max_concurrency)
    with suppress(*FAILURES), closing(events):
        list(islice(events, taken))
    assert ending(world, finish(world)) == end
    assert_no_repeats(expected, world)


class Recording(Tap):
    """Keeps each frame that a saver commits. Any prefix of them is what a crash may leave."""

    def __init__(self, saver):
        super().__init__(saver)
        self.frames = []

    def commit(self, writes):
        self.frames += [frame for write in writes for frame in write[1]]
        return super().commit(writes)


@pytest.mark.slow
@examples(25)
@given(graph_plans(), durabilities, engines, engines, calls, concurrencies, st.booleans(), points)
def test_a_crash_after_any_write_changes_nothing_and_repeats_nothing_recorded(
    plan, durability, engine, next_engine, call, max_concurrency, pauses, point
):
    expected, end = unbroken(plan)
    with TemporaryDirectory() as folder, SQLiteSaver(f"{folder}/graphs.db") as saver:
        frames = Recording(saver).frames
        first = World(plan, saver, engine, pauses=pauses, durability=durability)
        assert ending(first, finish(first, call, INPUTS, max_concurrency=max_concurrency)) == end

    stride = len(frames) // 8 + 1
    for length in range(point % stride + 1, len(frames) + 1, stride):
        remains = MemorySaver()
        for frame in frames[:length]:
            assert remains.storage.store.append("t", frame, "running", 0)
        stored = repr(remains.history("t"))
        recorded = [work for receipt, work in first.receipts.items() if receipt in stored]
        second = World(plan, remains, next_engine, pauses=pauses)
        assert ending(second, finish(second)) == end
        assert_no_repeats(expected, second, recorded)


@examples(35)
@given(graph_plans(), engines, st.sampled_from([invoke, ainvoke]), st.booleans())
def test_every_stored_step_is_the_state_that_was_live(plan, engine, call, pauses):
    saver, live = MemorySaver(), {}
    world = World(plan, saver, engine, pauses=pauses)
    world.before_top_node = lambda state: live.setdefault(saver.get("t")[0], exact(state))
    finish(world, call, INPUTS)
    stored = {step: exact(snapshot["state"]) for step, snapshot in saver.history("t")}
    assert {step: stored[step] for step in live} == live


@examples(25)
@given(graph_plans(), engines, st.booleans(), points)
def test_a_fork_of_any_step_ends_as_its_source_did(plan, engine, pauses, point):
    world = World(plan, MemorySaver(), engine, pauses=pauses)
    end = ending(world, finish(world, inputs=INPUTS))
    world.app.fork("t", point % (world.app.get_state("t").step + 1), to="fork")
    assert ending(world, finish(world, thread_id="fork"), "fork") == end
