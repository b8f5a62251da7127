"""Provides what `--deps` names, for as long as a command runs nodes."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    contextmanager,
    suppress,
)
from contextvars import Context, copy_context
from inspect import isasyncgenfunction, isgeneratorfunction, isroutine, unwrap
from typing import Any

from .._run.loops import shared_loop
from .apps import load, users_code


@contextmanager
def deps_from(reference: str | None, on_loss: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """A context manager is entered. `on_loss` is called if an async one ends before its time."""
    if not reference:
        yield None
        return
    deps, stack = load(reference), ExitStack()
    with users_code(f"entering {reference} failed"):
        named = deps
        if _makes_a_manager(deps):
            named, deps = None, deps()
        if isinstance(deps, AbstractAsyncContextManager):
            deps = stack.enter_context(_on_the_nodes_loop(deps, on_loss))
        elif isinstance(deps, AbstractContextManager):
            deps = stack.enter_context(deps)
    try:
        # Many classes give nothing as they are entered, and are used as they are.
        yield named if deps is None else deps
    finally:
        # Our errors are not thrown in, as a generator with no `finally` would skip its clean-up.
        with users_code(f"{reference} failed"):
            stack.close()


def _makes_a_manager(found: Any) -> bool:
    """As `contextmanager` and `asynccontextmanager` leave it. Nodes get any other function."""
    return isroutine(found) and not _is_generating(found) and _is_generating(unwrap(found))


def _is_generating(function: Any) -> bool:
    return isgeneratorfunction(function) or isasyncgenfunction(function)


@contextmanager
def _on_the_nodes_loop(
    manager: AbstractAsyncContextManager[Any], on_loss: Callable[[], None]
) -> Iterator[Any]:
    """One task enters it and leaves it, as task groups require."""
    loop, is_over = shared_loop().loop, asyncio.Event()
    entered: Future[tuple[Any, Context]] = Future()

    async def hold() -> BaseException | None:
        try:
            async with manager as deps:
                entered.set_result((deps, copy_context()))
                await is_over.wait()
        except BaseException as error:  # The loop would swallow a SystemExit.
            if not entered.done():
                entered.set_exception(error)
            return error
        finally:
            if not is_over.is_set():
                on_loss()
        return None

    holding = asyncio.run_coroutine_threadsafe(hold(), loop)
    try:
        deps, variables = entered.result()
    except KeyboardInterrupt:
        holding.cancel()
        with suppress(BaseException):
            entered.result()
        raise
    tokens = [variable.set(value) for variable, value in variables.items()]
    try:
        yield deps
    finally:
        for token in tokens:
            token.var.reset(token)
        loop.call_soon_threadsafe(is_over.set)
        if (error := holding.result()) is not None:
            raise error
