"""A subgraph pauses and recovers after any number of steps, at a cost that they do not raise."""

import signal
from itertools import accumulate

import pytest

from tests.graphs import unwired
from tests.processes import die
from tests.savers.taps import Tap
from tests.subgraphs.nesting import beside_a_sibling, inside
from yaab.graph import END, Channel

MESSAGES, LATE = 2000, 1990
MESSAGE = {"role": "user", "text": "x" * 200}


def long_chat(saver, depth):
    """Each step writes the whole list. All those lists would not fit in one record."""

    def talk(state, ctx):
        ctx.deps(ctx, len(state["chat"]))
        return {"chat": [*state["chat"], MESSAGE]}

    graph = unwired({}, talk=talk).set_entry_point("talk")
    graph.add_conditional_edges("talk", lambda s: END if len(s["chat"]) == MESSAGES else "talk")
    return inside(graph, {}, depth).compile(saver)


def ask(ctx, length):
    if length == LATE:
        ctx.interrupt("go on?")


def die_late(ctx, length):
    if length == LATE:
        die()


def crash(_, place, depth):
    long_chat(place.open(), depth).invoke({"chat": []}, thread_id="t", deps=die_late)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.slow
def test_it_pauses_after_thousands_of_steps(depth, new_place):
    place = new_place("sqlite")
    with place.open() as saver:
        assert long_chat(saver, depth).invoke({"chat": []}, thread_id="t", deps=ask).interrupted
    with place.open() as saver:
        result = long_chat(saver, depth).invoke(thread_id="t", resume=True, deps=ask)
    assert result.state == {"chat": [MESSAGE] * MESSAGES}


def test_it_is_recovered_after_thousands_of_steps(place, spawn):
    assert spawn(crash, place, 1).exit_code() == -signal.SIGKILL
    lengths = []
    with place.open() as saver:
        outcomes = long_chat(saver, 1).recover_abandoned(lambda ctx, length: lengths.append(length))
    assert lengths == list(range(LATE, MESSAGES))
    assert outcomes["t"].state == {"chat": [MESSAGE] * MESSAGES}


class ReadTap(Tap):
    bytes_read = 0

    def read(self, reads):
        segments = super().read(reads)
        self.bytes_read += bytes_in(segments)
        return segments


def bytes_in(value):
    if isinstance(value, list | tuple):
        return sum(map(bytes_in, value))
    return len(value) if isinstance(value, bytes) else 0


class Window:
    calls = 0

    def __call__(self, current, update):
        self.calls += 1
        return (current + update)[-5:]


# A chain grows until its next full record, so pauses are spread over all points of that cycle.
GAPS = [1] * 20 + list(range(2, 40))
YOUNG, OLD = ([*accumulate(GAPS, initial=age)] for age in (200, 5000))
LAST = OLD[-1] + 1


def ageing(channels):
    """Its state keeps its size. It pauses at each of some steps when young, and again when old."""

    def turn(state, ctx):
        if state["n"] in YOUNG or state["n"] in OLD:
            ctx.interrupt(state["n"])
        return {"n": state["n"] + 1, "recent": [f"message {state['n']:05}"]}

    graph = unwired(channels, turn=turn).set_entry_point("turn")
    return graph.add_conditional_edges("turn", lambda s: END if s["n"] == LAST else "turn")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("nest", "depth", "is_reduced"),
    [(inside, 0, True), (inside, 1, True), (inside, 2, True), (beside_a_sibling, 1, False)],
)
def test_a_resume_reads_and_reduces_no_more_when_it_is_old(
    nest, depth, is_reduced, new_place, engine
):
    window = Window()
    channels = {"recent": Channel(window, [])}
    # Beside a sibling, every write to a key that the parent reduces has to be kept for it.
    graph = nest(ageing(channels), channels if is_reduced else {}, depth)
    read, reduced = {}, {}
    with new_place("sqlite").open(cache_bytes=0) as saver:
        tap, app = ReadTap(saver), graph.compile(saver, engine=engine)
        result = app.invoke({"n": 0}, thread_id="t")
        while result.interrupted:
            age, tap.bytes_read, window.calls = result.interrupt_value, 0, 0
            result = app.invoke(thread_id="t", resume=True)
            read[age], reduced[age] = tap.bytes_read, window.calls
    assert result.state["recent"] == [f"message {n:05}" for n in range(LAST)][-5:]

    young, old = ([read[age] for age in ages] for ages in (YOUNG, OLD))
    assert 0 < sum(old) <= 1.25 * sum(young)
    # The worst one also depends on how close any pause falls to the end of a cycle.
    assert max(old) <= 1.5 * max(young)
    # Each step up to the next pause makes one write, which each graph may fold once.
    for ages in (YOUNG, OLD):
        for age, gap in zip(ages, GAPS, strict=False):
            assert reduced[age] <= gap * (1 + depth)
