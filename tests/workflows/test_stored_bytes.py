"""What is written follows what changed, whatever made the change."""

import operator
from typing import Annotated

import pytest
from pydantic import BaseModel

from benchmarks.payloads import text
from tests.graphs import Asks, chain, counter
from tests.savers.taps import Tap
from tests.workflows.shapes import alone, nested, typed
from yaab.graph import Channel, RemoveMessage, add_messages

KB = 1000
STEPS = 60
WINDOW = 20


class Page(BaseModel):
    id: int
    text: str


class Book(BaseModel):
    n: Annotated[int, operator.add] = 0
    pages: Annotated[list[Page], add_messages] = []


def looping(reducer, start, update):
    graph = counter(STEPS, lambda s: {"pages": update(s["n"], text(s["n"], KB))})
    return graph.add_channel("pages", Channel(reducer, start))


def with_removal(n, page):
    return [{"id": n, "text": page}, *([RemoveMessage(n - WINDOW)] if n >= WINDOW else [])]


def with_models():
    def write(book):
        return {"n": 1, "pages": with_removal(book.n, text(book.n, KB))}

    return typed(Book, a=write).add_conditional_edges("a", lambda b: "a" if b.n < STEPS else [])


GRAPHS = {
    "concatenation": looping(operator.add, [], lambda n, page: [page]),
    "merging": looping(operator.or_, {}, lambda n, page: {str(n): page}),
    "a window": looping(lambda old, new: [*old, new][-WINDOW:], [], lambda n, page: page),
    "removals": looping(add_messages, [], with_removal),
    "models": with_models(),
}


@pytest.fixture
def written(new_place, engine):
    """The bytes that running a graph to its end, through any pauses, sends to the store."""

    def measure(graph, inputs):
        with new_place("sqlite").open() as saver:
            tap, app = Tap(saver), graph.compile(saver, engine=engine)
            result = app.invoke(inputs, thread_id="t")
            while result.interrupted:
                result = app.invoke(thread_id="t", resume="yes")
        return tap.bytes_written

    return measure


@pytest.mark.parametrize("name", GRAPHS)
def test_a_step_that_adds_a_page_writes_about_a_page(name, written):
    assert STEPS * KB < written(GRAPHS[name], {}) < 2.5 * STEPS * KB


def test_a_subgraphs_steps_write_what_they_add(written):
    assert written(nested(GRAPHS["concatenation"], 1), {}) < 2.5 * STEPS * KB


def test_a_subgraph_never_writes_the_state_that_it_shares(written):
    graph = nested(chain(loop=counter(10), ask=alone(Asks("1?", "2?", "3?"))), 2)
    assert written(graph, {"book": text(0, 200 * KB)}) < 230 * KB
