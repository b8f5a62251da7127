"""What type checkers accept as nodes and routers. Only they import this."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import Field
from typing import Any, ClassVar, Protocol, TypeAlias, TypedDict, TypeVar

from pydantic import BaseModel

from .._program.definition import Definition
from .._program.limit import Limit
from .._program.retry import AnyRetryPolicy
from .._run.context import GraphContext

Given = TypeVar("Given", contravariant=True)
Deps = TypeVar("Deps", contravariant=True)


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


# No type says "some of the state's keys", so keys and values are checked only at run time.
_Update: TypeAlias = Mapping[str, Any] | BaseModel | _Dataclass | None
Result: TypeAlias = _Update | Awaitable[_Update]


# As protocols rather than Callables, these have short names in a checker's messages.
class _Takes(Protocol[Given]):
    def __call__(self, state: Given, /) -> Result: ...


class _TakesContext(Protocol[Given, Deps]):
    def __call__(self, state: Given, ctx: GraphContext[Deps], /) -> Result: ...


class _TakesContextByName(Protocol[Given, Deps]):
    def __call__(self, state: Given, /, *, ctx: GraphContext[Deps]) -> Result: ...


class _Invokable(Protocol):
    @property
    def invoke(self) -> Callable[..., Any]: ...


class _AsyncInvokable(Protocol):
    @property
    def ainvoke(self) -> Callable[..., Any]: ...


_Function: TypeAlias = _Takes[Given] | _TakesContext[Given, Deps] | _TakesContextByName[Given, Deps]

_Runnable: TypeAlias = _Invokable | _AsyncInvokable

Node: TypeAlias = _Function[Given, Deps] | _Runnable | Definition
Router: TypeAlias = Callable[[Given], Any] | _Runnable

# These take a plain dict, or a Send's argument that cannot be mistaken for a state. They have
# overloads of their own, since pyright would give a lambda's parameter any one type of a union.
PlainNode: TypeAlias = (
    _Function[dict[str, Any], Deps]
    | _Function[str, Deps]
    | _Function[int, Deps]
    | _Function[list[Any], Deps]
)
PlainRouter: TypeAlias = Callable[[dict[str, Any]], Any]

Targets: TypeAlias = Mapping[Any, str] | Iterable[str] | None


class NodeKeywords(TypedDict, total=False):
    """The keyword arguments of `add_node`."""

    retry: AnyRetryPolicy | None
    timeout: float | None
    on_error: Callable[..., Result] | None
    defer: bool
    inline: bool | None
    limit: Limit | None
