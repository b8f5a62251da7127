"""What a schema made of a subgraph's values. Converting them again could make up other ids.

Each conversion is `[checksum, indexes, new]`. It applies only to the value with that checksum, so
an edit made since is converted afresh. Of a list, `new` has only the items at `indexes`.
"""

from contextlib import suppress
from typing import Any

from .._core import encode_checkpoint, engine
from .._layout import checksum_of
from .._program.schema import State
from .._thread.ledger import TASK_DEPTH
from ..exceptions import SerializationError


def conversions_between(before: State, after: State) -> dict[str, list[Any]]:
    found = {}
    for key, old in before.items():
        new, indexes = after.get(key, old), None
        # What cannot be saved is reported with the step that holds it.
        with suppress(SerializationError):
            if not _is_same(old, new):
                if type(old) is type(new) is list and len(old) == len(new):
                    indexes = [i for i, item in enumerate(new) if not _is_same(old[i], item)]
                    new = [new[index] for index in indexes]
                found[key] = [_checksum(old), indexes, engine.copy_value(new, TASK_DEPTH)]
    return found


def converted_again(before: State, conversions: dict[str, list[Any]]) -> State:
    """The new values of those keys that still hold what was converted."""
    values = {}
    for key, (checksum, indexes, new) in engine.copy_value(conversions).items():
        with suppress(KeyError, SerializationError):
            if _checksum(before[key]) == checksum:
                values[key] = new if indexes is None else _with_items(before[key], indexes, new)
    return values


def _with_items(old: list[Any], indexes: list[int], items: list[Any]) -> list[Any]:
    replaced = dict(zip(indexes, items, strict=True))
    return [replaced.get(index, item) for index, item in enumerate(old)]


def _is_same(old: Any, new: Any) -> bool:
    return old is new or encode_checkpoint(old) == encode_checkpoint(new)


def _checksum(value: Any) -> int:
    return checksum_of(encode_checkpoint(value))
