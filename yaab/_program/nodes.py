"""A compiled node, and how its function is called."""

from collections.abc import Callable
from inspect import CO_VARARGS, CO_VARKEYWORDS, Parameter, iscoroutinefunction, signature
from types import FunctionType
from typing import Any, Final, Self

from ..exceptions import GraphBuildError
from .definition import Branch, Join, NodeOptions

_VARIADIC: Final = CO_VARARGS | CO_VARKEYWORDS


class Node:
    """It stands for a subgraph until `calling` gives it a function."""

    __slots__ = (
        "branch",
        "defer",
        "fn",
        "fn_for_send",
        "is_async",
        "is_plain",
        "is_subgraph",
        "joins",
        "name",
        "on_error",
        "on_error_for_send",
        "retry",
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
        self.retry, self.timeout, self.on_error_for_send, self.defer = options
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

    def calling(self, fn: Callable[..., Any], adapt: Callable[[Any], Any]) -> Self:
        self.fn_for_send, self.takes_context = _with_known_arguments(self.name, fn)
        self.fn = adapt(self.fn_for_send)
        self.is_async, self.is_plain, self.is_subgraph = is_async(fn), not self.takes_context, False
        return self


def is_async(fn: Any) -> bool:
    return iscoroutinefunction(fn) or iscoroutinefunction(type(fn).__call__)


def _with_known_arguments(name: str, fn: Callable[..., Any]) -> tuple[Callable[..., Any], bool]:
    """`fn` as a function of the state, or of the state and the context, and which of the two."""
    # Most nodes are this simple, and `signature` would take most of the time of compiling them.
    if type(fn) is FunctionType and not vars(fn):
        code = fn.__code__
        if code.co_argcount == 1 and not code.co_kwonlyargcount and not code.co_flags & _VARIADIC:
            return fn, False
    try:
        accepted = signature(fn)
    except (TypeError, ValueError):  # Some built-ins do not say.
        return fn, False
    others = list(accepted.parameters.values())[1:]
    positional = [p for p in others if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    by_position = bool(positional) and (
        positional[0].default is Parameter.empty or positional[0].name == "ctx"
    )
    by_name = not by_position and any(p.name == "ctx" for p in others)
    try:
        accepted.bind(*[None] * (1 + by_position), **({"ctx": None} if by_name else {}))
    except TypeError as error:
        raise GraphBuildError(f"node {name!r} must take (state) or (state, ctx): {error}") from None
    if by_name:
        return lambda state, ctx: fn(state, ctx=ctx), True
    return fn, by_position
