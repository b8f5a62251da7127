"""The parts of a fold that are not worth having twice: its rare cases and its errors."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

from ..exceptions import GraphBuildError, InvalidUpdateError
from .classes import register_type


@register_type
@dataclass(frozen=True)
class Overwrite:
    """An update that sets its key to `value`, bypassing the key's reducer.

    This node empties a key whose reducer appends:

        lambda state: {"log": Overwrite([])}
    """

    value: Any


# Here, so that a process which imports only a saver can load an update that holds one.
@register_type
@dataclass(frozen=True)
class RemoveMessage:
    """In an update to an `add_messages` channel, removes the message that has this id.

    This node drops the oldest message:

        lambda state: {"chat": [RemoveMessage(state["chat"][0]["id"])]}
    """

    id: Any


def id_of(message: Any) -> Any:
    return message.get("id") if isinstance(message, dict) else getattr(message, "id", None)


def add_numbers(current: Any, update: Any) -> Any:
    if current is None:
        current = 0
    if not (isinstance(current, Number) and isinstance(update, Number)):
        culprit = update if isinstance(current, Number) else current
        raise InvalidUpdateError(f"the 'add' reducer takes numbers, not {type(culprit).__name__}")
    return current + update  # type: ignore[operator]


def unknown_reducer(reducer: object) -> GraphBuildError:
    return GraphBuildError(
        f"unknown reducer {reducer!r}: use 'last_value', 'append', 'add' or a function"
    )


def fold_error(cause: Exception, key: object, update_index: int) -> InvalidUpdateError:
    """The error for a reducer that raised `cause`."""
    reason = cause if isinstance(cause, InvalidUpdateError) else f"its reducer raised {cause!r}"
    error = InvalidUpdateError(f"cannot update key {key!r}: {reason}")
    error.update_index = update_index
    error.__cause__ = cause
    return error
