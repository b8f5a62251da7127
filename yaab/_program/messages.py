"""A reducer for chat histories."""

import sys
from itertools import repeat
from operator import is_
from typing import Any, Final

from .._core import engine
from .._values import RemoveMessage
from .._values.reducers import id_of
from ..exceptions import InvalidUpdateError

#: As the id of a RemoveMessage, removes every message before it. LangGraph's has the same value.
REMOVE_ALL_MESSAGES: Final = "__remove_all__"

# Up to here, looking through the chat for each update is quicker than making an index.
_FEW_UPDATES: Final = 8
# Two of these may be one object although they were written apart.
_CONSTANTS: Final = (str, bytes, int, float, tuple)


def add_messages(current: Any, update: Any) -> list[Any]:
    """Append messages, replacing any that has the same id. `update` is a message or a list.

    A message's id is its "id" key or its `id` attribute. One without an id is appended, unless a
    node hands it back from the state. `RemoveMessage(id)`, ours or LangChain's, removes a message,
    and `RemoveMessage(REMOVE_ALL_MESSAGES)` removes all that come before it.
    """
    return _add([] if current is None else [*as_list(current)], as_list(update), None)


class MessageAdder:
    """`add_messages` for one key in one fold. It copies the chat and finds its ids only once."""

    def __init__(self) -> None:
        self._messages: list[Any] | None = None
        self._places: dict[Any, int] = {}

    def __call__(self, current: Any, update: Any) -> list[Any]:
        if self._messages is None or current is not self._messages:
            self._messages = add_messages(current, update)
            self._places.clear()
            return self._messages
        return _add(self._messages, as_list(update), self._places)


def for_many_updates(reducers: dict[str, Any], count: int) -> dict[str, Any]:
    """`reducers`, for one fold of so many updates."""
    if count <= _FEW_UPDATES or add_messages not in reducers.values():
        return reducers
    return {key: MessageAdder() if one is add_messages else one for key, one in reducers.items()}


def _add(messages: list[Any], incoming: list[Any], index: dict[Any, int] | None) -> list[Any]:
    """Changes `messages` in place. `index` is empty or has the places of all ids, and stays so."""
    if len(incoming) >= len(messages) and _hands_back_all(messages, incoming):
        incoming = incoming[len(messages) :]
    ids = [id_of(message) for message in incoming]
    if REMOVE_ALL_MESSAGES in ids:
        start = len(ids) - ids[::-1].index(REMOVE_ALL_MESSAGES)
        if is_removal(incoming[start - 1]):
            return _add([], incoming[start:], None)
    places = _places(messages, {given for given in ids if given is not None}, index)
    removed = set()
    for message, message_id in zip(incoming, ids, strict=True):
        place = places.get(message_id)
        if is_removal(message):
            if place is None:
                raise _nothing_to_remove(message_id)
            removed.add(place)
        elif place is not None:
            messages[place] = message
            removed.discard(place)
        else:
            if message_id is not None:
                places[message_id] = len(messages)
            messages.append(message)
    for place in sorted(removed, reverse=True):
        del messages[place]
        places.clear()
    return messages


def _places(messages: list[Any], wanted: set[Any], index: dict[Any, int] | None) -> dict[Any, int]:
    if index is None:
        return engine.find_messages(messages, wanted) if wanted else {}
    if wanted and not index:
        index |= engine.find_messages(messages, {*map(id_of, messages)} - {None})
    return index


def is_removal(message: Any) -> bool:
    if type(message) is RemoveMessage:
        return True
    langchain = sys.modules.get("langchain_core.messages.modifier")
    # Not isinstance, which is slow for a model.
    return getattr(langchain, "RemoveMessage", None) in type(message).__mro__


def without_handed_back(current: Any, update: Any) -> Any:
    """What a node wrote, less the messages that it took from `current`. Else `update` itself.

    The reducer cannot tell, since an update may be copied or converted before it gets there.
    """
    if type(current) is not list or not current:
        return update
    incoming, size = as_list(update), len(current)
    if len(incoming) >= size and (update is current or _continues(current, incoming)):
        return incoming[size:]
    if len(incoming) == 1 and id_of(incoming[0]) is not None:
        return update
    unnamed = [m for m in incoming if id_of(m) is None and not isinstance(m, _CONSTANTS)]
    if not unnamed or any(is_removal(m) and m.id == REMOVE_ALL_MESSAGES for m in incoming):
        return update
    if len(unnamed) == 1 and not any(map(is_, current, repeat(unnamed[0]))):
        return update
    known = {*map(id, unnamed)}.intersection(map(id, current))
    return [message for message in incoming if id(message) not in known] if known else update


def _hands_back_all(current: list[Any], incoming: list[Any]) -> bool:
    return all(map(is_, current, incoming)) and not all(
        map(isinstance, current, repeat(_CONSTANTS))
    )


def _continues(current: list[Any], incoming: list[Any]) -> bool:
    """A graph or an agent that was given the history returns a copy of it, and its replies."""
    size = len(current)
    if len(incoming) == size:
        return _hands_back_all(current, incoming)
    return incoming[:size] == current


def _nothing_to_remove(message_id: Any) -> InvalidUpdateError:
    if message_id is None:
        return InvalidUpdateError(
            "a RemoveMessage has the id None, and messages are not given ids by themselves; make "
            "them with id=, or write Overwrite(messages_to_keep)"
        )
    return InvalidUpdateError(f"there is no message with the id {message_id!r} to remove")


def amend(current: Any, pending: list[dict[str, Any]], key: str, edit: Any) -> list[Any]:
    """Put the edit's messages after those that they replace in updates which are yet to be folded.

    Returns what is left of the edit, to be folded into `current`.
    """
    holders = {id_of(m): update for update in pending for m in as_list(update[key])}
    present = {id_of(message) for message in as_list(current)}
    rest = []
    for message in as_list(edit):
        message_id = id_of(message)
        if message_id == REMOVE_ALL_MESSAGES and is_removal(message):
            for update in pending:
                update[key] = []
            holders, present = {}, set()
        holder = None if message_id is None else holders.get(message_id)
        if holder is not None:
            holder[key] = [*as_list(holder[key]), message]
        if holder is None or (message_id in present and not is_removal(message)):
            rest.append(message)
    return rest


def as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]
