"""The classes that were registered, and the names that classes are saved under."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from typing import Any, TypeVar, get_args, get_origin, overload
from weakref import WeakKeyDictionary

from ..exceptions import SerializationError
from .generics import origin_of
from .hints import aliased_by, hints_of
from .modules import SCRIPT_MODULES
from .randomised import SteadyCodec
from .standard import Form, standard_form
from .structures import is_model_class, kind_of
from .tags import Code

ClassT = TypeVar("ClassT", bound=type)

_PLAIN = (type(None), bool, int, float, str, bytes, list)
# Our own classes are stored as "yaab:Name", whichever module and package they are in.
_OUR_MODULES = __name__.rsplit(".", 2)[0] + "."
OUR_STORED_MODULE = "yaab"

# Weak, because Streamlit defines a script's classes again at every click.
_names: WeakKeyDictionary[type, str] = WeakKeyDictionary()
_encoded: dict[type, Form] = {}
_by_name: dict[str, type] = {}

#: Each is called when what was worked out from the registrations may no longer hold.
ON_CHANGE: list[Callable[[], None]] = []


@overload
def register_type(
    cls: ClassT,
    *,
    name: str | None = None,
    encode: Callable[[Any], Any] | None = None,
    decode: Callable[[Any], Any] | None = None,
) -> ClassT: ...
@overload
def register_type(
    *,
    name: str | None = None,
    encode: Callable[[Any], Any] | None = None,
    decode: Callable[[Any], Any] | None = None,
) -> Callable[[ClassT], ClassT]: ...
def register_type(
    cls: type | None = None,
    *,
    name: str | None = None,
    encode: Callable[[Any], Any] | None = None,
    decode: Callable[[Any], Any] | None = None,
) -> Any:
    """Allow instances of `cls` and of its subclasses in saved state. Works as a decorator too.

    An enum, NamedTuple, dataclass or pydantic model needs this only if it is defined inside a
    function, or if its saver has `registered_only=True`. Any other class needs `encode`, which
    turns an instance into values that can be saved, and `decode`, its inverse.
    `name` replaces `module:QualifiedName` in stored data, so that the class can move.
    """
    if cls is None:
        return partial(register_type, name=name, encode=encode, decode=decode)
    if not isinstance(cls, type):
        raise SerializationError(f"register_type takes a class, not {cls!r}")
    if cls in _PLAIN or standard_form(cls):
        raise SerializationError(f"{cls.__name__} is saved already, and cannot be registered")
    if encode is not None and decode is not None:
        _encoded[cls] = _custom_form(cls, encode, decode)
    elif encode is None and decode is None and kind_of(cls):
        _encoded.pop(cls, None)
    else:
        raise SerializationError(
            f"register_type({cls.__qualname__}) needs both encode= and decode=; only enums, "
            "NamedTuples, dataclasses and pydantic models can do without them"
        )
    _names[cls] = name or natural_name(cls)
    _by_name[_names[cls]] = cls
    _announce_change()
    if cls not in _encoded:
        _register_fields(cls, {}, [])
    return cls


def register_annotations(annotation: Any) -> list[type]:
    """Register every enum, NamedTuple, dataclass and model that `annotation` leads to.

    Returns the registered classes that it leads to, new or not.
    """
    found: list[type] = []
    _register(annotation, {}, found)
    return found


def natural_name(cls: type) -> str:
    is_ours = str(cls.__module__).startswith(_OUR_MODULES)
    return f"{OUR_STORED_MODULE if is_ours else cls.__module__}:{cls.__qualname__}"


def name_of(cls: type) -> str:
    return _names.get(cls) or natural_name(cls)


def is_registered(cls: type) -> bool:
    """Whether `cls` itself is, rather than a base."""
    return cls in _names


def registered_base(cls: type) -> type | None:
    """The nearest registered class that `cls` is or derives from."""
    return next(filter(_names.__contains__, cls.__mro__), None)


def encoded_form(cls: type) -> Form | None:
    return _encoded.get(cls)


def claim_name(cls: type) -> None:
    """Register `cls`, and make it the one that its name stands for."""
    name = _names.setdefault(cls, natural_name(cls))
    if _by_name.setdefault(name, cls) is not cls:
        _by_name[name] = cls
        _announce_change()


def registered_as(name: str) -> type | None:
    return _by_name.get(name)


def among_registered(name: str) -> type | None:
    """A registered class or a subclass of one, by a name that it has or could have had."""
    registered = filter(None, (reference() for reference in _names.keyrefs()))
    candidates = {natural_name(cls): cls for known in registered for cls in _family(known)}
    module, _, qualified = name.partition(":")
    if name in candidates:
        return candidates[name]
    if module.startswith("yaab.graph."):
        # Format 2 names most of our own classes by the module that they were in.
        return candidates.get(f"{OUR_STORED_MODULE}:{qualified}")
    # A script's classes get another module name when it is imported, and the reverse.
    namesakes = [
        cls
        for cls in candidates.values()
        if cls.__qualname__ == qualified
        and (module in SCRIPT_MODULES or cls.__module__ in SCRIPT_MODULES)
    ]
    return namesakes[0] if len(namesakes) == 1 else None


def _announce_change() -> None:
    for call in ON_CHANGE:
        call()


def _family(cls: type) -> Iterator[type]:
    yield cls
    subclass: type
    for subclass in type.__subclasses__(cls):
        yield from _family(subclass)


def _register(annotation: Any, seen: dict[int, Any], found: list[type]) -> None:
    if isinstance(annotation, Enum):
        annotation = type(annotation)
    if origin := get_origin(annotation):
        for part in (origin, *get_args(annotation)):
            _register(part, seen, found)
    elif id(annotation) not in seen:
        seen[id(annotation)] = annotation
        if isinstance(annotation, type):
            if annotation in _names or kind_of(annotation):
                claim_name(annotation)
                found.append(annotation)
            _register_fields(annotation, seen, found)
        # Type aliases, NewTypes and TypeVars.
        bounds = (getattr(annotation, name, None) for name in ("__supertype__", "__bound__"))
        for target in filter(None, (aliased_by(annotation), *bounds)):
            _register(target, seen, found)


def _register_fields(cls: type, seen: dict[int, Any], found: list[type]) -> None:
    if is_model_class(cls):
        annotations = [field.annotation for field in cls.__pydantic_fields__.values()]
        annotations.append(origin_of(cls))
    else:
        annotations = list(hints_of(cls).values())
    for annotation in annotations:
        _register(annotation, seen, found)


def _custom_form(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> Form:
    codec = SteadyCodec(encode, decode)

    def split(value: Any) -> tuple[Any]:
        if type(value) is not cls and type(decode(encode(value))) is not type(value):
            raise SerializationError(
                f"a {type(value).__qualname__} would come back as another class; "
                "give it its own register_type(encode=, decode=)"
            )
        return (codec.encode(value),)

    def join(data: Any) -> Any:
        try:
            return codec.decode(data)
        except MemoryError:
            raise
        except Exception as error:
            raise SerializationError(f"decode= of {cls.__qualname__} raised {error!r}") from error

    return Form(Code.CUSTOM, split, join)
