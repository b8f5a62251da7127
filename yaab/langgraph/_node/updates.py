"""What a LangGraph graph gives back to its parent.

As for a subgraph, that is each write to a key that the parent reduces, and the last value of any
other key that it wrote. A chat is different. Its writes may be in any form that LangGraph converts,
and may name messages by ids that the parent never had. So the parent gets how the chat has changed.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import RemoveMessage, ToolMessage
from langgraph import types

from ..._program.commands import Update
from ..._program.guests import Seat
from ..._program.messages import add_messages, as_list, without_handed_back
from ..._program.states import State
from ..._values import Overwrite
from ..._values.reducers import id_of
from .channels import Shared, is_add_messages
from .packing import EMPTY_LIST, Packed, Packer
from .sharing import Sharing

_NO_RESULT = "The run was stopped before this call returned. It may or may not have taken effect."


class Updates:
    """`values` are those of the graph's latest checkpoint, and `start` was its input."""

    def __init__(
        self, sharing: Sharing, seat: Seat, start: State, packer: Packer, values: dict[str, Packed]
    ) -> None:
        self._sharing, self._seat, self._start = sharing, seat, start
        self._packer, self._values = packer, values.copy()

    def fold(self, writes: Sequence[tuple[str, Any]]) -> None:
        """Take in writes that no checkpoint has."""
        for key in self._sharing.given_to(self._seat.parent):
            if values := [value for name, value in writes if name == key]:
                channel = self._channel(key)
                channel.update(values if self._sharing.reduces(key) else values[-1:])
                self._values[key] = self._packer.pack(channel.checkpoint())

    def answer_open_calls(self) -> None:
        """Model providers refuse a chat in which a tool call has no result."""
        for key in self._sharing.chats.intersection(self._written()):
            calls: dict[str, str] = {}
            for message in self._packer.unpack(self._values[key]["value"]):
                if isinstance(message, ToolMessage):
                    calls.pop(message.tool_call_id, None)
                else:
                    calls = {
                        call["id"]: call["name"] for call in getattr(message, "tool_calls", ())
                    }
            results = [
                ToolMessage(_NO_RESULT, tool_call_id=call, name=name, status="error")
                for call, name in calls.items()
            ]
            self.fold([(key, results)])

    def for_parent(self) -> list[Update]:
        """In as few updates as hold them."""
        first: State = {}
        later: list[Update] = []
        for key in self._written():
            if writes := self._writes_to(key):
                first[key] = writes[0]
                later += [{key: write} for write in writes[1:]]
        return [first, *later]

    def _channel(self, key: str) -> Shared:
        channel = self._sharing.shared_channel(self._seat.parent, key, False)
        if key not in self._values:
            return channel.copy()
        return channel.from_checkpoint(self._packer.unpack(self._values[key]))

    def _written(self) -> list[str]:
        held = filter(self._values.__contains__, self._sharing.given_to(self._seat.parent))
        return [key for key in held if self._values[key]["writes"] != EMPTY_LIST]

    def _writes_to(self, key: str) -> list[Any]:
        parent = self._seat.parent
        if key not in parent.reducers:
            return [self._channel(key).get()]
        if key in self._sharing.chats:
            return self._changes_to_chat(key, self._values[key]["value"])
        writes = list(map(_as_ours, self._channel(key).writes()))
        if key in parent.chats and not self._sharing.reduces(key):
            # A graph that has no reducer for a chat writes all of it each time.
            return list(map(_new_in, [self._start.get(key), *writes], writes))
        return writes

    def _changes_to_chat(self, key: str, packed: Packed) -> list[Any]:
        packer, seat, start = self._packer, self._seat, self._start.get(key, [])
        before, after = packer.items_at_start(key), packer.items_of(packed)
        if after[: len(before)] == before:
            added = list(map(packer.unpack, after[len(before) :]))
            return [added] if added else []

        chat = list(map(packer.unpack, after))
        old = dict(zip(map(id_of, start), before, strict=True))
        added = [message for message in chat if message.id not in old]
        edited = [m for m, item in zip(chat, after, strict=True) if old.get(m.id, item) != item]
        ids = dict.fromkeys(map(id_of, chat))
        changes = [*edited, *(RemoveMessage(gone) for gone in old if gone not in ids)]
        reducer = seat.parent.reducers[key]
        goes_by_id = reducer is add_messages or is_add_messages(reducer)
        known = set(map(id_of, as_list(seat.state.get(key) or []))) if goes_by_id else set()
        possible = [change for change in changes if change.id in known]
        is_in_order = [*ids] == [*filter(ids.__contains__, old), *map(id_of, added)]
        # To replace the chat would undo what a sibling has written.
        if (len(possible) == len(changes) and is_in_order) or seat.is_send or seat.has_siblings:
            return [[*possible, *added]]
        return [Overwrite(chat)]


def _new_in(known: Any, written: Any) -> Any:
    if type(written) is Overwrite:
        return written
    return [] if written == known else without_handed_back(known, written)


def _as_ours(write: Any) -> Any:
    match write:
        case types.Overwrite(value=value) | {"__overwrite__": value}:
            return Overwrite(value)
        case {"type": "__overwrite__", "value": value}:
            return Overwrite(value)
    return write
