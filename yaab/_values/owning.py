"""Works out which classes are a graph's own: those that its schema and its functions mean."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from inspect import currentframe, unwrap
from types import FunctionType, MethodType
from typing import Any

from .catalog import COMMON, Catalog
from .classes import is_registered, name_of, natural_name, register_annotations
from .modules import Namespace, classes_among, is_class, note_compile
from .structures import kind_of


def catalog_for(
    schemas: Iterable[Any], callables: Iterable[Any], subgraphs: Iterable[Catalog]
) -> Catalog:
    """For a graph that is being compiled. The classes in its schemas are registered."""
    note_compile()
    in_schema = [cls for schema in filter(None, schemas) for cls in register_annotations(schema)]
    in_reach: list[type] = []
    namespaces: dict[int, Namespace] = {}
    for function in filter(None, map(_function_of, callables)):
        namespaces[id(function.__globals__)] = function.__globals__
        if function.__closure__:
            in_reach += filter(is_registered, _classes_in_closure(function))
    if (compiling := _module_under_way()) is not None:
        namespaces[id(compiling)] = compiling

    for key, namespace in list(namespaces.items()):
        defined = list(_classes_defined_in(namespace))
        # These cannot be looked up in the namespace by the names that they are stored under.
        in_reach += (cls for cls in defined if name_of(cls) != natural_name(cls))
        if not defined:
            del namespaces[key]
    own = _by_name(in_reach)
    for catalog in subgraphs:
        own |= catalog.own
        namespaces |= {id(namespace): namespace for namespace in catalog.namespaces}
    own |= _by_name(in_schema)
    return Catalog(own, namespaces.values()) if own or namespaces else COMMON


def _function_of(call: Any) -> FunctionType | None:
    while type(call) in (partial, MethodType):
        call = call.func if type(call) is partial else call.__func__
    if type(call) is not FunctionType:
        call = vars(type(call)).get("__call__")
    elif hasattr(call, "__wrapped__"):
        call = unwrap(call)
    return call if type(call) is FunctionType else None


def _classes_in_closure(function: FunctionType) -> Iterator[type]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Its variable has no value yet.
            if is_class(cell.cell_contents):
                yield cell.cell_contents


def _module_under_way() -> Namespace | None:
    """The script or module whose top level has led to this call."""
    frame = currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return None if frame is None else frame.f_globals


def _classes_defined_in(namespace: Namespace) -> Iterator[type]:
    for cls in classes_among(namespace.values()):
        if cls.__module__ == namespace.get("__name__"):
            nested = classes_among(vars(cls).values())
            yield from (one for one in (cls, *nested) if is_registered(one) or kind_of(one))


def _by_name(classes: list[type]) -> dict[str, type]:
    """Less the names that several of them share, since none of those has the better claim."""
    named = {name_of(cls): cls for cls in classes}
    shared = {name_of(cls) for cls in classes if named[name_of(cls)] is not cls}
    return {name: cls for name, cls in named.items() if name not in shared}
