"""Every public name has a docstring that somebody wrote for it."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import yaab.exceptions
import yaab.graph
from yaab import _core, _reference

CORE_FUNCTIONS = [
    *("advance_superstep", "backend", "decode_checkpoint", "encode_checkpoint"),
    *("plan_supersteps", "reduce_channel"),
]


def is_documented(thing):
    """Python makes up a docstring for a dataclass or a NamedTuple, from its signature."""
    text = (thing.__doc__ or "").strip()
    return bool(text) and not (inspect.isclass(thing) and text.startswith(f"{thing.__name__}("))


def undocumented(thing):
    if not is_documented(thing):
        yield thing.__name__
    for cls in getattr(thing, "__mro__", ()):
        if cls is thing or cls.__module__.startswith("yaab."):
            for name, member in vars(cls).items():
                is_code = inspect.isroutine(member) or isinstance(member, property)
                if is_code and not name.startswith("_") and not is_documented(member):
                    yield f"{cls.__name__}.{name}"


def test_every_public_name_has_a_docstring():
    public = [
        *(getattr(yaab.graph, name) for name in yaab.graph.__all__ if name not in ("START", "END")),
        *(cls for _, cls in inspect.getmembers(yaab.exceptions, inspect.isclass)),
        *(getattr(_core, name) for name in CORE_FUNCTIONS),
        _reference.encode_checkpoint,
    ]
    assert [name for thing in public for name in undocumented(thing)] == []


def test_a_docstring_that_is_missing_inherited_or_made_up_is_noticed():
    class Pair(NamedTuple):
        left: int

    @dataclass
    class Context(yaab.graph.GraphContext):
        def emit(self, data): ...

        @property
        def size(self): ...

        @cached_property
        def weight(self): ...

    assert [*undocumented(Pair)] == ["Pair"]
    assert [*undocumented(Context)] == ["Context", "Context.emit", "Context.size", "Context.weight"]
