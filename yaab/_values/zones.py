"""Flat forms of dateutil's and pytz's time zones. Each library is imported only for its own."""

import re
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from importlib import import_module
from os.path import realpath
from typing import Any

from ..exceptions import SerializationError
from .standard import Form, text_of
from .tags import Code

# dateutil would open any path.
_KEY = re.compile(r"[\w+-]+(/[\w+-]+)*", re.ASCII)
_SECONDS_IN_A_DAY = 86_400


def _split_dateutil(zone: Any) -> tuple[Any, ...]:
    parts: tuple[Any, ...]
    match kind := type(zone).__name__:
        case "tzutc":
            return (kind,)
        case "tzoffset":
            return kind, zone.tzname(None), zone.utcoffset(None).total_seconds()
        case "tzlocal":
            return kind, *_habits(zone)
        case "tzstr":
            parts = kind, vars(zone)["_s"]
        case "tzfile":
            parts = kind, _key_of(vars(zone)["_filename"])
        case _:
            raise _not_saved(zone)
    try:
        is_same = _join_dateutil(*parts) == zone
    except (SerializationError, ValueError):
        is_same = False
    if not is_same:
        raise _not_saved(zone)
    return parts


def _join_dateutil(kind: str, *parts: Any) -> Any:
    tz = import_module("dateutil.tz")
    match kind, parts:
        case "tzutc", ():
            return tz.tzutc()
        case "tzoffset", (str() | None as name, seconds):
            return tz.tzoffset(name, _offset(seconds))
        case "tzlocal", (str() as name, winter, _, summer):
            if _habits(local := tz.tzlocal()) == parts:
                return local
            if winter == summer:
                return tz.tzoffset(name, _offset(winter))
            raise SerializationError(
                f"a stored time is in dateutil's local zone, which was {name!r:.40} where it was "
                "saved and is another here; set TZ to that zone"
            )
        case "tzstr", (str() as text,):
            return tz.tzstr(text)
        case "tzfile", (str() as key,) if _KEY.fullmatch(key):
            if isinstance(zone := tz.gettz(key), tz.tzfile):
                return zone
            raise _unknown(key)
    raise ValueError("no such zone")


@lru_cache(maxsize=64)
def _key_of(path: str) -> str:
    return (realpath(path) if path == "/etc/localtime" else path).rpartition("zoneinfo/")[2]


def _habits(zone: Any) -> tuple[Any, ...]:
    """The name and the offset of a zone in January and in July, by which to know it again."""
    moments = [datetime(2025, month, 15, tzinfo=zone) for month in (1, 7)]
    return tuple(p for m in moments for p in (m.tzname(), zone.utcoffset(m).total_seconds()))


def _split_pytz(zone: Any) -> tuple[Any, ...]:
    """Nothing for UTC, the minutes of a fixed offset, or a key and which of its offsets it is."""
    parts: tuple[Any, ...] = zone.__reduce__()[1]
    return parts


def _join_pytz(*parts: Any) -> Any:
    pytz = import_module("pytz")
    try:
        match parts:
            case ():
                return pytz.utc
            case (int() as minutes,):
                return pytz.FixedOffset(minutes)
            case (str() as key,):
                return pytz.timezone(key)
            case (str() as key, int() as offset, int() as saving, name):
                _offset(offset), _offset(saving)
                return pytz.tzinfo.unpickler(key, offset, saving, text_of(name))
    except pytz.UnknownTimeZoneError:
        raise _unknown(parts[0]) from None
    raise ValueError("no such zone")


def _offset(seconds: float) -> timedelta:
    if not abs(seconds) < _SECONDS_IN_A_DAY:
        raise ValueError("an offset of a day or more")
    return timedelta(seconds=seconds)


def _not_saved(zone: tzinfo) -> SerializationError:
    return SerializationError(
        f"cannot save a dateutil {type(zone).__name__} that has no name to be found by; "
        "use dateutil.tz.gettz(name)"
    )


def _unknown(key: str) -> SerializationError:
    return SerializationError(f"the time zone {key!r:.80} is unknown here; install tzdata")


#: By the package of the zone's class.
ZONE_FORMS = {
    "dateutil": Form(Code.DATEUTIL_ZONE, _split_dateutil, _join_dateutil),
    "pytz": Form(Code.PYTZ_ZONE, _split_pytz, _join_pytz),
}
