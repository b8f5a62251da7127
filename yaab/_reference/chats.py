"""The part of `add_messages` that looks at every message of a chat."""

from typing import Any

from .._values.reducers import id_of


def find_messages(messages: list[Any], wanted: set[Any], /) -> dict[Any, int]:
    """For each of the `wanted` ids, the index of the last message that has it. None is no id."""
    return {found: place for place, found in enumerate(map(id_of, messages)) if found in wanted}
