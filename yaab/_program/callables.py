"""The functions and objects that people give as nodes and routers, and how each is called."""

import re
import sys
from collections.abc import Callable
from functools import partial
from inspect import (
    CO_COROUTINE,
    CO_VARARGS,
    CO_VARKEYWORDS,
    Parameter,
    Signature,
    iscoroutinefunction,
    signature,
)
from types import FunctionType, MethodType
from typing import Any, Final

from ..exceptions import GraphBuildError

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Annotations are lazy there, and may name what only a type checker imports.
    _signature = partial(signature, annotation_format=Format.STRING)
else:
    _signature = signature

_VARIADIC: Final = CO_VARARGS | CO_VARKEYWORDS
_POSITIONAL: Final = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_METHODS: Final = ("invoke", "ainvoke")

# What LangGraph passes to a parameter of each name: its type there, and what to use here.
_INJECTED: Final = {
    "config": ("RunnableConfig", "ctx.thread_id, and ctx.deps for what you pass to invoke(deps=)"),
    "runtime": ("Runtime", "ctx.deps for runtime.context, and pass that to invoke(deps=)"),
    "store": ("BaseStore", "ctx.deps for a store that you pass to invoke(deps=)"),
    "writer": ("StreamWriter", "ctx.emit(data) for writer(data)"),
}


def is_runnable(given: Any) -> bool:
    """Whether it is called through `invoke` or `ainvoke`. One that is callable needs both."""
    if callable(given):
        return type(given) is not FunctionType and all(
            hasattr(type(given), method) for method in _METHODS
        )
    return any(callable(getattr(given, method, None)) for method in _METHODS)


def function_of(given: Any, *, prefer_async: bool) -> Callable[..., Any]:
    fn: Callable[..., Any] = given
    if type(given) is not FunctionType and is_runnable(given):
        is_awaited = hasattr(given, "ainvoke") and (prefer_async or not _has_sync_form(given))
        fn = given.ainvoke if is_awaited else given.invoke
    return fn


def _has_sync_form(runnable: Any) -> bool:
    # LangChain's wrappers of an async function have an `invoke` that only raises.
    wraps_async = getattr(runnable, "afunc", None) or getattr(runnable, "coroutine", None)
    return hasattr(runnable, "invoke") and (not wraps_async or bool(getattr(runnable, "func", 0)))


def is_async(fn: Any) -> bool:
    if type(fn) is FunctionType and not vars(fn):  # An attribute could mark it as async.
        return bool(fn.__code__.co_flags & CO_COROUTINE)
    while isinstance(fn, partial):
        fn = fn.func
    return iscoroutinefunction(fn) or iscoroutinefunction(type(fn).__call__)


def own_name(given: Any) -> str:
    """A function's name, an object's `name`, or else the name of its class."""
    while isinstance(given, partial) and not hasattr(given, "__name__"):
        given = given.func
    for attribute in "__name__", "name":
        if isinstance(name := getattr(given, attribute, None), str) and name:
            return name
    return type(given).__name__


def as_node(name: str, fn: Callable[..., Any]) -> tuple[Callable[..., Any], bool]:
    """`fn` as a function of the state, or of the state and the context, and which of the two."""
    if (accepted := _accepted_by(fn)) is None:
        return fn, False
    others = list(accepted.parameters.values())[1:]
    for parameter in _injected(fn, others):
        raise GraphBuildError(
            f"node {name!r} takes {parameter!r}, which is not passed here; take (state, ctx) "
            f"instead, and use {_INJECTED[parameter][1]}"
        )
    positional = [p for p in others if p.kind in _POSITIONAL]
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


def check_router(source: str, fn: Callable[..., Any]) -> None:
    if (accepted := _accepted_by(fn)) is None:
        return
    try:
        for parameter in _injected(fn, list(accepted.parameters.values())[1:]):
            raise TypeError(f"{parameter!r} is not passed here")
        accepted.bind(None)
    except TypeError as error:
        raise GraphBuildError(
            f"the router of {source!r} must take only (state): {error}; to choose by ctx.deps, "
            "have a node take (state, ctx) and return Command(goto=...)"
        ) from None


def _accepted_by(fn: Callable[..., Any]) -> Signature | None:
    """None if it takes just the state, as far as can be told."""
    # Most are this simple, and `signature` would take most of the time of compiling them.
    if type(fn) is FunctionType and not vars(fn):
        code = fn.__code__
        if code.co_argcount == 1 and not code.co_kwonlyargcount and not code.co_flags & _VARIADIC:
            return None
    try:
        return _signature(fn)
    except (TypeError, ValueError):  # Some built-ins do not say.
        return None


def _injected(fn: Callable[..., Any], parameters: list[Parameter]) -> list[str]:
    """Those that count on LangGraph to fill them in. They would get the context, or stay None."""
    is_method = type(fn) is MethodType and is_runnable(fn.__self__)
    bound = fn.keywords if isinstance(fn, partial) else {}
    names = []
    for parameter in parameters:
        name, default = parameter.name, parameter.default
        if name not in _INJECTED or name in bound:
            continue
        if name == "config":  # A Runnable does without its own.
            is_injected = default is Parameter.empty or (default is None and not is_method)
        else:
            is_injected = bool(re.search(rf"\b{_INJECTED[name][0]}\b", str(parameter.annotation)))
            # "runtime" is a fair name for the context.
            is_injected |= default is Parameter.empty and name != "runtime"
        if is_injected:
            names.append(name)
    return names
