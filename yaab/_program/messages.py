"""A reducer for chat histories."""

from itertools import compress, count, repeat
from operator import attrgetter
from typing import Any

from .._values import RemoveMessage
from ..exceptions import InvalidUpdateError

_get_id = attrgetter("id")


def add_messages(current: Any, update: Any) -> list[Any]:
    """Append messages, replacing any that has the same id. `update` is a message or a list.

    A message's id is its "id" key or its `id` attribute. One without an id is always appended.
    """
    messages = [] if current is None else [*as_list(current)]
    incoming = as_list(update)
    ids = [id_of(message) for message in incoming]
    wanted = {given for given in ids if given is not None}
    places = _places(messages, wanted) if wanted else {}
    removed = set()
    for message, message_id in zip(incoming, ids, strict=True):
        place = places.get(message_id)
        if type(message) is RemoveMessage:
            if place is None:
                raise InvalidUpdateError(
                    f"there is no message with the id {message_id!r} to remove"
                )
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


def amend(current: Any, pending: list[dict[str, Any]], key: str, edit: Any) -> list[Any]:
    """Put the edit's messages after those that they replace in updates which are yet to be folded.

    Returns what is left of the edit, to be folded into `current`.
    """
    holders = {id_of(m): update for update in pending for m in as_list(update[key])}
    present = {id_of(message) for message in as_list(current)}
    rest = []
    for message in as_list(edit):
        message_id = id_of(message)
        holder = None if message_id is None else holders.get(message_id)
        if holder is not None:
            holder[key] = [*as_list(holder[key]), message]
        if holder is None or (message_id in present and type(message) is not RemoveMessage):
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
