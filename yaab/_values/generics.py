"""Names for parametrised models, from which a process that has not made the class can make it.

`Box[list[Item]]` is "shop:Box[list[shop:Item]]".
"""

import re
from collections import deque
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from .modules import definers_of, members_of

_BUILT_IN = (NoneType, bool, int, float, str, bytes, list, tuple, set, frozenset, dict, object)
_BY_NAME: dict[str, Any] = {cls.__name__: cls for cls in _BUILT_IN}
_BY_NAME |= {"Any": Any, "Union": Union, "...": ...}
_NAMES = {id(thing): name for name, thing in _BY_NAME.items()} | {id(UnionType): "Union"}
_TOKEN = re.compile(r"[\[\],]|[^\[\],]+")
_LONGEST_NAME = 1000
#: What pydantic calls while it parametrises a class.
_HOOKS = (
    *("__class_getitem__", "__init_subclass__", "__get_pydantic_core_schema__"),
    *("__pydantic_init_subclass__", "__pydantic_on_complete__", "model_parametrized_name"),
)
_HOOKLESS_PACKAGES = ("builtins", "typing", "pydantic", "abc", "enum")


def origin_of(cls: type) -> type | None:
    """The generic model that `cls` is a parametrisation of, if it is one."""
    origin: type | None = vars(cls).get("__pydantic_generic_metadata__", {}).get("origin")
    return origin


def spell(annotation: Any, name_of: Callable[[type], str | None]) -> str | None:
    """None if `make` could not make it again. `name_of` gives None for a class that cannot load."""
    if id(annotation) in _NAMES:
        return _NAMES[id(annotation)]
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        if not isinstance(annotation, type) or _has_hooks(annotation):
            return None
        if (origin := origin_of(annotation)) is None:
            name = name_of(annotation)
            return name if name and _TOKEN.fullmatch(name) and name not in _BY_NAME else None
        arguments = vars(annotation)["__pydantic_generic_metadata__"]["args"]
    elif id(origin) not in _NAMES:
        return None
    head, *rest = names = [spell(part, name_of) or "" for part in (origin, *arguments)]
    name = f"{head}[{','.join(rest)}]"
    return name if rest and all(names) and len(name) <= _LONGEST_NAME else None


def make(name: str, find: Callable[[str], type | None]) -> Any:
    """The inverse of `spell`, or None."""
    tokens = deque(_TOKEN.findall(name[:_LONGEST_NAME]))
    try:
        made = _take(tokens, find)
    except (LookupError, TypeError, RecursionError):
        return None
    return None if tokens else made


def _take(tokens: deque[str], find: Callable[[str], type | None]) -> Any:
    name = tokens.popleft()
    head: Any = _BY_NAME.get(name) or find(name)
    if head is None or (name not in _BY_NAME and _has_hooks(head)):
        raise LookupError(name)
    if not tokens or tokens[0] != "[":
        return head
    if name not in _BY_NAME and "__pydantic_generic_metadata__" not in members_of(head):
        raise LookupError(name)
    arguments = []
    while tokens.popleft() != "]":
        arguments.append(_take(tokens, find))
    return head[arguments[0] if len(arguments) == 1 else tuple(arguments)]


def _has_hooks(cls: type) -> bool:
    definers = [type(cls), *(base for hook in _HOOKS for base in definers_of(cls, hook))]
    return any(base.__module__.partition(".")[0] not in _HOOKLESS_PACKAGES for base in definers)
