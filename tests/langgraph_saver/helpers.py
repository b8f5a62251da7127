"""Small LangGraph programs and checkpoints. LangGraph is imported only when one is made."""

import operator
from typing import Annotated, TypedDict


def checkpointer_on(saver, **options):
    from yaab.langgraph import LangGraphSaver

    return LangGraphSaver(saver, **options)


def config(thread_id="t", namespace="", checkpoint_id=None, **more):
    given = {"thread_id": thread_id, "checkpoint_ns": namespace, **more}
    return {"configurable": given | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}


def id_of(number):
    return f"{number:08}"


def put(checkpointer, number, values, parent=None, *, thread_id="t", namespace="", **metadata):
    """Every channel is new in it."""
    versions = dict.fromkeys(values, number)
    checkpoint = {
        "v": 4,
        "id": id_of(number),
        "ts": "2026-01-01T00:00:00+00:00",
        "channel_values": values,
        "channel_versions": versions,
        "versions_seen": {},
        "updated_channels": None,
    }
    place = config(thread_id, namespace, None if parent is None else id_of(parent))
    return checkpointer.put(place, checkpoint, metadata, versions)


def values_in(checkpointer, *place):
    return checkpointer.get_tuple(config(*place)).checkpoint["channel_values"]


def extend(items, updates):
    return items + [item for update in updates for item in update]


def echo_graph(checkpointer, snapshot_frequency=None):
    """Each turn adds its input to "log", and an echo. With a frequency that is a delta channel."""
    from langgraph.channels import DeltaChannel
    from langgraph.graph import START, StateGraph

    channel = operator.add
    if snapshot_frequency is not None:
        channel = DeltaChannel(extend, snapshot_frequency=snapshot_frequency)

    class State(TypedDict):
        log: Annotated[list, channel]

    builder = StateGraph(State).add_node("echo", lambda state: {"log": [f"{state['log'][-1]}!"]})
    return builder.add_edge(START, "echo").compile(checkpointer)


def echoes(words):
    return [each for word in words for each in (word, f"{word}!")]


def approval_graph(checkpointer):
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    class State(TypedDict):
        amount: int
        approved: bool

    builder = StateGraph(State).add_node("ask", lambda s: {"approved": interrupt(s["amount"])})
    return builder.add_edge(START, "ask").compile(checkpointer)


def chat(count):
    from langchain_core.messages import HumanMessage

    return [HumanMessage(f"message {number} " * 40, id=str(number)) for number in range(count)]


def stored_bytes(checkpointer, thread_id="t"):
    return sum(map(len, checkpointer.saver.storage.read_whole(thread_id)[0]))


def count_reads(checkpointer, monkeypatch):
    """A list that gets the bytes of each read from now on. Not for a MemorySaver."""
    store, sizes = checkpointer.saver.storage.store, []
    read = store.read

    def counting(*arguments, **options):
        segment = read(*arguments, **options)
        sizes.append(sum(map(len, segment[0])) if segment else 0)
        return segment

    monkeypatch.setattr(store, "read", counting)
    return sizes
