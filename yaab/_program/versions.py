"""A graph's version, and what `compile` was told about the earlier ones."""

from collections.abc import Callable, Collection, Mapping
from inspect import iscoroutinefunction
from typing import Any, Final, NamedTuple, TypeAlias

from ..exceptions import GraphBuildError
from .states import State

Migrations: TypeAlias = Mapping[int, Callable[[State], Mapping[str, Any]]]

_MAX_VERSION: Final = 2**63 - 1


class Version(NamedTuple):
    number: int
    #: By the version that each starts from, in order.
    migrations: Migrations
    #: Today's name of each node that had another.
    renamed: Mapping[str, str]


FIRST_VERSION: Final = Version(1, {}, {})


def checked_version(number: Any, migrations: Any, renamed: Any, nodes: Collection[str]) -> Version:
    if type(number) is not int or not 1 <= number <= _MAX_VERSION:
        raise GraphBuildError(f"version is an int of at least 1, not {number!r:.40}")
    if number == 1 and migrations is None and renamed is None:
        return FIRST_VERSION
    migrations, renamed = _as_dict("migrations", migrations), _as_dict("renamed", renamed)
    for start, migration in migrations.items():
        if type(start) is not int or not 1 <= start < number:
            raise GraphBuildError(
                f"migrations has the key {start!r:.40}, but version is {number}; each key is the "
                "version that its function starts from, as in version=2, migrations={1: fn}"
            )
        if not callable(migration) or iscoroutinefunction(migration):
            raise GraphBuildError(
                f"the migration from version {start} must be a sync function, which takes the "
                "state as a dict and returns the new one"
            )
    current = {old: _current_name(old, renamed, nodes) for old in renamed}
    return Version(number, dict(sorted(migrations.items())), current)


def _as_dict(option: str, given: object) -> dict[Any, Any]:
    if not isinstance(given, Mapping | None):
        raise GraphBuildError(f"{option} is a dict, not {type(given).__name__}")
    return dict(given or {})


def _current_name(old: object, renamed: dict[Any, Any], nodes: Collection[str]) -> str:
    """A node may have been renamed more than once."""
    if not isinstance(old, str) or not isinstance(renamed[old], str):
        raise GraphBuildError("renamed maps each old name of a node to its new one, both as str")
    if old in nodes:
        raise GraphBuildError(
            f"renamed has {old!r} as an old name, but the graph still has such a node, so a thread "
            "that waits on it could mean either; write {old: new}, and do not use an old name again"
        )
    name = old
    for _ in renamed:
        name = renamed.get(name, name)
    if name not in nodes:
        raise GraphBuildError(
            f"renamed leads from {old!r} to {name!r}, which is no node of this graph; a node of a "
            "subgraph is renamed in that subgraph's own compile"
        )
    return str.__str__(name)
