"""Small graphs and nodes that many tests build on."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from threading import Event

import pytest

from tests import entry_points
from tests.waiting import PATIENCE
from yaab.graph import END, START, Channel, RetryPolicy, StateGraph

AT_ONCE = RetryPolicy(max_attempts=3, backoff=0)


class Boom(Exception):
    """A failure that only a test raises."""


@pytest.fixture(params=[entry_points.invoke, entry_points.ainvoke])
def invoke(request):
    """`invoke(app, ...)` makes the call through each of the two entry points."""
    return request.param


@pytest.fixture
def vanishing(monkeypatch):
    """A node that raises GeneratorExit then leaves its thread as a killed process would."""
    monkeypatch.setattr("yaab._storage.durable_journal.DurableJournal.add_hand_over", noop)


def unwired(channels=None, /, **nodes):
    """A graph with no edges. Unless `channels` is given, "log" appends. A pair is (fn, retry)."""
    graph = StateGraph(channels={"log": Channel("append")} if channels is None else channels)
    for name, node in nodes.items():
        fn, retry = node if isinstance(node, tuple) else (node, None)
        graph.add_node(name, fn, retry=retry)
    return graph


def chain(channels=None, /, **nodes):
    graph = unwired(channels, **nodes)
    for source, target in pairwise([START, *nodes, END]):
        graph.add_edge(source, target)
    return graph


def siblings(channels=None, /, *, then=None, **nodes):
    """All of `nodes` in the first superstep, and then the node `then`, if there is one."""
    graph = unwired(channels, **nodes)
    if then is not None:
        graph.add_node("then", then).set_finish_point("then")
    for name in nodes:
        graph.add_edge(START, name).add_edge(name, END if then is None else "then")
    return graph


def counter(limit, also=lambda state: None):
    """Counts "n" up to `limit`, one per superstep. `also(state)` may add to each update."""
    graph = unwired(
        {"n": Channel("add", 0), "log": Channel("append")},
        count=lambda state: {"n": 1, **(also(state) or {})},
    )
    graph.set_entry_point("count")
    return graph.add_conditional_edges("count", lambda s: END if s["n"] >= limit else "count")


def counting(saver, at_two):
    """A graph that counts to 5 and calls `at_two` on the way, and the counts that its node saw."""
    seen = []

    def also(state):
        seen.append(state["n"])
        if state["n"] == 2:
            at_two()
            return {"log": ["at two"]}
        return None

    return counter(5, also).compile(saver), seen


def noop(state):
    return None


def as_async(node):
    async def awaiting(state, ctx):
        await asyncio.sleep(0)
        return node(state, ctx) if isinstance(node, Asks) else node(state)

    return awaiting


class Logs:
    """A node that logs `entry`, once its first `failures` calls have raised."""

    def __init__(self, entry, failures=0):
        self.entry = entry
        self.failures = failures
        self.calls = 0

    def __call__(self, state):
        self.calls += 1
        if self.calls <= self.failures:
            raise Boom(self.entry)
        return {"log": [self.entry]}


class Asks:
    """A node that asks each question in turn, and logs the answers."""

    def __init__(self, *questions):
        self.questions = questions
        self.calls = 0

    def __call__(self, state, ctx):
        self.calls += 1
        return {"log": [ctx.interrupt(question) for question in self.questions]}


class Gate:
    """A sync node that blocks until it is opened."""

    def __init__(self):
        self.reached = Event()
        self.opened = Event()

    def __call__(self, state):
        self.reached.set()
        assert self.opened.wait(PATIENCE)
        return {"log": ["gate"]}

    @contextmanager
    def holding(self, call, *arguments, **options):
        """Keep `call` at the gate, on another OS thread, for the block. Gives its future."""
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(call, *arguments, **options)
            try:
                assert self.reached.wait(PATIENCE)
                yield outcome
            finally:
                self.opened.set()


def asked(result):
    return [question.value for question in result.interrupts]


def ids_by_node(result):
    return {question.node: question.id for question in result.interrupts}


def states(saver, thread_id):
    return [snapshot["state"] for _, snapshot in saver.history(thread_id)]
