"""A compiled node, and how its function is called."""

from collections.abc import Callable
from typing import Any, Self

from .callables import as_node, function_of, is_async
from .definition import Branch, Join, NodeOptions
from .placement import ANYWHERE, placement_for


class Node:
    """It stands for a subgraph until `calling` gives it a function."""

    __slots__ = (
        "branch",
        "defer",
        "fn",
        "fn_for_send",
        "inline",
        "is_async",
        "is_plain",
        "is_subgraph",
        "joins",
        "limit",
        "name",
        "on_error",
        "on_error_for_send",
        "on_error_placement",
        "placement",
        "retry",
        "router_placement",
        "successors",
        "takes_context",
        "timeout",
        "waits_after",
        "waits_before",
    )

    # A Send's argument is not the state that the schema describes, so it is passed as it is.
    fn: Any
    fn_for_send: Any

    def __init__(self, name: str, options: NodeOptions, adapt: Callable[[Any], Any]) -> None:
        self.name = name
        self.retry, self.timeout, self.on_error_for_send, self.defer, self.inline = options[:-1]
        self.limit = options.limit
        self.placement = self.router_placement = self.on_error_placement = ANYWHERE
        if options.on_error is not None and not is_async(options.on_error):
            self.on_error_placement = placement_for(self.inline)
        self.on_error = None if options.on_error is None else adapt(options.on_error)
        self.fn = self.fn_for_send = None
        self.is_subgraph = True
        self.is_async = self.takes_context = False
        #: Whether calling `fn` with the state is all that a first attempt takes.
        self.is_plain = False
        self.waits_before = self.waits_after = False
        self.successors: list[str] = []
        self.joins: list[Join] = []
        self.branch: Branch | None = None

    def calling(self, given: Any, adapt: Callable[[Any], Any], is_awaited: bool = False) -> Self:
        """`is_awaited` if the graph's callers are async."""
        # Only the async form can be stopped in time.
        fn = function_of(given, prefer_async=is_awaited or self.timeout is not None)
        self.fn_for_send, self.takes_context = as_node(self.name, fn)
        self.fn = adapt(self.fn_for_send)
        self.is_async, self.is_subgraph = is_async(fn), False
        self.is_plain = not self.takes_context and self.limit is None
        self.placement = ANYWHERE if self.is_async else placement_for(self.inline)
        return self
