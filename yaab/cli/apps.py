"""Imports the graph that MODULE:APP names."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from importlib import import_module
from inspect import isroutine
from pathlib import Path
from typing import Any

from .._core import engine
from .._needs import Work
from .._run.drivers import drive
from .._storage.loading import Checkpoint, check_thread_id
from ..exceptions import InvalidArgumentError, YaabError
from ..graph import CompiledGraph, MemorySaver, StateGraph
from .fetching import UnknownThread
from .stores import Place
from .terminal import CommandError, show_traceback


@contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Keep what it prints out of our output, and show its exceptions in full."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except CommandError:
        raise
    except Exception as error:
        show_traceback(error)
        raise CommandError(failure) from None


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """The runtime's own errors need no traceback. The user's validators and classes may raise."""
    refusal = None
    with users_code(failure):
        try:
            yield
        except YaabError as error:
            refusal = error
    if refusal is not None:
        raise refusal


def load(reference: str) -> Any:
    module_name, _, attribute = reference.rpartition(":")
    is_file = module_name.endswith(".py")
    is_module = all(module_name.split("."))
    if not (is_file or is_module) or not all(map(str.isidentifier, attribute.split("."))):
        raise InvalidArgumentError(f"expected MODULE:NAME, such as shop:app, not {reference!r}")
    # `python -m` looks in the current folder, but an installed script does not.
    folders = [os.getcwd()]
    if is_file:
        file = Path(module_name)
        if not file.is_file():
            raise CommandError(f"no such file: {module_name!r}")
        # Stored values name their classes by module, so the file gets its ordinary name.
        folder, module_name = file.resolve().parent, file.stem
        while (folder / "__init__.py").is_file():
            folder, module_name = folder.parent, f"{folder.name}.{module_name}"
        folders.insert(0, str(folder))
    sys.path[:0] = folders
    with users_code(f"importing {module_name!r} failed"):
        try:
            module = import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
            raise CommandError(f"there is no module {module_name!r} here") from None
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        graphs = [k for k, v in vars(module).items() if isinstance(v, CompiledGraph | StateGraph)]
        hint = f"; its graphs are: {', '.join(graphs)}" if graphs else ""
        raise CommandError(f"{module_name!r} has no {attribute!r}{hint}") from None


def load_graph(reference: str, name: str | None = None) -> CompiledGraph:
    found = load(reference)
    with users_code(f"building {reference} failed"):
        found = found() if isroutine(found) else found
        found = found.compile(name=name) if isinstance(found, StateGraph) else found
    if not isinstance(found, CompiledGraph):
        raise CommandError(f"{reference} is a {type(found).__name__}, not a graph")
    if name is not None and found.name != name:
        has = "no name" if found.name is None else f"the name {found.name!r}"
        raise InvalidArgumentError(
            f"{reference} was compiled with {has}; --name is for a StateGraph"
        )
    return found


def load_with_store(arguments: Namespace) -> CompiledGraph:
    if arguments.store is None:
        for flag in ("table", "prefix", "ttl", "timeout"):
            if vars(arguments)[flag] is not None:
                raise InvalidArgumentError(f"--{flag} needs --store")
    app = load_graph(arguments.app, arguments.name)
    if arguments.store is not None:
        app.checkpointer = Place(arguments).open()
    elif isinstance(app.checkpointer, MemorySaver):
        raise CommandError(
            f"{arguments.app} keeps its threads in memory; compile it with a saver, or give --store"
        )
    return app


def require_name(app: CompiledGraph, what: str) -> None:
    if app.name is None:
        raise InvalidArgumentError(
            f"{what} needs a graph with a name, by which workers know their threads; give a "
            "StateGraph one with --name, or use compile(name=)"
        )


def newest_of(app: CompiledGraph, thread_id: str) -> Checkpoint:
    if (checkpoint := app.runtime.storage.load(check_thread_id(thread_id))) is None:
        raise UnknownThread(thread_id)
    return checkpoint


def raw_of(app: CompiledGraph, value: Any) -> Any:
    """A loaded value as it is stored, so that it is printed, and masked, as `show` does it."""

    def converting() -> Work[Any]:
        yield from ()
        return engine.to_raw(value)

    return drive(app.runtime.with_classes(converting()))
