"""What comes back, and how little is stored."""

import re
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from ipaddress import ip_address
from itertools import pairwise
from pathlib import Path
from typing import Annotated, TypedDict
from uuid import UUID

import pytest
from pydantic import BaseModel

from tests.encryption.planting import NEW, WORD, found_in
from tests.langgraph_saver.helpers import (
    chat,
    checkpointer_on,
    config,
    count_reads,
    id_of,
    put,
    stored_bytes,
    values_in,
)
from yaab.exceptions import EncryptionError
from yaab.graph import MemorySaver


class Colour(StrEnum):
    RED = "red"


class Order(BaseModel):
    colour: Colour


@dataclass
class Parcel:
    order: Order


def all_kinds():
    from langchain_core.documents import Document
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.types import Command, Interrupt, Overwrite, Send

    parcel = Parcel(Order(colour="red"))
    return [
        *(None, True, 1, 1.0, float("inf"), 2**64 - 1, "", "lone \ud800", b"\0", [], {}, [[]]),
        *((1, (2,)), {1: "a", None: "b"}, {b"key": 1}, {1}, frozenset("a"), deque([1])),
        *(datetime(2026, 1, 1, tzinfo=UTC), Decimal("1.10"), UUID(int=1), Path("/a")),
        *(re.compile("a"), ip_address("192.0.2.1"), ValueError("why"), Colour.RED, parcel),
        *(["data", 1], ["shared", ["a", 1, []]], {"a": {"b": {"c": {"d": {"e": (1,)}}}}}),
        *(Document("text"), Interrupt("why?", "1"), Overwrite([1]), Command(goto="node")),
        *(Send("node", {"chat": chat(2)}), Send("node", 1, timeout=5), [Send("node", 1), 2]),
        AIMessage("", tool_calls=[{"name": "pay", "args": {"pair": (1, 2)}, "id": "1"}]),
        ToolMessage("done", tool_call_id="1", artifact=parcel),
        ToolMessage("done", tool_call_id="1", additional_kwargs={"when": Colour.RED}),
    ]


def test_every_value_comes_back_as_from_langgraphs_own_saver(local):
    from langgraph.checkpoint.memory import InMemorySaver

    kinds, model = all_kinds(), InMemorySaver()
    values = {"in a list": kinds, "in a dict": {str(at): each for at, each in enumerate(kinds)}}
    values |= values["in a dict"]
    with local.open() as one, local.open() as other:
        writer = checkpointer_on(one)
        for saver in (model, writer):
            saver.put_writes(put(saver, 1, values), list(values.items()), "task")
        expected = model.get_tuple(config())
        for reader in (writer, writer, checkpointer_on(other)):
            loaded = reader.get_tuple(config())
            assert loaded == expected
            assert repr(loaded.pending_writes) == repr(expected.pending_writes)


def test_a_value_that_langgraph_refuses_stores_nothing(checkpointer):
    put(checkpointer, 1, {"a": 1})
    with pytest.raises(TypeError, match="not msgpack serializable: object"):
        put(checkpointer, 2, {"a": [object()]}, 1)
    assert values_in(checkpointer) == {"a": 1}


def test_changes_in_place_are_saved_and_reach_nobody_else(checkpointer):
    put(checkpointer, 1, values := {"chat": chat(3), "plain": {"list": [1]}})
    values["chat"][0].content = "after the put"
    mine, yours = values_in(checkpointer), values_in(checkpointer)
    mine["chat"][1].additional_kwargs["seen"] = 1
    mine["plain"]["list"].append(2)
    assert yours == values_in(checkpointer) == {"chat": chat(3), "plain": {"list": [1]}}

    put(checkpointer, 2, mine, 1)
    mine["chat"][1].additional_kwargs["seen"] = True
    assert values_in(checkpointer)["chat"][1].additional_kwargs["seen"] is not True
    put(checkpointer, 3, mine, 2)
    assert values_in(checkpointer)["chat"][1].additional_kwargs["seen"] is True
    assert values_in(checkpointer, "t", "", id_of(1)) == yours


def test_a_strict_serializer_decides_which_classes_are_made():
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    strict = checkpointer_on(MemorySaver(), serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    wider = strict.with_allowlist([(__name__, "Order"), (__name__, "Colour")])
    put(wider, 1, {"orders": [Order(colour="red")]})
    assert values_in(wider) == {"orders": [Order(colour="red")]}
    assert values_in(strict) == {"orders": [{"colour": "red"}]}


def chat_graph(checkpointer, shape):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, StateGraph, add_messages
    from langgraph.types import Send

    class State(TypedDict):
        messages: Annotated[list, add_messages]

    def reply(state):
        return {"messages": [AIMessage(f"{len(state['messages'])} so far")]}

    builder = StateGraph(State).add_node("reply", reply)
    if shape == "send":
        builder.add_conditional_edges(START, lambda state: [Send("reply", state)])
    else:
        builder.add_edge(START, "reply")
    if shape == "subgraph":
        builder = StateGraph(State).add_node("agent", builder.compile()).add_edge(START, "agent")
    return builder.compile(checkpointer)


@pytest.mark.parametrize("shape", ["node", "send", "subgraph"])
def test_a_turn_stores_what_it_added(local, shape):
    with local.open() as one, local.open() as other:
        graphs = [chat_graph(checkpointer_on(saver), shape) for saver in (one, other)]
        graphs[0].invoke({"messages": chat(300)}, config(), durability="sync")
        sizes = [stored_bytes(graphs[0].checkpointer)]
        for turn in range(6):
            state = graphs[turn % 2].invoke({"messages": ["more"]}, config(), durability="sync")
            sizes.append(stored_bytes(graphs[0].checkpointer))
        # The 300 messages take 180 KB, and one turn may have to write a full record.
        assert sorted(after - before for before, after in pairwise(sizes))[-2] < 10_000
        assert state["messages"][-1].text == "312 so far"

        history = list(graphs[0].checkpointer.list({"configurable": {"thread_id": "t"}}))
    sent = [
        value.arg["messages"] if shape == "send" else value
        for each in history
        for _, channel, value in each.pending_writes
        if channel == ("__pregel_tasks" if shape == "send" else "messages")
    ]
    assert max(sent, key=len) == state["messages"][: {"node": 300, "send": 312}.get(shape)]


def test_a_load_reads_only_the_end_of_a_long_history(local, monkeypatch):
    with local.open() as one, local.open() as other:
        writer, reader = checkpointer_on(one), checkpointer_on(other)
        for number in range(1, 400):
            put(writer, number, {"page": str(number) * 2000}, number - 1)
        reads = count_reads(reader, monkeypatch)
        assert values_in(reader) == {"page": "399" * 2000}
        assert sum(reads) < stored_bytes(writer) / 10
        reads.clear()
        assert values_in(reader) == {"page": "399" * 2000}
        assert reader.get_tuple(config("t", "child:new")) is None
        put(reader, 400, {}, 399)
        assert reads == [0, 0]
        assert values_in(reader, "t", "", id_of(1)) == {"page": "1" * 2000}


def plant(checkpointer):
    from langchain_core.messages import HumanMessage

    values = {"chat": [HumanMessage(WORD), *chat(100)], "plain": {WORD: WORD}, "text": WORD}
    place = put(checkpointer, 1, values, note=WORD)
    checkpointer.put_writes(place, [("__interrupt__", WORD)], "task")
    return values


def test_a_saver_with_keys_leaves_nothing_readable(place):
    with place.open(keys=[NEW]) as saver:
        values = plant(checkpointer := checkpointer_on(saver))
        put(checkpointer, 2, values, 1, namespace=WORD)
        put(checkpointer, 3, values, 1)
        checkpointer.copy_thread("t", "copy")
        checkpointer.prune(["t"])
        assert values_in(checkpointer) == values_in(checkpointer, "copy") == values
        assert found_in(place, WORD.encode()) == []
    with pytest.raises(EncryptionError), place.open() as keyless:
        values_in(checkpointer_on(keyless))


class Cipher:
    """Like any good one, it never gives the same bytes twice."""

    count = 0

    def encrypt(self, plaintext):
        self.count += 1
        return "flipped", bytes(byte ^ self.count % 255 + 1 for byte in b"\0" + plaintext)

    def decrypt(self, name, ciphertext):
        return bytes(byte ^ ciphertext[0] for byte in ciphertext[1:])


def test_langgraphs_encrypting_serializer_gets_all_of_the_users_data(local):
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

    with local.open() as one, local.open() as other:
        writer, reader = (
            checkpointer_on(saver, serde=EncryptedSerializer(Cipher())) for saver in (one, other)
        )
        values = plant(writer)
        before = stored_bytes(writer)
        put(reader, 2, values_in(reader), 1)
        assert stored_bytes(writer) - before < 1000
        assert values_in(writer) == values
        assert found_in(local, WORD.encode()) == []
