"""A place in a list of threads or questions, as text that can go into a link and come back."""

import re
from typing import NamedTuple
from zlib import crc32

from ...exceptions import InvalidArgumentError
from ..loading import check_thread_id

_CURSOR = r"([0-9a-f]{8})\.((-?\d{1,19}(?:_-?\d{1,19})*)\.(.*))"


class Place(NamedTuple):
    thread_id: str
    #: A thread's time, or what puts a question in order among its thread's.
    numbers: tuple[int, ...]


def cursor_for(place: Place, listing: str) -> str:
    """It has a checksum, so that no thread's id is taken for one."""
    rest = f"{'_'.join(map(str, place.numbers))}.{place.thread_id}"
    return f"{_checksum(listing, rest)}.{rest}"


def place_in(text: object, listing: str) -> Place | None:
    """None if it is not a cursor. `listing` is "threads" or "questions"."""
    match = re.fullmatch(_CURSOR, text, re.DOTALL) if isinstance(text, str) else None
    if match is None:
        return None
    if match[1] == _checksum(listing, match[2]):
        return Place(check_thread_id(match[4]), tuple(map(int, match[3].split("_"))))
    if match[1] in (_checksum("threads", match[2]), _checksum("questions", match[2])):
        raise InvalidArgumentError(f"after= is the cursor of another list than that of {listing}")
    return None


def _checksum(listing: str, rest: str) -> str:
    return f"{crc32(f'{listing} {rest}'.encode(errors='surrogatepass')):08x}"
