"""The operations of `yaab rekey` on Redis."""

import re
from base64 import b64encode
from typing import Any

from ...._layout import name_of
from ...encryption.rewrites import Rewrite
from .database import RedisDatabase
from .requests import SECOND_KEY_OPTIONAL, how

_FAMILY = re.compile(rb"\{((?:[0-9a-f]{2})+)\}cells")


def rewrite(database: RedisDatabase, rewrites: list[Rewrite]) -> list[None]:
    script, requests = database.script("rekey/rewrite"), []
    for each in rewrites:
        if each.what == "blob":
            start: tuple[Any, ...] = how(script, 1), database.keys.upstream_prefix + each.thread_id
            each = each._replace(old=b64encode(each.old), new=b64encode(each.new))
        else:
            start = how(script, 2, SECOND_KEY_OPTIONAL), *database.keys.of_thread(each.thread_id)
        requests.append((*start, *_arguments_of(each)))
    database.connector.run(requests)
    return [None] * len(rewrites)


def families(database: RedisDatabase, askers: list[None]) -> list[list[bytes]]:
    """They are in no index."""
    matches = map(_FAMILY.fullmatch, database.scan(database.keys.prefix, "{*}cells"))
    found = [bytes.fromhex(match[1].decode()) for match in matches if match]
    return [found for _ in askers]


def scrub(database: RedisDatabase, were_clear: list[bool]) -> list[None]:
    """Rewriting the server's files is left to its administrator."""
    return [None] * len(were_clear)


def _arguments_of(rewrite: Rewrite) -> tuple[int | bytes, ...]:
    number, change = rewrite.number, (rewrite.tail, len(rewrite.old), rewrite.new)
    match rewrite.what:
        case "record":
            names = name_of(rewrite.old).to_bytes(8), name_of(rewrite.new).to_bytes(8)
            return number, *change, *names
        case "entry":
            return b"e%d" % number, *change
        case "chunk":
            return b"v%d:%d" % (rewrite.log, number), *change
        case "key":
            return (b"k" + rewrite.old,)
    return number, *change
