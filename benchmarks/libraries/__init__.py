"""What a workload needs from a graph library. Each module here supplies it for one API.

Only workers import those modules, as each needs its library installed.
"""

from abc import ABC, abstractmethod
from asyncio import Runner
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from benchmarks.contenders import Contender
from benchmarks.stores import Store

State = dict[str, Any]
Node = Callable[..., Any]
Router = Callable[[State], str]
Channels = Mapping[str, Literal["last_value", "append"]]

START, END = "__start__", "__end__"
STEP_LIMIT = 1_000_000
FULL_SYNC = "PRAGMA synchronous=FULL"


@dataclass(frozen=True)
class Setup:
    """The conditions of one repeat."""

    contender: Contender
    store: Store
    address: str
    loop: Runner | None  # present when the workload calls `ainvoke`
    cleanup: ExitStack


class Builder(Protocol):
    """The builder methods that all the libraries spell alike."""

    def add_node(self, name: str, fn: Node, /) -> object: ...

    def add_edge(self, src: str, dst: str, /) -> object: ...

    def add_conditional_edges(
        self, src: str, router: Any, mapping: dict[str, str], /
    ) -> object: ...


class App(ABC):
    """A compiled graph. The calls that run it return the state they ended in."""

    @abstractmethod
    def invoke(self, inputs: State, thread: str) -> State: ...

    @abstractmethod
    async def ainvoke(self, inputs: State, thread: str) -> State: ...

    @abstractmethod
    def resume(self, answer: object, thread: str) -> State: ...

    @abstractmethod
    def saved_state(self, thread: str) -> State: ...

    @abstractmethod
    def count_checkpoints(self, thread: str) -> int: ...

    def stream(self, inputs: State, thread: str, kind: str) -> list[object]:
        """The data of a run's events of one kind, "custom" or "update"."""
        raise NotImplementedError

    async def astream_updates(self, inputs: State, thread: str) -> list[object]:
        raise NotImplementedError


class Library(ABC):
    """A graph library with an open saver."""

    @abstractmethod
    def describe(self) -> str:
        """What is really running, for the report."""

    @abstractmethod
    def graph(self, channels: Channels) -> Builder: ...

    @abstractmethod
    def compile(self, graph: Any) -> App:
        """Compile so that each step is durable before the next starts."""

    @abstractmethod
    def asking_node(self, question: str, key: str) -> Node:
        """A node that pauses with `question`, then writes the answer to `key`."""

    @abstractmethod
    def put(self, thread: str, state: State) -> None:
        """Store a thread's first checkpoint through the saver alone."""

    @abstractmethod
    def get(self, thread: str) -> State: ...

    def router(self, route: Router) -> Callable[[State], Any]:
        """`route` in the form that the library runs fastest."""
        return route

    def typed_graph(self, schema: type, output: type | None = None) -> Builder:
        """`output` names the keys that a subgraph hands back, for a library that must be told."""
        raise NotImplementedError

    def send(self, node: str, arg: State) -> object:
        raise NotImplementedError

    def emitting_node(self, body: Callable[[Callable[[object], None]], State]) -> Node:
        """A node that calls `body` with the function that emits a custom event."""
        raise NotImplementedError

    def chat_messages(self) -> tuple[object, Any]:
        """The library's `add_messages`, and a pydantic class with `id` and `content` for it."""
        raise NotImplementedError
