"""Records a graph, for the libraries whose builders are spelled another way."""

from collections import defaultdict
from typing import Any

from benchmarks.libraries import START, Builder, Channels, Library, Node, State


class Sketch:
    def __init__(self, channels: Channels) -> None:
        self.channels = channels
        self.nodes: dict[str, Node] = {}
        self.edges: defaultdict[str, list[str]] = defaultdict(list)
        self.routers: dict[str, tuple[Any, dict[str, str]]] = {}
        self.scatter: Node | None = None  # gives the sends that start the run

    def add_node(self, name: str, fn: Node, /) -> None:
        self.nodes[name] = fn

    def add_edge(self, src: str, dst: str, /) -> None:
        self.edges[src].append(dst)

    def add_conditional_edges(self, src: str, router: Any, mapping: dict[str, str], /) -> None:
        if src == START:
            self.scatter = router
        else:
            self.routers[src] = router, mapping

    def after(self, node: str, state: Any) -> str:
        """The next node, in a graph that runs one at a time."""
        if node in self.routers:
            router, mapping = self.routers[node]
            return mapping[router(state)]
        [successor] = self.edges[node]
        return successor

    def fold(self, state: State, update: State) -> None:
        """Apply `update` in place, for a library that has no reducers."""
        for key, value in update.items():
            if self.channels[key] == "append":
                state[key].extend(value)
            else:
                state[key] = value


class SketchedLibrary(Library):
    def graph(self, channels: Channels) -> Builder:
        return Sketch(channels)

    def typed_graph(self, schema: type, output: type | None = None) -> Builder:
        hints = schema.__annotations__.items()
        reduced = {key for key, hint in hints if hasattr(hint, "__metadata__")}  # Annotated
        return Sketch({key: "append" if key in reduced else "last_value" for key, _ in hints})

    def async_node(self, node: Node) -> Node:
        return node
