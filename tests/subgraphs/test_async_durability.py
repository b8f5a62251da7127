"""With durability="async", a subgraph keeps as close to its store as a graph alone does."""

import pytest

from tests.graphs import Boom, counter
from tests.subgraphs.nesting import inside
from yaab.exceptions import ThreadBusyError
from yaab.graph import Channel

CHANNELS = {"n": Channel("add", 0)}
MOST_STEPS_AHEAD = 1000


@pytest.mark.parametrize("depth", [0, 1])
def test_a_runner_that_has_lost_its_thread_stops(depth, new_place):
    seen = []

    def also(state):
        seen.append(state["n"])
        if state["n"] == 2:
            saver.delete_thread("t")

    graph = inside(counter(5 * MOST_STEPS_AHEAD, also), CHANNELS, depth)
    with new_place("sqlite").open() as saver, pytest.raises(ThreadBusyError):
        graph.compile(saver, durability="async").invoke({}, thread_id="t")
    assert len(seen) < 3 * MOST_STEPS_AHEAD


@pytest.mark.parametrize("depth", [0, 1])
def test_what_a_resume_reads_does_not_grow_with_age(depth, new_place):
    def bytes_to_read_after(steps):
        def also(state):
            if state["n"] == steps:
                raise Boom

        graph = inside(counter(steps + 1, also), CHANNELS, depth)
        with new_place("sqlite").open() as saver:
            with pytest.raises(Boom):
                graph.compile(saver, durability="async").invoke({}, thread_id="t")
            return sum(map(len, saver.storage.store.read("t")[0]))

    assert bytes_to_read_after(9000) < 4 * bytes_to_read_after(900)
