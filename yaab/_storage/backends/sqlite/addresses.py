"""Which file a path, a `sqlite:` URL or a `file:` URI means, and what its query asks for."""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from ....exceptions import InvalidArgumentError

IN_MEMORY = ":memory:"

_URL = re.compile(r"sqlite(\+\w+)?:", re.IGNORECASE)
_ENDS_IN_A_QUERY = re.compile(r"\?\w+=[^/#]*$")
_SECONDS = ("timeout", "lease_seconds")
#: These ask for what the saver does anyway, or for what cannot matter to its one connection.
_HARMLESS = {
    "mode": ("rwc", "rw", "memory"),
    "cache": ("shared", "private"),
    "uri": ("true", "1"),
    "check_same_thread": ("true", "false", "0", "1"),
}


class Address(NamedTuple):
    path: str
    #: Options of the saver.
    seconds: dict[str, float]
    must_exist: bool = False


def is_address(text: str) -> bool:
    return bool(_URL.match(text)) or text[:5].lower() == "file:"


def address_of(given: object) -> Address:
    """A path object is taken as it is."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidArgumentError(f"SQLiteSaver takes the path of a file, not {given!r}")
    if not isinstance(given, str):
        return Address(text, {})
    if is_address(text):
        return _parse(text)
    if _ENDS_IN_A_QUERY.search(text):
        raise InvalidArgumentError(
            "a file's path takes no options after `?`; write it as sqlite:PATH?timeout=20, or pass "
            "a pathlib.Path if that is really part of the file's name"
        )
    return Address(text, {})


def _parse(url: str) -> Address:
    location, _, query = url.partition("?")
    if scheme := _URL.match(location):
        location = _path_in_url(location[scheme.end() :])
    if location[:5].lower() == "file:":  # SQLAlchemy has these inside its URLs too.
        location, query = _path_in_uri(location[5:]), query.partition("#")[0]
    seconds, mode = {}, "rwc"
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name in _SECONDS:
            seconds[name] = _number(name, value)
        elif value.lower() not in _HARMLESS.get(name, ()):
            # Other values are not shown, as one may be a password.
            option = f"{name}={value}" if name in _HARMLESS else name
            raise InvalidArgumentError(
                f"a SQLite store cannot honour the option {option!r:.60}; remove it. It takes "
                "timeout, lease_seconds, and mode=rw, rwc or memory"
            )
        elif name == "mode":
            mode = value.lower()
    if mode == "memory" or location == IN_MEMORY:
        return Address(IN_MEMORY, {})
    if not location or "\0" in location:
        raise InvalidArgumentError("this URL names no file; write sqlite:PATH, or memory:")
    return Address(location, seconds, must_exist=mode == "rw")


def _path_in_url(rest: str) -> str:
    """After three slashes, a path with a folder is absolute unless it starts with `.` or `~`.

    Libraries disagree on that. It is decided by the text alone, and never by what exists.
    """
    if not rest.startswith("///"):
        return rest.removeprefix("//")
    path = rest[3:]
    if "/" not in path or path.startswith(("/", "./", "../", "~")) or is_address(path):
        return path
    absolute = f"/{path}"
    if not os.path.exists(absolute) and (
        os.path.exists(path) or not os.path.isdir(os.path.dirname(absolute))
    ):
        raise InvalidArgumentError(
            f"sqlite:///{path} means the file {absolute!r}, and there is none. For the one under "
            f"the working directory, write sqlite:///./{path}"
        )
    return absolute


def _path_in_uri(rest: str) -> str:
    path = rest.partition("#")[0]
    if path.startswith("//"):
        host, slash, path = path[2:].partition("/")
        if host.lower() not in ("", "localhost"):
            raise InvalidArgumentError("a file: URI cannot name a host; write file:///PATH")
        path = slash + path
    return unquote(path, errors="surrogateescape")


def _number(name: str, value: str) -> float:
    try:
        return float(value)
    except ValueError:
        raise InvalidArgumentError(f"{name} is a number of seconds, not {value!r:.40}") from None
