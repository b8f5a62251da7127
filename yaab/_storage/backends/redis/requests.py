"""Makes requests for a Redis connector's `run`. yaab/_native_redis.pyi describes their form."""

import os
from functools import cache
from hashlib import sha1
from typing import NamedTuple

from ..sources import read_source

#: The flags of csrc/redis/batch.h.
SECOND_KEY_OPTIONAL, MAY_BE_REFUSED, MAY_BE_DAMAGED, MAY_BE_POSTPONED = 1, 2, 4, 8

_SCRIPTS = f"{os.path.dirname(__file__)}/scripts"
_INCLUDE = "-- include: "


class Script(NamedTuple):
    digest: bytes
    source: bytes


def how(
    script: Script | None = None, keys: int = 0, flags: int = 0, slot: int | None = None
) -> tuple[bytes | None, bytes | None, int, int, int | None]:
    """What a request starts with. Without a script, it is for a plain command."""
    return (None, None, 0, flags, slot) if script is None else (*script, keys, flags, slot)


COMMAND = how()


def migration_entry(version: int) -> str:
    """What a migration leaves in each bucket's index. These sort as their versions do."""
    return f"!{version:04}"


@cache
def script(name: str, schema_version: int, before: str = "") -> Script:
    """The file of that name in the folder `scripts`, behind the prelude and the code `before`."""
    newer = f"local NEWER = '({migration_entry(schema_version)}'"
    lines = [newer, _code("prelude"), before, _code(name)]
    source = "\n".join(lines).encode()
    return Script(sha1(source, usedforsecurity=False).hexdigest().encode(), source)


def code_in(path: str) -> str:
    """Without comments, and with the files that it includes."""
    lines = []
    for line in map(str.strip, read_source(path).split("\n")):
        if line.startswith(_INCLUDE):
            lines.append(_code(line.removeprefix(_INCLUDE)))
        elif line and not line.startswith("--"):
            lines.append(line)
    return "\n".join(lines)


def _code(name: str) -> str:
    return code_in(f"{_SCRIPTS}/{name}.lua")
