"""Flat forms of the standard library's types."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta, timezone
from functools import cache, partial
from importlib import import_module
from itertools import chain
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from types import MappingProxyType
from typing import Any, NamedTuple

from ..exceptions import SerializationError
from .tags import Code, Parts, Tag


class Form(NamedTuple):
    code: Code
    split: Callable[[Any], Iterable[Any]]
    #: Takes what `split` gave, as arguments.
    join: Callable[..., Any]
    #: The keys of an ordinary instance's `__dict__`, if the native engine may use that directly.
    fields: tuple[str, ...] | None = None
    #: If it has slots in place of a `__dict__`, the descriptor of each of those fields.
    slots: tuple[Any, ...] = ()


#: By name, the modules of classes that are slow to import. Only a value of one has it imported.
_LATE_MODULES = {
    "Decimal": "decimal",
    "UUID": "uuid",
    "ZoneInfo": "zoneinfo",
    "TzInfo": "pydantic_core",
    "Url": "pydantic_core",
    "MultiHostUrl": "pydantic_core",
}


@cache
def _late_class(name: str) -> Any:
    return getattr(import_module(_LATE_MODULES[name]), name)


def interleave(mapping: Mapping[Any, Any]) -> Iterator[Any]:
    return chain.from_iterable(mapping.items())


def pair_up(*parts: Any) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


def text_of(part: Any) -> str:
    """For a stored part that nothing else would check."""
    if type(part) is not str:
        raise ValueError("a str was expected")
    return part


def core_url(kind: str, text: str) -> Any:
    """One of the two classes of pydantic_core that hold a parsed URL."""
    make = _late_class({"Url": "Url", "MultiHostUrl": "MultiHostUrl"}[kind])
    url = make(text)
    return url if str(url) == text else make(text, preserve_empty_path=True)


def _split_moment(moment: datetime | time) -> tuple[Any, ...]:
    return moment.replace(tzinfo=None).isoformat(), moment.tzinfo, moment.fold


def _split_zone(zone: Any) -> tuple[str]:
    if zone.key is None:
        raise SerializationError("cannot save a ZoneInfo that has no key; use ZoneInfo(name)")
    return (zone.key,)


def _join_zone(key: str) -> Any:
    try:
        return _late_class("ZoneInfo")(key)
    except KeyError:
        raise SerializationError(f"the time zone {key!r} is unknown here; install tzdata") from None


_PATH_CLASSES: dict[str, type[PurePath]] = {
    "local": type(Path()),
    "posix": PurePosixPath,
    "windows": PureWindowsPath,
}
_PATH_FLAVOURS = {cls: flavour for flavour, cls in _PATH_CLASSES.items()}
_PATH = Form(
    Code.PATH,
    lambda path: (_PATH_FLAVOURS[type(path)], str(path)),
    lambda flavour, text: _PATH_CLASSES[flavour](text),
)


def _join_pydantic_zone(seconds: float) -> Any:
    if not abs(seconds) < timedelta(days=1).total_seconds():
        raise ValueError("an offset of a day or more")
    return _late_class("TzInfo")(seconds)


_FORMS: dict[type, Form] = {
    tuple: Form(Code.TUPLE, iter, lambda *items: items),
    frozenset: Form(Code.FROZENSET, iter, lambda *items: frozenset(items)),
    set: Form(Code.SET, iter, lambda *items: set(items)),
    dict: Form(Code.PAIRS, interleave, pair_up),
    Counter: Form(Code.COUNTER, interleave, lambda *parts: Counter(pair_up(*parts))),
    OrderedDict: Form(Code.ORDERED_DICT, interleave, lambda *parts: OrderedDict(pair_up(*parts))),
    deque: Form(
        Code.DEQUE,
        lambda queue: (queue.maxlen, *queue),
        lambda maxlen, *items: deque(items, maxlen),
    ),
    bytearray: Form(
        Code.BYTEARRAY, lambda data: (bytes(data),), lambda d: bytearray(memoryview(d))
    ),
    date: Form(Code.DATE, lambda day: (day.isoformat(),), date.fromisoformat),
    time: Form(
        Code.TIME,
        _split_moment,
        lambda text, zone, fold: time.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    ),
    datetime: Form(
        Code.DATETIME,
        _split_moment,
        lambda text, zone, fold: datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    ),
    timedelta: Form(Code.TIMEDELTA, lambda t: (t.days, t.seconds, t.microseconds), timedelta),
    timezone: Form(Code.TIMEZONE, lambda zone: zone.__getinitargs__(), timezone),
    **dict.fromkeys(_PATH_FLAVOURS, _PATH),
}
_LATE_FORMS = {
    "ZoneInfo": Form(Code.ZONE, _split_zone, _join_zone),
    # Pydantic gives the datetimes that it parses a tzinfo class of its own.
    "TzInfo": Form(
        Code.PYDANTIC_TIMEZONE,
        lambda zone: (zone.utcoffset(None).total_seconds(),),
        _join_pydantic_zone,
    ),
    "Decimal": Form(
        Code.DECIMAL, lambda number: (str(number),), lambda text: _late_class("Decimal")(text)
    ),
    "UUID": Form(
        Code.UUID, lambda uuid: (uuid.bytes,), lambda data: _late_class("UUID")(bytes=data)
    ),
}

# These are not in _FORMS, so that an encoder which is registered for one of them comes first.
MAPPING_PROXY = Form(
    Code.MAPPING_PROXY, interleave, lambda *parts: MappingProxyType(pair_up(*parts))
)
CORE_URL = Form(Code.CORE_URL, lambda url: (type(url).__name__, str(url)), core_url)

#: Classes that make an empty value, and do nothing else.
PLAIN_FACTORIES = (
    *(bool, int, float, str, bytes, bytearray, list, tuple, set, frozenset, dict),
    *(Counter, OrderedDict, defaultdict, deque),
)
_DEFAULT_DICT_TAGS: dict[Any, Tag] = {None: Tag.of(Code.DEFAULT_DICT)} | {
    factory: Tag.of(Code.DEFAULT_DICT, factory.__name__) for factory in PLAIN_FACTORIES
}
_OF_DECIMALS = Tag.of(Code.DEFAULT_DICT, "Decimal")


def flatten_default_dict(mapping: defaultdict[Any, Any]) -> Parts:
    factory: Any = mapping.default_factory
    if isinstance(factory, type) and standard_form(factory) is _LATE_FORMS["Decimal"]:
        return [_OF_DECIMALS, *interleave(mapping)]
    if (tag := _DEFAULT_DICT_TAGS.get(getattr(factory, "__origin__", factory))) is None:
        raise SerializationError(
            "cannot save a defaultdict unless its factory is a built-in type, such as list or "
            "int; convert it with dict()"
        )
    return [tag, *interleave(mapping)]


def _join_default_dict(factory: Any, *parts: Any) -> Any:
    return defaultdict(factory, pair_up(*parts))


JOINS = {
    Tag.of(form.code): form.join
    for form in (*_FORMS.values(), *_LATE_FORMS.values(), MAPPING_PROXY, CORE_URL)
} | {tag: partial(_join_default_dict, factory) for factory, tag in _DEFAULT_DICT_TAGS.items()}
JOINS[_OF_DECIMALS] = lambda *parts: _join_default_dict(_late_class("Decimal"), *parts)


def standard_form(cls: type) -> Form | None:
    form = _FORMS.get(cls)
    if form is None and (name := cls.__name__) in _LATE_FORMS and cls is _late_class(name):
        form = _FORMS[cls] = _LATE_FORMS[name]
    return form
