"""The users' classes that may be saved, and the names that they are saved under."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import (
    Any,
    ForwardRef,
    NamedTuple,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from ..exceptions import SerializationError
from .standard import Form, standard_form
from .structures import is_model_class, structure_form
from .tags import Code, Tag

ClassT = TypeVar("ClassT", bound=type)

_PLAIN = (type(None), bool, int, float, str, bytes, list)
_SCRIPT_MODULES = ("__main__", "__mp_main__")
# Our own classes are stored as "yaab:Name", whichever module and package they are in.
_OUR_MODULES = __name__.rsplit(".", 2)[0] + "."
_OUR_STORED_MODULE = "yaab"


class Shape(NamedTuple):
    """What csrc/core/structures.c needs to know of a dataclass or a model. It reads by position."""

    cls: type
    tag: Tag
    fields: tuple[str, ...]
    sorted_fields: tuple[str, ...]
    has_private: bool


class Known(NamedTuple):
    cls: type
    name: str
    tag: Tag
    form: Form
    shape: Shape | None


_by_class: dict[type, Known] = {}
_by_name: dict[str, Known] = {}

#: By class and by Tag. Only a class that its name stands for at present is in here.
SHAPES: dict[type | Tag, Shape] = {}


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

    Enums, NamedTuples, dataclasses and pydantic models need nothing more. Any other class needs
    `encode`, which turns an instance into values that can be saved, and `decode`, its inverse.
    `name` replaces `module:QualifiedName` in stored data, so that the class can move.
    """
    if cls is None:
        return partial(register_type, name=name, encode=encode, decode=decode)
    if not isinstance(cls, type):
        raise SerializationError(f"register_type takes a class, not {cls!r}")
    if cls in _PLAIN or standard_form(cls):
        raise SerializationError(f"{cls.__name__} is saved already, and cannot be registered")
    if encode is not None and decode is not None:
        _remember(cls, name, _custom_form(cls, encode, decode))
    elif encode is None and decode is None and (form := structure_form(cls)):
        _remember(cls, name, form)
        _register_fields(cls, set())
    else:
        raise SerializationError(
            f"register_type({cls.__qualname__}) needs both encode= and decode=; only enums, "
            "NamedTuples, dataclasses and pydantic models can do without them"
        )
    return cls


def register_annotations(annotation: Any, seen: set[int] | None = None) -> None:
    """Register every enum, NamedTuple, dataclass and model that `annotation` leads to."""
    seen = set() if seen is None else seen
    if isinstance(annotation, Enum):
        annotation = type(annotation)
    if origin := get_origin(annotation):
        for part in (origin, *get_args(annotation)):
            register_annotations(part, seen)
    elif id(annotation) not in seen:
        seen.add(id(annotation))
        if isinstance(annotation, type):
            if known := _by_class.get(annotation):
                _give_name(known)
            elif form := structure_form(annotation):
                _remember(annotation, None, form)
            _register_fields(annotation, seen)
        # Type aliases, NewTypes and TypeVars.
        for attribute in ("__value__", "__supertype__", "__bound__"):
            if target := getattr(annotation, attribute, None):
                register_annotations(target, seen)


def annotations_of(cls: type) -> dict[str, Any]:
    """The annotations of `cls` and its bases, less those that name something out of reach."""
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        for name, annotation in getattr(base, "__annotations__", {}).items():
            module = annotation.__forward_module__ if type(annotation) is ForwardRef else None
            holder = type("Holder", (), {"__annotations__": {name: annotation}})
            scope = getattr(sys.modules.get(module or base.__module__), "__dict__", {})
            with suppress(NameError, AttributeError, TypeError):
                found |= get_type_hints(holder, scope, {cls.__name__: cls}, include_extras=True)
    return found


def known_class(cls: type) -> Known | None:
    """How to save an instance of `cls`."""
    known = _by_class.get(cls) or _inherit(cls)
    if known is not None:
        # Of two classes with one name, what was just saved must come back as it was.
        _give_name(known)
    return known


def known_name(name: str) -> Known | None:
    """How to load what was saved under `name`. Only classes that exist already are considered."""
    if name in _by_name:
        return _by_name[name]
    candidates = {_name_of(cls): cls for known in list(_by_class) for cls in _family(known)}
    cls = candidates.get(name)
    module, _, qualified = name.partition(":")
    if cls is None and module.startswith("yaab.graph."):
        # Format 2 names most of our own classes by the module that they were in.
        cls = candidates.get(f"{_OUR_STORED_MODULE}:{qualified}")
    if cls is None:
        # A script's classes get another module name when it is imported, and the reverse.
        namesakes = [
            cls
            for cls in candidates.values()
            if cls.__qualname__ == qualified
            and (module in _SCRIPT_MODULES or cls.__module__ in _SCRIPT_MODULES)
        ]
        cls = namesakes[0] if len(namesakes) == 1 else None
    return None if cls is None else known_class(cls)


def _name_of(cls: type) -> str:
    is_ours = str(cls.__module__).startswith(_OUR_MODULES)
    return f"{_OUR_STORED_MODULE if is_ours else cls.__module__}:{cls.__qualname__}"


def _family(cls: type) -> Iterator[type]:
    yield cls
    subclass: type
    for subclass in type.__subclasses__(cls):
        yield from _family(subclass)


def _remember(cls: type, name: str | None, form: Form) -> None:
    name = name or _name_of(cls)
    tag, shape = Tag.of(form.code, name), None
    if form.fields is not None:
        has_private = bool(getattr(cls, "__private_attributes__", None))
        shape = Shape(cls, tag, form.fields, tuple(sorted(form.fields)), has_private)
    SHAPES.pop(cls, None)
    _by_class[cls] = Known(cls, name, tag, form, shape)
    _give_name(_by_class[cls])


def _give_name(known: Known) -> None:
    displaced = _by_name.get(known.name, known)
    if displaced is not known:
        SHAPES.pop(displaced.cls, None)
        SHAPES.pop(displaced.tag, None)
    _by_name[known.name] = known
    if known.shape is not None:
        SHAPES[known.cls] = SHAPES[known.tag] = known.shape


def _register_fields(cls: type, seen: set[int]) -> None:
    if is_model_class(cls):
        annotations = [field.annotation for field in cls.__pydantic_fields__.values()]
    else:
        annotations = list(annotations_of(cls).values())
    for annotation in annotations:
        register_annotations(annotation, seen)


def _inherit(cls: type) -> Known | None:
    base = next(filter(None, map(_by_class.get, cls.__mro__)), None)
    if base is None or base.form.code is Code.CUSTOM:
        return base
    return _by_class[register_type(cls)] if structure_form(cls) else None


def _custom_form(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> Form:
    def split(value: Any) -> tuple[Any]:
        if type(value) is not cls and type(decode(encode(value))) is not type(value):
            raise SerializationError(
                f"a {type(value).__qualname__} would come back as another class; "
                "give it its own register_type(encode=, decode=)"
            )
        return (encode(value),)

    def join(data: Any) -> Any:
        try:
            return decode(data)
        except MemoryError:
            raise
        except Exception as error:
            raise SerializationError(f"decode= of {cls.__qualname__} raised {error!r}") from error

    return Form(Code.CUSTOM, split, join)
