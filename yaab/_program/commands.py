"""What nodes and routers can return besides updates and names."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

Update: TypeAlias = dict[str, Any] | None

#: A task as snapshots hold it: a node's name, or {"node": name, "arg": value} for a Send.
Entry: TypeAlias = str | dict[str, Any]


@dataclass(frozen=True, slots=True)
class Send:
    """One task for `node`, which gets `arg` in place of the state."""

    node: str
    arg: Any


@dataclass(frozen=True, slots=True)
class Command:
    """An update, and where to go besides the node's edges: a name, a Send, or a list of them."""

    update: Update = None
    goto: Any = None


class Outcome(NamedTuple):
    """A task's result, where that is more than one update. It is stored as a list."""

    updates: list[Update]
    goto: list[Entry]


def name_of(entry: Entry) -> str:
    return entry if isinstance(entry, str) else str(entry["node"])


def updates_in(result: Any) -> list[Update]:
    """The updates of a finished task, as it is stored."""
    return [result] if result is None or type(result) is dict else list(result[0])
