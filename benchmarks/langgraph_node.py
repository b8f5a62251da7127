"""Measure an agent under `as_node` beside the same agent on LangGraph's own SQLite saver.

Each turn of the chat adds four messages: a request, a tool call, its result and a reply. The model
answers at once. The contenders take their turns alternately, and both store each step before the
next. The times are medians over the last turns.
"""

import argparse
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from yaab.graph import SQLiteSaver, StateGraph, add_messages
from yaab.langgraph import as_node

_TIMED_TURNS = 10
_FILLER = " ".join(["The parcel left the depot on Monday."] * 6)

#: Takes a turn's inputs, and gives the chat.
Turn = Callable[[dict[str, Any]], list[Any]]


class Chat(TypedDict):
    messages: Annotated[list[Any], add_messages]


class Model(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        call = {"name": "look_up", "args": {"order": len(messages)}, "id": f"c{len(messages)}"}
        is_asked = messages[-1].type == "human"
        reply = AIMessage("", tool_calls=[call]) if is_asked else AIMessage(f"{call} {_FILLER}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def look_up(order: int) -> str:
    """Say where an order is."""
    return f"{order}: {_FILLER}"


@contextmanager
def theirs(path: Path) -> Iterator[Turn]:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        agent: Any = create_agent(Model(), [look_up], checkpointer=saver)
        config = {"configurable": {"thread_id": "chat"}}
        yield lambda inputs: agent.invoke(inputs, config, durability="sync")["messages"]


@contextmanager
def ours(path: Path) -> Iterator[Turn]:
    graph = StateGraph(Chat).add_node("agent", as_node(create_agent(Model(), [look_up])))
    with SQLiteSaver(path) as saver:
        app = graph.set_entry_point("agent").compile(saver, multi_turn=True)
        yield lambda inputs: app.invoke(inputs, thread_id="chat").state["messages"]


def size_of(path: Path) -> int:
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path.stat().st_size


def measure(messages: int) -> Iterator[str]:
    """The rows of the table."""
    contenders = {"LangGraph on its SqliteSaver": theirs, "`as_node` on SQLiteSaver": ours}
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        paths = {name: Path(folder, f"{fn.__name__}.db") for name, fn in contenders.items()}
        turns = {name: stack.enter_context(fn(paths[name])) for name, fn in contenders.items()}
        for number in range(1, messages // 4 + 1):
            inputs = {"messages": [{"role": "user", "content": f"Where is order {number}?"}]}
            for name, turn in turns.items():
                began, used = perf_counter(), process_time()
                if len(turn(inputs)) != 4 * number:
                    raise RuntimeError(f"{name} has lost or repeated messages")
                times[name].append((perf_counter() - began, process_time() - used))
        for name, taken in times.items():
            wall, cpu = (median(each) * 1000 for each in zip(*taken[-_TIMED_TURNS:], strict=True))
            size = size_of(paths[name]) / 1e6
            yield f"| {messages} | {name} | {wall:.1f} ms | {cpu:.1f} ms | {size:.2f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, nargs="+", default=[40, 600])
    print("| messages | agent | a turn | of which CPU | file |\n| --- | --- | --- | --- | --- |")
    for messages in parser.parse_args().messages:
        print(*measure(messages), sep="\n")


if __name__ == "__main__":
    main()
