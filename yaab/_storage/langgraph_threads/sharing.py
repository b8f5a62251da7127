"""Stores a list that repeats the start of one of the graph's channels as a reference to that.

A subgraph's input and result, and a Send of the whole state, each hold all of a chat's messages.
`["shared", [channel, count, more]]` is the first `count` blobs of that channel in the snapshot's
root slot, as of the same record, and then `more`.
"""

from collections.abc import Callable, Mapping
from itertools import compress, count
from operator import ne
from typing import Any, Final, TypeAlias

#: A stored value: `["data", plain data]`, `["blob", blob]`, `["list", blobs]`, `["items", forms]`,
#: `["dict", {key: form}]` or `["send", [node, form]]`. A blob is what LangGraph's serializer gave:
#: the name of its type, NUL, and its bytes.
Form: TypeAlias = list[Any]

_LEAST_SHARED: Final = 2


def shared(form: Form, channels: Mapping[str, Form]) -> Form:
    """`form`, with references in place of what it repeats of `channels`."""

    def refer(form: Form) -> Form:
        blobs = form[1]
        for channel, (kind, source) in channels.items() if len(blobs) >= _LEAST_SHARED else ():
            if kind == "list" and source[0] == blobs[0]:
                differences = compress(count(), map(ne, source, blobs))
                length = next(differences, min(len(source), len(blobs)))
                return ["shared", [channel, length, blobs[length:]]]
        return form

    return _with_each("list", refer, form)


def resolved(form: Form, channels: Mapping[str, Form]) -> Form:
    """The form that `shared` was given."""

    def resolve(form: Form) -> Form:
        channel, length, more = form[1]
        return ["list", channels[channel][1][:length] + more]

    return _with_each("shared", resolve, form)


def _with_each(wanted: str, change: Callable[[Form], Form], form: Form) -> Form:
    kind, content = form
    if kind == wanted:
        return change(form)
    if kind == "dict":
        return [kind, {key: _with_each(wanted, change, item) for key, item in content.items()}]
    if kind == "items":
        return [kind, [_with_each(wanted, change, item) for item in content]]
    if kind == "send":
        return [kind, [content[0], _with_each(wanted, change, content[1])]]
    return form
