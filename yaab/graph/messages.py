"""A reducer for chat histories."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from yaab._values import register_type
from yaab.exceptions import InvalidUpdateError


@register_type(name="yaab:RemoveMessage")
@dataclass(frozen=True)
class RemoveMessage:
    """In an update to an `add_messages` channel, removes the message that has this id."""

    id: Any


def add_messages(current: list[Any] | None, update: Any) -> list[Any]:
    """Append messages, replacing any that has the same id. `update` is a message or a list.

    A message's id is its "id" key or its `id` attribute. One without an id is always appended.
    """
    messages = list(current or ())
    incoming = update if isinstance(update, list) else [update]
    ids = [_id_of(message) for message in incoming]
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


def _id_of(message: Any) -> Any:
    return message.get("id") if isinstance(message, dict) else getattr(message, "id", None)


def _places(messages: list[Any], wanted: set[Any]) -> dict[Any, int]:
    try:
        ids = list(map(attrgetter("id"), messages))
    except AttributeError:
        ids = [m.get("id") if type(m) is dict else _id_of(m) for m in messages]
    if wanted.isdisjoint(ids):
        return {}
    return {found: place for place, found in enumerate(ids) if found in wanted}
