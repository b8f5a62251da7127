"""A reducer for chat histories."""

import sys
from itertools import compress, count, repeat
from operator import attrgetter, is_
from typing import Any, Final

from .._values import RemoveMessage
from ..exceptions import InvalidUpdateError

#: As the id of a RemoveMessage, removes every message before it. LangGraph's has the same value.
REMOVE_ALL_MESSAGES: Final = "__remove_all__"

_get_id = attrgetter("id")
# Two of these may be one object although they were written apart.
_CONSTANTS: Final = (str, bytes, int, float, tuple)


def add_messages(current: Any, update: Any) -> list[Any]:
    """Append messages, replacing any that has the same id. `update` is a message or a list.

    A message's id is its "id" key or its `id` attribute. One without an id is appended, unless a
    node hands it back from the state. `RemoveMessage(id)`, ours or LangChain's, removes a message,
    and `RemoveMessage(REMOVE_ALL_MESSAGES)` removes all that come before it.
    """
    messages = [] if current is None else [*as_list(current)]
    incoming = as_list(update)
    if len(incoming) >= len(messages) and _hands_back_all(messages, incoming):
        incoming = incoming[len(messages) :]
    ids = [id_of(message) for message in incoming]
    if REMOVE_ALL_MESSAGES in ids:
        start = len(ids) - ids[::-1].index(REMOVE_ALL_MESSAGES)
        if is_removal(incoming[start - 1]):
            messages, incoming, ids = [], incoming[start:], ids[start:]
    wanted = {given for given in ids if given is not None}
    places = _places(messages, wanted) if wanted else {}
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
    return messages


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


def id_of(message: Any) -> Any:
    return message.get("id") if isinstance(message, dict) else getattr(message, "id", None)


def _places(messages: list[Any], wanted: set[Any]) -> dict[Any, int]:
    """Each pass over a long chat stays inside C, unless its messages are of mixed kinds."""
    is_dicts = bool(messages) and isinstance(messages[0], dict)
    try:
        ids = list(map(dict.get, messages, repeat("id")) if is_dicts else map(_get_id, messages))
    except (AttributeError, TypeError):
        ids = list(map(id_of, messages))
    present = wanted.intersection(ids)
    if not present:
        return {}
    return {ids[place]: place for place in compress(count(), map(present.__contains__, ids))}
