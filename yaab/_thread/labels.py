"""A thread's labels: what they may be, how they grow, and how a store spells them.

A store gets each label as a word, `name=value` with both percent-encoded. So a word is plain ASCII
with no space, quote or wildcard, and two labels are the same just if their words are.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Final, TypeAlias
from urllib.parse import quote, unquote

from ..exceptions import InvalidArgumentError, ThreadStateError

Labels: TypeAlias = dict[str, str]

MAX_LABELS: Final = 32
#: In UTF-8. Three times these and a thread's id still fit an entry of a Postgres index.
MAX_NAME_BYTES: Final = 128
MAX_VALUE_BYTES: Final = 256


def check_labels(labels: object) -> Labels:
    """Returns a copy, of plain strs."""
    if not isinstance(labels, Mapping):
        raise InvalidArgumentError(
            f"labels are a dict such as {{'tenant': 'acme'}}, not {type(labels).__name__}"
        )
    _check_count(len(labels))
    checked = {}
    for name, value in labels.items():
        name = _check_text("a label's name", name, MAX_NAME_BYTES)
        if not name:
            raise InvalidArgumentError("a label's name cannot be empty")
        checked[name] = _check_text(f"the value of the label {name!r}", value, MAX_VALUE_BYTES)
    return checked


def with_added(thread_id: str, labels: Labels, given: Labels) -> Labels:
    """Raises if a label would change. The error does not show its value, which may be another's."""
    for name, value in given.items():
        if labels.get(name, value) != value:
            raise ThreadStateError(
                f"thread {thread_id!r} has another value than {value!r} for the label {name!r}, "
                "and a label's value never changes; use another thread id"
            )
    _check_count(len(merged := labels | given))
    return merged


def words_of(labels: Labels) -> list[str]:
    return [_word(name, value) for name, value in labels.items()]


def text_of(labels: Labels) -> str:
    """As a thread's row has them."""
    return " ".join(words_of(labels))


def labels_in(text: str | None) -> Labels:
    words = (word.partition("=") for word in (text or "").split())
    return {unquote(name): unquote(value) for name, _, value in words}


@lru_cache(maxsize=256)
def _word(name: str, value: str) -> str:
    return f"{quote(name, safe='')}={quote(value, safe='')}"


def _check_count(count: int) -> None:
    if count > MAX_LABELS:
        raise InvalidArgumentError(f"a thread cannot have more than {MAX_LABELS} labels")


def _check_text(what: str, text: object, most: int) -> str:
    if not isinstance(text, str):
        raise InvalidArgumentError(f"{what} is a str, not {type(text).__name__}")
    plain = str.__str__(text)
    try:
        size = len(plain.encode())
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} must be valid text, with no lone surrogate") from None
    if size > most:
        raise InvalidArgumentError(f"{what} cannot exceed {most} bytes")
    return plain
