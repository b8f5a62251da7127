"""A graph as its builder collects it, before it is checked as a whole."""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from .channel import Channel
from .limit import Limit
from .retry import AnyRetryPolicy


class NodeOptions(NamedTuple):
    retry: AnyRetryPolicy | None = None
    timeout: float | None = None
    on_error: Callable[..., Any] | None = None
    defer: bool = False
    inline: bool | None = None
    limit: Limit | None = None


NO_OPTIONS: Final = NodeOptions()


class Branch(NamedTuple):
    #: Until the graph is compiled, it may be an object with `invoke` or `ainvoke`.
    router: Any
    mapping: dict[Hashable, str]


class Join(NamedTuple):
    sources: tuple[str, ...]
    target: str

    @property
    def key(self) -> str:
        """Its name in a snapshot."""
        return json.dumps([self.sources, self.target])


@dataclass(eq=False, repr=False)
class Definition:
    state_schema: Any = None
    input_schema: Any = None
    output_schema: Any = None
    channels: dict[str, Channel] = field(default_factory=dict)
    #: A function, a compiled graph, or an object with `invoke` or `ainvoke`.
    nodes: dict[str, Any] = field(default_factory=dict)
    options: dict[str, NodeOptions] = field(default_factory=dict)
    edges: dict[str, list[str]] = field(default_factory=dict)
    conditional: dict[str, Branch] = field(default_factory=dict)
    joins: list[Join] = field(default_factory=list)
