"""Map-reduce, subgraphs, streaming and typed state."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel

from benchmarks import payloads
from benchmarks.libraries import END, START, App, Node, State
from benchmarks.trial import Checks, Trial, expect, new_threads
from benchmarks.workloads.graphs import (
    add_loop,
    add_sequence,
    increment,
    loop,
    replying,
    until,
)


class _Batch(TypedDict):
    results: Annotated[list[int], operator.add]


class _Item(_Batch):
    item: int


class _Customer(BaseModel):
    name: str
    email: str
    credit: float


class _Order(BaseModel):
    step: int
    status: str
    customer: _Customer
    lines: list[str]
    totals: dict[str, float]


def send_items(trial: Trial) -> None:
    _map_reduce(trial, _double)


def send_to_subgraphs(trial: Trial) -> None:
    nodes: dict[str, Node] = {"prepare": lambda state: {"item": state["item"]}, "finish": _double}
    child: Any = add_sequence(trial.library.typed_graph(_Item, output=_Batch), nodes)
    _map_reduce(trial, child.compile())


def stream_custom(trial: Trial) -> None:
    def speak(emit: Callable[[object], None]) -> State:
        for token in range(trial.size):
            emit(token)
        return {"step": 1}

    library = trial.library
    app = loop(library, library.emitting_node(speak), 1, {})
    _time_stream(trial, app, "custom", list(range(trial.size)), steps=1)


def stream_updates(trial: Trial) -> None:
    app = loop(trial.library, increment, trial.size, {})
    _time_stream(trial, app, "update", _counts(trial.size), trial.size)


async def astream_updates(trial: Trial) -> Checks:
    app = loop(trial.library, trial.library.async_node(increment), trial.size, {})
    [thread] = new_threads(1)
    with trial.meter.timing(trial.size):
        events = await app.astream_updates({"step": 0}, thread)
    expect("the events", events, _counts(trial.size))
    return lambda: trial.verify_saved(app, thread, {"step": trial.size}, trial.size)


def message_chat(trial: Trial) -> None:
    """Each library has its own `add_messages`, and the pydantic class that goes with it."""
    library = trial.library
    reducer, message_class = library.messages_reducer(), library.message_class()

    def script() -> list[Any]:
        return [
            message_class(id=f"message-{turn}", content=payloads.message(turn)["content"])
            for turn in range(trial.size)
        ]

    reply = replying(script().__getitem__)
    fields = {"step": int, "messages": Annotated[list[message_class], reducer]}  # type: ignore[valid-type]
    schema = TypedDict("Chat", fields)  # type: ignore[misc]
    app = library.compile(add_loop(library.typed_graph(schema), reply, until(trial.size)))
    [thread] = new_threads(1)
    with trial.meter.timing(trial.size):
        state = app.invoke({"messages": [], "step": 0}, thread)
    trial.verify(app, thread, state, {"messages": script(), "step": trial.size}, trial.size)


def pydantic_state(trial: Trial) -> None:
    def advance(order: _Order) -> State:
        return {"step": order.step + 1, "status": "odd" if order.step % 2 else "even"}

    def route(order: _Order) -> str:
        return "again" if order.step < trial.size else "stop"

    def inputs() -> State:
        return {
            "step": 0,
            "status": "new",
            "customer": _Customer(name="Ada", email="ada@example.com", credit=120.5),
            "lines": [payloads.text(line, 40) for line in range(10)],
            "totals": {"net": 100.0, "tax": 20.5},
        }

    app = trial.library.compile(add_loop(trial.library.typed_graph(_Order), advance, route))
    [thread], order = new_threads(1), inputs()
    with trial.meter.timing(trial.size):
        state = app.invoke(order, thread)
    changes = {"step": trial.size, "status": "even" if trial.size % 2 else "odd"}
    trial.verify(app, thread, state, inputs() | changes, trial.size)


def _double(state: State) -> State:
    return {"results": [state["item"] * 2]}


def _map_reduce(trial: Trial, worker: Node) -> None:
    library = trial.library

    def fan_out(state: State) -> list[object]:
        return [library.send("work", {"item": item}) for item in range(trial.size)]

    graph = library.typed_graph(_Batch)
    graph.add_node("work", worker)
    graph.add_conditional_edges(START, fan_out, {"work": "work"})
    graph.add_edge("work", END)
    app = library.compile(graph)
    [thread] = new_threads(1)
    with trial.meter.timing(trial.size):
        state = app.invoke({"results": []}, thread)
    trial.verify_items(app, thread, state, "results", range(0, trial.size * 2, 2))


def _counts(steps: int) -> list[object]:
    return [{"step": step + 1} for step in range(steps)]


def _time_stream(trial: Trial, app: App, kind: str, expected: list[object], steps: int) -> None:
    [thread] = new_threads(1)
    with trial.meter.timing(trial.size):
        events = app.stream({"step": 0}, thread, kind)
    expect("the events", events, expected)
    trial.verify_saved(app, thread, {"step": steps}, steps)
