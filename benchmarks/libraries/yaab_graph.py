"""This project and upstream, which share an API and the import name `yaab`."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import yaab
from benchmarks.contenders import CHECKOUT, OURS, UPSTREAM_CORE, Contender
from benchmarks.libraries import (
    FULL_SYNC,
    STEP_LIMIT,
    App,
    Builder,
    Channels,
    Codec,
    Library,
    Node,
    Setup,
    State,
)
from benchmarks.stores import StoreKind
from yaab import _core
from yaab.graph import Channel, CompiledGraph, GraphContext, StateGraph


class Message(BaseModel):
    """Has the fields of the AIMessage that LangGraph's `add_messages` is given."""

    content: str
    additional_kwargs: dict[str, Any] = {}
    response_metadata: dict[str, Any] = {}
    type: str = "ai"
    name: str | None = None
    id: str | None = None
    tool_calls: list[dict[str, Any]] = []
    invalid_tool_calls: list[dict[str, Any]] = []
    usage_metadata: dict[str, int] | None = None


class YaabApp(App):
    def __init__(self, compiled: CompiledGraph, saver: Any) -> None:
        self._compiled = compiled
        self._saver = saver

    def invoke(self, inputs: State, thread: str) -> State:
        return self._compiled.invoke(inputs, thread_id=thread, max_supersteps=STEP_LIMIT).state

    async def ainvoke(self, inputs: State, thread: str) -> State:
        result = await self._compiled.ainvoke(inputs, thread_id=thread, max_supersteps=STEP_LIMIT)
        return result.state

    def resume(self, answer: object, thread: str) -> State:
        return self._compiled.invoke(thread_id=thread, resume=answer).state

    def saved_state(self, thread: str) -> State:
        _, snapshot = self._saver.get(thread)
        return dict(snapshot["state"])

    def count_checkpoints(self, thread: str) -> int:
        return len(self._saver.history(thread))

    def stream(self, inputs: State, thread: str, kind: str) -> list[object]:
        events = self._compiled.stream(
            inputs, kinds=[kind], thread_id=thread, max_supersteps=STEP_LIMIT
        )
        return [event.data for event in events if event.kind == kind]

    async def astream_updates(self, inputs: State, thread: str) -> list[object]:
        events = self._compiled.astream(
            inputs, kinds=["update"], thread_id=thread, max_supersteps=STEP_LIMIT
        )
        return [event.data async for event in events if event.kind == "update"]

    def bookmark(self, thread: str, step: int) -> object:
        newest = self._compiled.get_state(thread)
        return newest.step - (newest.state["step"] - step)

    def state_at(self, thread: str, bookmark: Any) -> State:
        return self._compiled.get_state(thread, bookmark).state

    def history(self, thread: str, limit: int) -> list[State]:
        return [snapshot.state for snapshot in self._compiled.history(thread, limit)]

    def update_state(self, thread: str, values: State) -> None:
        self._compiled.update_state(thread, values)

    def fork(self, thread: str, bookmark: Any, to: str) -> str:
        self._compiled.fork(thread, bookmark, to=to)
        return to


class OurApp(YaabApp):
    def saved_state(self, thread: str) -> State:
        return self._compiled.get_state(thread).state

    async def asaved_state(self, thread: str) -> State:
        return (await self._compiled.aget_state(thread)).state

    async def ahistory(self, thread: str, limit: int) -> list[State]:
        return [snapshot.state async for snapshot in self._compiled.ahistory(thread, limit)]

    async def aupdate_state(self, thread: str, values: State) -> None:
        await self._compiled.aupdate_state(thread, values)

    async def afork(self, thread: str, to: str) -> str:
        await self._compiled.afork(thread, to=to)
        return to

    def abandon(self, threads: list[str]) -> Callable[[], list[State]]:
        for thread in threads:
            _, claim = self._saver.history(thread)[0]
            self._saver.delete_thread(thread)
            self._saver.put(thread, 0, claim)

        def recover() -> list[State]:
            outcomes: dict[str, Any] = self._compiled.recover_abandoned()
            return [outcomes[thread].state for thread in threads]

        return recover


class Yaab(Library):
    first_run = """
from yaab.graph import START, MemorySaver, StateGraph
graph = StateGraph().add_node("work", lambda state: {"step": state["step"] + 1})
app = graph.add_edge(START, "work").compile(MemorySaver())
step = app.invoke({"step": 0}, thread_id="first").state["step"]
"""

    def __init__(self, setup: Setup) -> None:
        self._app_class = OurApp if setup.contender is OURS else YaabApp
        self._saver = open_saver(setup)

    def describe(self) -> str:
        return f"version {yaab.__version__}, {_core.backend()} engine"

    def graph(self, channels: Channels) -> Builder:
        # Undeclared keys are last_value already, and upstream folds them faster that way.
        return StateGraph(
            channels={key: Channel(kind) for key, kind in channels.items() if kind != "last_value"}
        )

    def compile(self, graph: StateGraph) -> App:
        return self._app_class(graph.compile(self._saver), self._saver)

    def compile_for_turns(self, graph: StateGraph) -> App:
        return self._app_class(graph.compile(self._saver, multi_turn=True), self._saver)

    def compile_inline(self, graph: StateGraph) -> App:
        return self._app_class(graph.compile(self._saver, inline=True), self._saver)

    def asking_node(self, question: str, key: str) -> Node:
        def ask(state: State, ctx: GraphContext) -> State:
            return {key: ctx.interrupt(question)}

        return ask

    def put(self, thread: str, state: State) -> None:
        self._saver.put(thread, 0, state)

    def get(self, thread: str) -> State:
        state: State = self._saver.get(thread)[1]
        return state

    async def aput(self, thread: str, state: State) -> None:
        await self._saver.aput(thread, 0, state)

    async def aget(self, thread: str) -> State:
        state: State = (await self._saver.aget(thread))[1]
        return state

    def delete(self, thread: str) -> None:
        self._saver.delete_thread(thread)

    def list_threads(self, limit: int, after: str) -> list[str]:
        return [thread.thread_id for thread in self._saver.threads("done", limit, after)]

    def prune(self, thread: str, keep: int) -> None:
        self._saver.prune(thread, keep_last=keep)

    def codec(self) -> Codec:
        first_frame, replay = _core.engine.first_frame, _core.engine.replay

        def decode(frame: bytes) -> object:
            _, _, _, state, *_ = replay("thread", [frame])
            return state

        return lambda state: first_frame("thread", 0, 0, state), decode

    def value_codec(self) -> Codec:
        return _core.encode_checkpoint, _core.decode_checkpoint

    def register(self, *classes: type) -> None:
        for cls in classes:
            yaab.graph.register_type(cls)

    def typed_graph(self, schema: type, output: type | None = None) -> Builder:
        return StateGraph(schema)

    def send(self, node: str, arg: State) -> object:
        return yaab.graph.Send(node, arg)

    def emitting_node(self, body: Callable[[Callable[[object], None]], State]) -> Node:
        return lambda state, ctx: body(ctx.emit)

    def messages_reducer(self) -> object:
        return yaab.graph.add_messages

    def message_class(self) -> Any:
        return Message


def _check_identity(contender: Contender) -> None:
    home = CHECKOUT / "yaab" if contender is OURS else Path(sys.prefix).resolve()
    if not Path(yaab.__file__).resolve().is_relative_to(home):
        raise ImportError(f"{contender.name} imported {yaab.__file__}, which is outside {home}")
    backend: str = _core.backend()
    if (backend == "rust") != (contender is UPSTREAM_CORE):
        raise ImportError(f"{contender.name} is running on the {backend} engine")
    if contender is OURS and backend != "native" and not os.environ.get("YAAB_NO_NATIVE"):
        raise ImportError(
            "the extensions are not built for this Python: `pip install -e .` with it"
        )


def open_saver(setup: Setup) -> Any:
    _check_identity(setup.contender)
    saver: Any
    match setup.store:
        case StoreKind.MEMORY:
            saver = yaab.graph.MemorySaver()
        case StoreKind.SQLITE:
            saver = yaab.graph.SQLiteSaver(setup.address)
        case StoreKind.POSTGRES:
            saver = yaab.graph.PostgresSaver(setup.address)
        case StoreKind.REDIS:
            saver = yaab.graph.RedisSaver(setup.address)
    if setup.contender is OURS:
        setup.cleanup.callback(saver.close)
    elif setup.store is not StoreKind.MEMORY:
        # Upstream has no close(), and leaves `synchronous` to however SQLite was built.
        connection = saver._redis if setup.store is StoreKind.REDIS else saver._conn
        setup.cleanup.callback(connection.close)
        if setup.store is StoreKind.SQLITE:
            connection.execute(FULL_SYNC)
    saver.get("unused")  # A saver that connects lazily does so before the clock starts.
    return saver
