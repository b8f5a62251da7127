"""The documented reducers, written naively, and two of a user's that are not associative."""

import operator
from copy import deepcopy

from tests.oracle.world import Remove, Replace


class Unspecified(BaseException):
    """The docs do not say what happens here."""


def window(current, update):
    """The last four items, unless the update repeats one: that starts afresh."""
    return list(update) if update[0] in current else (current + update)[-4:]


def merge(current, update):
    """Changes `current`, as a reducer may. None removes a key."""
    current.update(update)
    for key in [key for key, value in current.items() if value is None]:
        del current[key]
    return current


def _listed(value):
    return value if isinstance(value, list) else [value]


def _add_messages(current, update):
    by_id = {message["id"]: message for message in current}
    for message in update:
        if not isinstance(message, Remove):
            by_id[message["id"]] = message
        elif by_id.pop(message.id, None) is None:
            raise Unspecified("the removal of a message that is not there")
    return list(by_id.values())


USERS = {"operator.add": operator.add, "window": window, "merge": merge}
_REDUCERS = USERS | {
    "last_value": lambda current, update: update,
    "append": lambda current, update: _listed([] if current is None else current) + _listed(update),
    "add": lambda current, update: (0 if current is None else current) + update,
    "add_messages": _add_messages,
}
#: The write that a deletion in place amounts to.
DELETE = "<delete>"


def reducer_of(channels, key):
    return channels.get(key, ("last_value", None))[0]


def reduces(channels, key):
    return reducer_of(channels, key) != "last_value"


def fold(channels, state, writes):
    """A new state. `writes` lists (key, update)."""
    state = deepcopy(state)
    for key, update in deepcopy(writes):
        reducer, default = channels.get(key, ("last_value", None))
        if update == DELETE:
            state.pop(key, None)
        elif isinstance(update, Replace):
            state[key] = update.value
        elif key not in state and (default or reducer == "merge"):
            raise Unspecified("what a deleted key starts from")
        else:
            state[key] = _REDUCERS[reducer](state.get(key, deepcopy(default)), update)
    return state
