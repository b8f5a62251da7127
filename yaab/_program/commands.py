"""What nodes and routers can return besides updates and names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Final,
    Generic,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypedDict,
    TypeVar,
)

#: As the source of an edge or a router, the start of a run.
START: Final = "__start__"
#: As the target of an edge or a router, the end of that branch.
END: Final = "__end__"

P = ParamSpec("P")
R = TypeVar("R")
if TYPE_CHECKING:  # A process that only reads a store would take milliseconds to import this.
    import typing_extensions

    Targets = typing_extensions.TypeVar("Targets", covariant=True, default=Any)
else:
    Targets = TypeVar("Targets")

Update: TypeAlias = dict[str, Any] | None

#: A task as snapshots hold it: a node's name, or {"node": name, "arg": value} for a Send.
#: sends.py says what that has if it shares a value with another.
Entry: TypeAlias = str | dict[str, Any]


@dataclass(frozen=True, slots=True)
class Send:
    """One task for `node`, which gets `arg` in place of the state.

    A router returns a list of these to map a node over items:

        lambda state: [Send("summarise", page) for page in state["pages"]]
    """

    node: str
    arg: Any

    @staticmethod
    def target(fn: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
        """Return `fn`, and tell a type checker that it takes a Send's argument, not the state.

        It is needed only where that argument has a class of its own:

            graph.add_node("summarise", Send.target(summarise))
        """
        return fn


@dataclass(frozen=True, slots=True)
class Command(Generic[Targets]):
    """What a node returns to update the state and to choose what runs next.

    `update` is what the node would otherwise return. `goto` is a node's name, a Send, or a list of
    them. These run next, as well as the nodes that the edges lead to.

    With `graph=Command.PARENT`, a node of a subgraph hands off: the subgraph ends after this
    superstep, and `update` and `goto` are for its parent.

    An annotation may list the targets for its readers, as `Command[Literal["pay", "mail"]]`.
    """

    PARENT: ClassVar[str] = "__parent__"

    update: Any = None
    goto: Any = None
    graph: str | None = None


class Handoff(TypedDict):
    """What the nodes that end a subgraph have for its parent, besides the subgraph's writes."""

    updates: list[dict[str, Any]]
    goto: list[Entry]


class Outcome(NamedTuple):
    """A task's result, where that is more than one update."""

    updates: list[Update]
    goto: Sequence[Entry] = ()
    #: The keys that a subgraph deleted. They go before its updates are folded.
    deleted: Sequence[str] = ()
    #: Whether it was read from the task's progress, so that there is no need to store it.
    is_stored: bool = False
    #: What a stream shows of a subgraph's writes, if that is not `updates`.
    shown: list[Update] | None = None
    handoff: Handoff | None = None


def name_of(entry: Entry) -> str:
    return entry if isinstance(entry, str) else str(entry["node"])
