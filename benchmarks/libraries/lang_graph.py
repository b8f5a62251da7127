"""LangGraph, as it comes and with each of its options for long chats and many runs."""

import operator
import pkgutil
from asyncio import Runner
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from itertools import chain
from typing import Annotated, Any, TypedDict, cast

from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_stream_writer
from langgraph.graph import StateGraph, add_messages
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Command, Send, interrupt

from benchmarks.libraries import (
    FULL_SYNC,
    STEP_LIMIT,
    App,
    Builder,
    Channels,
    Library,
    Node,
    Router,
    Setup,
    State,
)
from benchmarks.stores import StoreKind

_POOL_SIZE = 10


class LangGraphApp(App):
    def __init__(self, compiled: Any, loop: Runner | None) -> None:
        self._compiled = compiled
        self._loop = loop

    def invoke(self, inputs: object, thread: str) -> State:
        state: State = self._compiled.invoke(inputs, _config(thread), durability="sync")
        state.pop("__interrupt__", None)
        return state

    async def ainvoke(self, inputs: State, thread: str) -> State:
        state: State = await self._compiled.ainvoke(inputs, _config(thread), durability="sync")
        return state

    def resume(self, answer: object, thread: str) -> State:
        return self.invoke(Command(resume=answer), thread)

    def saved_state(self, thread: str) -> State:
        if self._loop is None:
            return dict(self._compiled.get_state(_config(thread)).values)
        return dict(self._loop.run(self._compiled.aget_state(_config(thread))).values)

    async def asaved_state(self, thread: str) -> State:
        return dict((await self._compiled.aget_state(_config(thread))).values)

    def count_checkpoints(self, thread: str) -> int:
        saver = self._compiled.checkpointer
        if self._loop is None:
            return len(list(saver.list(_config(thread))))

        async def count() -> int:
            return len([checkpoint async for checkpoint in saver.alist(_config(thread))])

        return self._loop.run(count())

    def stream(self, inputs: State, thread: str, kind: str) -> list[object]:
        mode = "updates" if kind == "update" else kind
        events = self._compiled.stream(inputs, _config(thread), stream_mode=mode, durability="sync")
        return [event["work"] for event in events] if kind == "update" else list(events)

    async def astream_updates(self, inputs: State, thread: str) -> list[object]:
        events = self._compiled.astream(
            inputs, _config(thread), stream_mode="updates", durability="sync"
        )
        return [event["work"] async for event in events]

    def bookmark(self, thread: str, step: int) -> object:
        # The input's own checkpoint is LangGraph's step 0, so its steps match the counter.
        [found] = self._compiled.checkpointer.list(_config(thread), filter={"step": step}, limit=1)
        return found.config

    def state_at(self, thread: str, bookmark: Any) -> State:
        state: State = self._compiled.get_state(bookmark).values
        return state

    def history(self, thread: str, limit: int) -> list[State]:
        steps = self._compiled.get_state_history(_config(thread), limit=limit)
        return [step.values for step in steps]

    def update_state(self, thread: str, values: State) -> None:
        self._compiled.update_state(_config(thread), values, as_node="work")

    async def ahistory(self, thread: str, limit: int) -> list[State]:
        steps = self._compiled.aget_state_history(_config(thread), limit=limit)
        return [step.values async for step in steps]

    async def aupdate_state(self, thread: str, values: State) -> None:
        await self._compiled.aupdate_state(_config(thread), values, as_node="work")

    async def afork(self, thread: str, to: str) -> str:
        await self._compiled.aupdate_state(_config(thread), None, as_node="__copy__")
        return thread

    def fork(self, thread: str, bookmark: Any, to: str) -> str:
        # LangGraph's forks are branches within a thread.
        self._compiled.update_state(bookmark, None, as_node="__copy__")
        return thread


class LangGraph(Library):
    first_run = """
from typing import TypedDict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
graph = StateGraph(TypedDict("Count", {"step": int}))
graph.add_node("work", lambda state: {"step": state["step"] + 1}).add_edge(START, "work")
config = {"configurable": {"thread_id": "first"}}
app = graph.compile(InMemorySaver())
step = app.invoke({"step": 0}, config, durability="sync")["step"]
"""

    def __init__(self, setup: Setup) -> None:
        self._loop = setup.loop
        self._saver = self.open_saver(setup)

    def describe(self) -> str:
        return 'durability="sync"'

    def open_saver(self, setup: Setup) -> Any:
        if setup.store is StoreKind.MEMORY:
            return InMemorySaver()
        if setup.loop is None:
            return _open_sync_saver(setup)
        loop, cleanup = setup.loop, AsyncExitStack()
        setup.cleanup.callback(lambda: loop.run(cleanup.aclose()))
        return loop.run(self.open_async_saver(setup, cleanup))

    async def open_async_saver(self, setup: Setup, cleanup: AsyncExitStack) -> Any:
        is_sqlite = setup.store is StoreKind.SQLITE
        kind = AsyncSqliteSaver if is_sqlite else _postgres_saver("aio.AsyncPostgresSaver")
        saver = await cleanup.enter_async_context(kind.from_conn_string(setup.address))
        await saver.setup()
        if is_sqlite:
            await saver.conn.execute(FULL_SYNC)
        return saver

    def list_reducer(self) -> object:
        return operator.add

    def graph(self, channels: Channels) -> Builder:
        def appended() -> object:
            return Annotated[list, self.list_reducer()]

        fields = {key: appended() if kind == "append" else Any for key, kind in channels.items()}
        return self.typed_graph(TypedDict("Schema", fields))  # type: ignore[operator]

    def compile(self, graph: Any) -> App:
        return LangGraphApp(graph.compile(self._saver), self._loop)

    def asking_node(self, question: str, key: str) -> Node:
        return lambda state: {key: interrupt(question)}

    def put(self, thread: str, state: State) -> None:
        self._saver.put(*_first_checkpoint(thread, state))

    async def aput(self, thread: str, state: State) -> None:
        await self._saver.aput(*_first_checkpoint(thread, state))

    async def aget(self, thread: str) -> State:
        state: State = (await self._saver.aget(_config(thread)))["channel_values"]
        return state

    def get(self, thread: str) -> State:
        state: State = self._saver.get(_config(thread))["channel_values"]
        return state

    def delete(self, thread: str) -> None:
        self._saver.delete_thread(thread)

    def router(self, route: Router) -> Callable[[State], Any]:
        # Under `ainvoke`, LangGraph would send a sync router to a thread pool.
        async def route_inline(state: State) -> str:
            return route(state)

        return route if self._loop is None else route_inline

    def typed_graph(self, schema: type, output: type | None = None) -> Builder:
        return cast(Builder, StateGraph(schema, output_schema=output))

    def send(self, node: str, arg: State) -> object:
        return Send(node, arg)

    def emitting_node(self, body: Callable[[Callable[[object], None]], State]) -> Node:
        return lambda state: body(get_stream_writer())

    def messages_reducer(self) -> object:
        return add_messages

    def message_class(self) -> Any:
        return AIMessage


class WithDeltas(LangGraph):
    def describe(self) -> str:
        return f"{super().describe()}, DeltaChannel for lists"

    def list_reducer(self) -> object:
        return DeltaChannel(_extend)

    def messages_reducer(self) -> object:
        # Despite its name, this is the reducer that LangGraph's own example gives.
        return DeltaChannel(_messages_delta_reducer)  # type: ignore[arg-type]


class WithTranscript(LangGraph):
    def describe(self) -> str:
        return f"{super().describe()}, TranscriptChannel for messages"

    def messages_reducer(self) -> object:
        return TranscriptChannel(list)


class WithPool(LangGraph):
    """For async runs on Postgres, which otherwise take turns on one connection."""

    def describe(self) -> str:
        return f"{super().describe()}, a pool of {_POOL_SIZE} connections"

    async def open_async_saver(self, setup: Setup, cleanup: AsyncExitStack) -> Any:
        rows = pkgutil.resolve_name("psycopg.rows:dict_row")
        settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": rows}
        pool = pkgutil.resolve_name("psycopg_pool:AsyncConnectionPool")(
            setup.address, min_size=_POOL_SIZE, kwargs=settings, open=False
        )
        await cleanup.enter_async_context(pool)
        await pool.wait()
        saver = _postgres_saver("aio.AsyncPostgresSaver")(pool)
        await saver.setup()
        return saver


def _config(thread: str, **configurable: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": thread, **configurable}, "recursion_limit": STEP_LIMIT}


def _first_checkpoint(thread: str, state: State) -> tuple[Any, ...]:
    versions = dict.fromkeys(state, 1)
    checkpoint = empty_checkpoint() | {"channel_values": state, "channel_versions": versions}
    return _config(thread, checkpoint_ns=""), checkpoint, {}, versions


def _extend(items: list[object], writes: Sequence[list[object]]) -> list[object]:
    return [*items, *chain.from_iterable(writes)]


def _open_sync_saver(setup: Setup) -> Any:
    is_sqlite = setup.store is StoreKind.SQLITE
    kind = SqliteSaver if is_sqlite else _postgres_saver("PostgresSaver")
    saver = setup.cleanup.enter_context(kind.from_conn_string(setup.address))
    saver.setup()
    if is_sqlite:
        saver.conn.execute(FULL_SYNC)  # LangGraph leaves it to however SQLite was built.
    return saver


def _postgres_saver(name: str) -> Any:
    """By name, since the tests run LangGraph on our savers without its Postgres package."""
    return pkgutil.resolve_name(f"langgraph.checkpoint.postgres.{name}")
