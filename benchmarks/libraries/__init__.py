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
from benchmarks.stores import StoreKind

State = dict[str, Any]
Node = Callable[..., Any]
Router = Callable[[State], str]
Codec = tuple[Callable[[Any], bytes], Callable[[bytes], Any]]
Channels = Mapping[str, Literal["last_value", "append"]]

START, END = "__start__", "__end__"
STEP_LIMIT = 1_000_000
FULL_SYNC = "PRAGMA synchronous=FULL"


@dataclass(frozen=True)
class Setup:
    """The conditions of one repeat."""

    contender: Contender
    store: StoreKind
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
    def saved_state(self, thread: str) -> State: ...

    @abstractmethod
    def count_checkpoints(self, thread: str) -> int: ...

    async def ainvoke(self, inputs: State, thread: str) -> State:
        raise NotImplementedError

    async def asaved_state(self, thread: str) -> State:
        raise NotImplementedError

    def resume(self, answer: object, thread: str) -> State:
        raise NotImplementedError

    def stream(self, inputs: State, thread: str, kind: str) -> list[object]:
        """The data of a run's events of one kind, "custom" or "update"."""
        raise NotImplementedError

    async def astream_updates(self, inputs: State, thread: str) -> list[object]:
        raise NotImplementedError

    def bookmark(self, thread: str, step: int) -> object:
        """What `state_at` and `fork` take to find the checkpoint whose "step" key is `step`."""
        raise NotImplementedError

    def state_at(self, thread: str, bookmark: Any) -> State:
        raise NotImplementedError

    def history(self, thread: str, limit: int) -> list[State]:
        """Newest first."""
        raise NotImplementedError

    def update_state(self, thread: str, values: State) -> None:
        raise NotImplementedError

    async def ahistory(self, thread: str, limit: int) -> list[State]:
        raise NotImplementedError

    async def aupdate_state(self, thread: str, values: State) -> None:
        raise NotImplementedError

    async def afork(self, thread: str, to: str) -> str:
        """Branch off the newest step."""
        raise NotImplementedError

    def abandon(self, threads: list[str]) -> Callable[[], list[State]]:
        """Make the threads' first steps look abandoned. Returns what finishes them all."""
        raise NotImplementedError

    def fork(self, thread: str, bookmark: Any, to: str) -> str:
        """Branch off an old step. Returns the thread whose newest state is now that step's."""
        raise NotImplementedError


class Library(ABC):
    """A graph library with an open saver. It need only implement what its rows call."""

    # A program that imports the library and compiles one node, with a saver in memory. Its last
    # line runs the node, and sets `step` to the result, 1.
    first_run = ""

    @abstractmethod
    def describe(self) -> str:
        """What is really running, for the report."""

    def graph(self, channels: Channels) -> Builder:
        raise NotImplementedError

    def compile(self, graph: Any) -> App:
        """Compile so that each step is durable before the next starts."""
        raise NotImplementedError

    def asking_node(self, question: str, key: str) -> Node:
        """A node that pauses with `question`, then writes the answer to `key`."""
        raise NotImplementedError

    def put(self, thread: str, state: State) -> None:
        """Store a thread's first checkpoint through the saver alone."""
        raise NotImplementedError

    def get(self, thread: str) -> State:
        raise NotImplementedError

    async def aput(self, thread: str, state: State) -> None:
        raise NotImplementedError

    async def aget(self, thread: str) -> State:
        raise NotImplementedError

    def delete(self, thread: str) -> None:
        raise NotImplementedError

    def list_threads(self, limit: int, after: str) -> list[str]:
        raise NotImplementedError

    def prune(self, thread: str, keep: int) -> None:
        """Drop all but that many of the newest steps."""
        raise NotImplementedError

    def codec(self) -> Codec:
        """What a saver calls to store a whole state, and to load it."""
        raise NotImplementedError

    def value_codec(self) -> Codec:
        """The same for a bare value. Its decoding is the floor of a load."""
        raise NotImplementedError

    def router(self, route: Router) -> Callable[[State], Any]:
        """`route` in the form that the library runs fastest."""
        return route

    def compile_for_turns(self, graph: Any) -> App:
        """`compile`, so that each call goes on from the state that the last one left."""
        return self.compile(graph)

    def compile_inline(self, graph: Any) -> App:
        """`compile`, with sync nodes kept on the caller's event loop."""
        raise NotImplementedError

    def async_node(self, node: Node) -> Node:
        """`node` in the form that the library runs fastest under `ainvoke`."""

        async def run(state: State) -> object:
            return node(state)

        return run

    def register(self, *classes: type) -> None:  # noqa: B027
        """Declare the classes that a state holds, for a library that must be told."""

    def typed_graph(self, schema: type, output: type | None = None) -> Builder:
        """`output` names the keys that a subgraph hands back, for a library that must be told."""
        raise NotImplementedError

    def send(self, node: str, arg: State) -> object:
        raise NotImplementedError

    def emitting_node(self, body: Callable[[Callable[[object], None]], State]) -> Node:
        """A node that calls `body` with the function that emits a custom event."""
        raise NotImplementedError

    def messages_reducer(self) -> object:
        """The library's `add_messages`, or the channel that takes its place."""
        raise NotImplementedError

    def message_class(self) -> Any:
        """A pydantic class with `id` and `content`, for that reducer."""
        raise NotImplementedError

    def with_idle_saver(self) -> "Library | None":
        """The same library on a saver that does nothing, where that is a row's floor."""
        return None
