"""Nested, a graph stores at most twice the bytes that it does alone."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from benchmarks.payloads import text
from tests.graphs import chain, unwired
from tests.subgraphs.nesting import beside_a_sibling, inside
from yaab.graph import END, Channel, add_messages

SMALL, LARGE = 20, 2000


def window(current, update):
    return (current + update)[-10:]


@dataclass
class Workload:
    reducer: object = "append"
    #: A loop of so many turns, or with `multi_turn` so many calls.
    turns: int = 300
    pauses: bool = False
    multi_turn: bool = False

    def channels(self):
        return {"n": Channel("add", 0), "chat": Channel(self.reducer, [])}

    def graph(self, message_bytes):
        def reply(state, ctx):
            if self.pauses:
                ctx.interrupt("go on?")
            if not message_bytes:
                return {"n": 1}
            new = [{"id": state["n"], "text": text(state["n"], message_bytes)}]
            return {"n": 1, "chat": state["chat"] + new if self.reducer == "last_value" else new}

        if self.multi_turn:
            return chain(self.channels(), think=lambda state: {"thought": state["n"]}, reply=reply)
        graph = unwired(self.channels(), reply=reply).set_entry_point("reply")
        return graph.add_conditional_edges(
            "reply", lambda s: END if s["n"] == self.turns else "reply"
        )

    def run(self, app, message_bytes):
        if self.multi_turn:
            for turn in range(self.turns):
                asked = {"id": f"user {turn}", "text": text(-turn, message_bytes)}
                result = app.invoke({"chat": [asked]}, thread_id="t")
            return result.state
        result = app.invoke({}, thread_id="t")
        while result.interrupted:
            result = app.invoke(thread_id="t", resume=True)
        return result.state


CHATS = {
    "one long run": Workload(),
    "a call for each turn": Workload(turns=100, multi_turn=True),
    "a pause at each turn": Workload(turns=100, pauses=True),
}
OTHER_REDUCERS = {
    "a window": Workload(window),
    "add_messages": Workload(add_messages),
    "the whole list each time": Workload("last_value", turns=150),
}


@pytest.fixture
def check(new_place):
    def store(workload, message_bytes, nest, depth, engine):
        place = new_place("sqlite")
        graph = nest(workload.graph(message_bytes), workload.channels(), depth)
        with place.open() as saver:
            app = graph.compile(saver, engine=engine, multi_turn=workload.multi_turn)
            state = workload.run(app, message_bytes)
            frames = sum(map(len, saver.storage.read_whole("t")[0]))
        file = Path(*place.arguments)
        assert state["n"] == workload.turns
        return (
            state["chat"],
            frames,
            sum(p.stat().st_size for p in file.parent.glob(f"{file.name}*")),
        )

    def compare(workload, message_bytes, nest, depth, engine="native"):
        if message_bytes == LARGE:  # So many already outweigh an empty file.
            workload = replace(workload, turns=min(workload.turns, 100))
        chat, frames, file = store(workload, message_bytes, nest, 0, engine)
        nested_chat, nested_frames, nested_file = store(
            workload, message_bytes, nest, depth, engine
        )
        assert nested_chat == chat
        assert nested_frames / frames <= 2
        assert nested_file / file <= 2

    return compare


at_each_depth = pytest.mark.parametrize("depth", [1, 2])
of_each_size = pytest.mark.parametrize("message_bytes", [SMALL, LARGE])


@at_each_depth
@pytest.mark.slow
def test_a_counter_loop(check, depth, engine):
    check(Workload(turns=1000), 0, inside, depth, engine)


@at_each_depth
@of_each_size
@pytest.mark.parametrize("nest", [inside, beside_a_sibling])
@pytest.mark.parametrize("name", CHATS)
@pytest.mark.slow
def test_a_chat_that_appends(check, name, nest, message_bytes, depth):
    check(CHATS[name], message_bytes, nest, depth)


@at_each_depth
@of_each_size
@pytest.mark.parametrize("name", OTHER_REDUCERS)
def test_a_chat_with_another_reducer(check, name, message_bytes, depth):
    check(OTHER_REDUCERS[name], message_bytes, inside, depth)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHATS)
def test_a_chat_on_the_python_engine(check, name):
    check(CHATS[name], LARGE, inside, 2, "python")
