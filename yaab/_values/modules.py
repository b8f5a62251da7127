"""Finds things in modules by stored names, which may be anything, without running any code.

Only dicts are read, so no `__getattr__`, descriptor, metaclass or lazy module is set off.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from itertools import compress, repeat
from pathlib import PurePath
from types import ModuleType
from typing import Any, TypeGuard

from .._distribution import PACKAGE
from ..exceptions import InvalidArgumentError, SerializationError

#: A module's globals.
Namespace = Mapping[str, Any]

SCRIPT_MODULES = ("__main__", "__mp_main__")

#: Their libraries import these on first use, so a program cannot be expected to have done so.
SDK_PACKAGES = (
    "anthropic.lib.streaming",
    "anthropic.types",
    "langchain_core.documents",
    "langchain_core.messages",
    "langchain_core.outputs",
    "langchain_core.prompt_values",
    "openai.lib.streaming",
    "openai.types",
    "pydantic.networks",
    "pydantic.types",
    "pydantic_ai.messages",
    "pydantic_ai.usage",
)

_globals_of = vars(ModuleType)["__dict__"].__get__
_attributes_of = vars(type)["__dict__"].__get__
_bases_of = vars(type)["__mro__"].__get__

_users_packages: set[str] = set()
_imported_at_compile: frozenset[str] | None = None
_warned_of: set[str] = set()


def allow_imports(*packages: str) -> None:
    """Let loading import these modules, and those inside them, to find a stored value's class.

    Loading otherwise looks only in modules that are imported already. This is for classes whose
    module a node imports when it runs:

        allow_imports("shop.models")

    Whoever can write to the store can then have any of those modules imported, so name only
    packages whose modules do nothing but define things.
    """
    for package in packages:
        if not isinstance(package, str) or not _is_importable(package):
            raise InvalidArgumentError(
                f"allow_imports takes names of packages, such as 'shop.models', not {package!r:.80}"
            )
    _users_packages.update(packages)


def is_class(thing: object) -> TypeGuard[type]:
    # isinstance would ask a proxy for its __class__.
    return issubclass(type(thing), type)


def classes_among(things: Iterable[Any]) -> list[type]:
    """The same test as `is_class`, with no call into Python for each of a module's globals."""
    things = list(things)
    return list(compress(things, map(type.__subclasscheck__, repeat(type), map(type, things))))


def members_of(cls: type) -> dict[str, Any]:
    """What `cls` and its bases define."""
    members: dict[str, Any] = {}
    for base in reversed(_bases_of(cls)):
        members |= _attributes_of(base)
    return members


def definers_of(cls: type, member: str) -> Iterator[type]:
    return (base for base in _bases_of(cls) if member in _attributes_of(base))


def namespace_of(module: str) -> Namespace | None:
    """None unless the module is imported."""
    found = sys.modules.get(module)
    return _globals_of(found) if issubclass(type(found), ModuleType) else None


def is_namespace_of(module: str, namespace: Namespace) -> bool:
    """Whether these are the module's globals. A script also goes by the name it is imported by."""
    name = namespace.get("__name__")
    if name not in SCRIPT_MODULES:
        return name == module
    if module in SCRIPT_MODULES or module == getattr(namespace.get("__spec__"), "name", None):
        return True
    return module.rpartition(".")[2] == PurePath(namespace.get("__file__") or "?").stem


def class_in(namespace: Namespace | None, qualified_name: str) -> type | None:
    """The way leads through classes only."""
    found = None
    for name in qualified_name.split("."):
        found = None if namespace is None else namespace.get(name)
        if not is_class(found):
            return None
        namespace = _attributes_of(found)
    return found


def is_in_an_sdk(module: str) -> bool:
    return _is_within(module, SDK_PACKAGES)


def may_import(module: str) -> bool:
    return _is_importable(module) and _is_within(module, (*SDK_PACKAGES, *_users_packages))


def import_allowed(module: str) -> Namespace | None:
    """None if it is not allowed, or if there is no such module."""
    if not may_import(module):
        return None
    parent = module.rpartition(".")[0]
    # The import system would ask a parent that is no package for its __path__.
    if may_import(parent) and "__path__" not in (import_allowed(parent) or ()):
        return None
    try:
        if module not in sys.modules:
            import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and _is_within(module, (str(error.name),)):
            return None
        raise SerializationError(f"importing {module} to load a value raised {error!r}") from error
    return namespace_of(module)


def note_compile() -> None:
    """What is imported by now is what a new process will have when it loads a thread."""
    global _imported_at_compile
    _imported_at_compile = frozenset(sys.modules)


def is_late(cls: type) -> bool:
    """Whether saving an instance is still to be warned of."""
    module = cls.__module__
    return not (
        _imported_at_compile is None
        or module in _imported_at_compile
        or module in _warned_of
        or module not in sys.modules
        or may_import(module)
    )


def warn_if_late(cls: type) -> None:
    if is_late(cls):
        module = cls.__module__
        warnings.warn(
            f"saving a {cls.__qualname__}, whose module {module} was first imported after "
            "compile(), so a new process may be unable to load it; import the module before "
            f"compile(), or call {PACKAGE}.graph.allow_imports({module!r})",
            RuntimeWarning,
            stacklevel=1,
        )
        _warned_of.add(module)


def _is_importable(module: str) -> bool:
    # Importing a package's __main__ runs its command line.
    return all(part.isidentifier() and part not in SCRIPT_MODULES for part in module.split("."))


def _is_within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)
