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

from ..exceptions import InvalidArgumentError
from ..graph import CompiledGraph, MemorySaver, StateGraph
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


def load_graph(reference: str) -> CompiledGraph:
    found = load(reference)
    with users_code(f"building {reference} failed"):
        found = found() if isroutine(found) else found
        found = found.compile() if isinstance(found, StateGraph) else found
    if not isinstance(found, CompiledGraph):
        raise CommandError(f"{reference} is a {type(found).__name__}, not a graph")
    return found


def load_with_store(arguments: Namespace) -> CompiledGraph:
    if arguments.store is None:
        for flag in ("table", "prefix", "ttl", "timeout"):
            if vars(arguments)[flag] is not None:
                raise InvalidArgumentError(f"--{flag} needs --store")
    app = load_graph(arguments.app)
    if arguments.store is not None:
        app.checkpointer = Place(arguments).open()
    elif isinstance(app.checkpointer, MemorySaver):
        raise CommandError(
            f"{arguments.app} keeps its threads in memory; compile it with a saver, or give --store"
        )
    return app
