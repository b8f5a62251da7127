"""Tells whether a stored thread's nodes are this graph's, for a graph that has no name."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache, partial
from types import CodeType
from typing import Any
from zlib import crc32

from .callables import own_name


class Roster:
    """`functions` is by node. A subgraph has its own roster there."""

    def __init__(self, functions: Mapping[str, Any]) -> None:
        self._functions = functions

    @cached_property
    def marks(self) -> dict[tuple[str, ...], str]:
        """By the path of each node at any depth, eight hex digits for that and its function."""
        return {
            path: f"{crc32(repr((path, name)).encode()):08x}" for path, name in self.named_nodes()
        }

    @cached_property
    def text(self) -> str:
        """All marks, as a snapshot holds them."""
        return "".join(self.marks.values())

    def named_nodes(self) -> Iterator[tuple[tuple[str, ...], str]]:
        for node, fn in self._functions.items():
            if isinstance(fn, Roster):
                yield (node,), ""
                yield from (((node, *path), name) for path, name in fn.named_nodes())
            else:
                yield (node,), _name_of(fn)


def marks_in(text: str) -> set[str]:
    return {text[start : start + 8] for start in range(0, len(text), 8)}


def _name_of(fn: Any) -> str:
    """Without its module, which is `__main__` in one process and has a name in the next."""
    while isinstance(fn, partial):
        fn = fn.func
    name = own_name(fn)
    if name == "<lambda>" and (code := getattr(fn, "__code__", None)):
        return _words_in(code)
    return name


@lru_cache(maxsize=1)  # Nodes that are made in a loop share their code.
def _words_in(code: CodeType) -> str:
    """A lambda goes by these. They stay the same in another Python."""
    return repr(sorted({*code.co_names, *code.co_freevars, *_strings_in(code.co_consts)}))


def _strings_in(constants: tuple[Any, ...]) -> Iterator[str]:
    for constant in constants:
        if type(constant) is str:
            yield constant
        elif type(constant) is tuple:
            yield from _strings_in(constant)
