"""Sends that are given the same large value."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel

from tests.graphs import Boom, noop, unwired
from yaab.exceptions import CorruptCheckpointError, SerializationError
from yaab.graph import START, Channel, Command, Send, SQLiteSaver, StateGraph

DOCUMENT = "".join(f"line {n}\n" for n in range(10_000))
PAGES = [{"text": line} for line in DOCUMENT.splitlines()[:2000]]


@dataclass(frozen=True, slots=True)
class Job:
    document: Any
    item: int


class Order(BaseModel):
    document: Any
    item: int
    note: str = ""


class Row(NamedTuple):
    document: Any
    item: int


SHAPES = {
    "dict": lambda document, item: {"document": document, "item": item},
    "tuple": lambda document, item: (item, document),
    "nested": lambda document, item: {"context": {"all": [document], "item": item}},
    "dataclass": Job,
    "model": lambda document, item: Order(document=document, item=item),
    "named tuple": Row,
    "itself": lambda document, item: document,
}


@pytest.fixture
def saver(tmp_path):
    with SQLiteSaver(tmp_path / "threads.db") as saver:
        yield saver


def stored(saver):
    with closing(sqlite3.connect(saver.path)) as connection:
        return connection.execute("SELECT sum(length(frame)) FROM yaab_records").fetchone()[0]


def sending(sends, **nodes):
    return unwired(**nodes).add_conditional_edges(START, lambda state: sends)


@pytest.mark.parametrize("document", [DOCUMENT, PAGES], ids=["text", "pages"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_shared_document_is_stored_once_and_each_send_gets_it(saver, shape, document):
    arguments, given = [shape(document, item) for item in range(20)], []

    def work(argument):
        given.append(argument)
        if len(given) == 7:
            raise Boom

    graph = sending([Send("work", argument) for argument in arguments], work=work)
    with pytest.raises(Boom):
        graph.compile(saver).invoke({}, thread_id="t")
    with SQLiteSaver(saver.path) as other:
        graph.compile(other).invoke(thread_id="t")
    assert given == [*arguments[:7], *arguments[6:]]
    assert arguments == [shape(document, item) for item in range(20)]
    assert stored(saver) < 1.5 * len(DOCUMENT)


def test_a_thousand_sends_can_share_more_than_a_record_holds():
    document, sizes = "x" * 300_000, []
    graph = unwired(work=lambda argument: sizes.append(len(argument["document"])))
    graph.add_conditional_edges(START, lambda s: [Send("work", {**s, "n": n}) for n in range(1000)])
    graph.compile().invoke({"document": document})
    assert sizes == [300_000] * 1000


def test_each_send_has_its_own_copy_to_change(engine):
    def work(argument):
        argument["pages"].append(argument["n"])
        return {"log": [argument["pages"][300:]]}

    pages = [0] * 300
    graph = sending([Send("work", {"pages": pages, "n": n}) for n in range(5)], work=work)
    assert graph.compile(engine=engine).invoke({}).state["log"] == [[n] for n in range(5)]


def test_every_pairing_of_documents_and_prompts_stores_each_once(saver):
    documents, prompts = ([f"{n}{kind}" * 5000 for n in range(6)] for kind in "dp")
    pairs, given = [(document, prompt) for document in documents for prompt in prompts], []
    sending([Send("work", pair) for pair in pairs], work=given.append).compile(saver).invoke(
        {}, thread_id="t"
    )
    assert given == pairs
    assert stored(saver) < 13 * 10_000


def test_sends_keep_their_values_when_they_are_deferred_or_come_from_several_nodes(saver):
    def sender(document):
        sends = [Send(node, (document, n)) for n in range(4) for node in ("now", "later")]
        return lambda state: Command(goto=sends)

    def reader(name):
        return lambda argument: {"log": [(name, argument[0][0], argument[1])]}

    graph = unwired(a=sender("a" * 9000), b=sender("b" * 9000), now=reader("now"))
    graph.add_node("later", reader("later"), defer=True).add_edge(START, "a").add_edge(START, "b")
    assert graph.compile(saver).invoke({}, thread_id="t").state["log"] == [
        (node, text, n) for node in ("now", "later") for text in "ab" for n in range(4)
    ]


def test_subgraphs_that_pause_store_a_shared_document_once(saver):
    def ask(state, ctx):
        return {"log": [(ctx.interrupt(state["n"]), state["document"] == DOCUMENT)]}

    inner = unwired(ask=ask).set_entry_point("ask")
    sends = [Send("inner", {"document": DOCUMENT, "n": n}) for n in range(20)]
    app = sending(sends, inner=inner).compile(saver)
    answers = {one.id: one.value for one in app.invoke({}, thread_id="t").interrupts}
    with SQLiteSaver(saver.path) as other:
        result = sending(sends, inner=inner).compile(other).invoke(thread_id="t", answers=answers)
    assert result.state["log"] == [(n, True) for n in range(20)]
    assert stored(saver) < 1.5 * len(DOCUMENT)


def test_a_migration_sees_whole_arguments_and_they_are_stored_once_again(saver):
    def graph(key):
        def work(argument, ctx):
            return {"log": [(ctx.interrupt(argument["n"]), argument[key] == DOCUMENT)]}

        sends = [Send("work", {key: DOCUMENT, "n": n}) for n in range(20)]
        return sending(sends, work=work)

    def rename(state):
        return {"text" if key == "document" else key: value for key, value in state.items()}

    paused = graph("document").compile(saver).invoke({"document": ""}, thread_id="t")
    newer = graph("text").compile(saver, version=2, migrations={1: rename})
    result = newer.invoke(thread_id="t", answers={one.id: one.value for one in paused.interrupts})
    assert result.state["log"] == [(n, True) for n in range(20)]
    assert stored(saver) < 2.5 * len(DOCUMENT)


def test_a_shared_value_that_cannot_be_saved_is_named():
    bad = [DOCUMENT, 1j]
    graph = sending([Send("work", {"bad": bad, "n": n}) for n in range(5)], work=noop)
    with pytest.raises(SerializationError, match="complex") as raised:
        graph.compile().invoke({})
    assert raised.value.path[-2:] == ["bad", 1]


@pytest.mark.parametrize("same", [[[2]], [[0]], [["1"]], [[]], [[1, 5]], [[1, []]], 7, [7]])
def test_a_stored_send_that_refers_to_nothing_is_refused(saver, same):
    frontier = [{"node": "work", "arg": [1]}, {"node": "work", "arg": [None], "same": same}]
    saver.put("t", 0, {"state": {}, "frontier": frontier, "status": "failed", "started": 0})
    graph = StateGraph(channels={"log": Channel("append")}).add_node("work", noop)
    with pytest.raises(CorruptCheckpointError, match="stored Send"):
        graph.set_entry_point("work").compile(saver).invoke(thread_id="t")
