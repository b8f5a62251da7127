"""The channels of a LangGraph graph's state, whose keys it may share with its parent."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any, Self
from uuid import uuid4

from langchain_core.messages import BaseMessage
from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph.message import add_messages

from ..._program.messages import as_list


class Shared(BaseChannel[Any, Any, Any]):
    """Another channel, whose checkpoint also has the writes that it has taken.

    The checkpoint is {"value": ..., "writes": [...]}. LangGraph's pending writes would not do: a
    checkpoint may be stored before the writes that went into it, and a crash would lose those.

    With `keeps_writes` off, "writes" is just True once there was one. With `is_input`, the first
    write is the parent's own value, and does not count.
    """

    __slots__ = ("_inner", "_is_input", "_keeps_writes", "_writes")

    def __init__(
        self, inner: BaseChannel[Any, Any, Any], keeps_writes: bool, is_input: bool
    ) -> None:
        super().__init__(inner.typ, inner.key)
        self._inner, self._keeps_writes, self._is_input = inner, keeps_writes, is_input
        self._writes: Any = []

    @property
    def ValueType(self) -> Any:
        return self._inner.ValueType

    @property
    def UpdateType(self) -> Any:
        return self._inner.UpdateType

    def copy(self) -> Self:
        return self._with(self._inner.copy(), self._writes, self._is_input)

    def checkpoint(self) -> Any:
        if not self._inner.is_available():
            return super().checkpoint()
        # The checkpoint of a DeltaChannel is nothing, and it takes a plain value as one.
        is_delta = isinstance(self._inner, DeltaChannel)
        value = self._inner.get() if is_delta else self._inner.checkpoint()
        return {"value": value, "writes": self._writes}

    def from_checkpoint(self, checkpoint: Any) -> Self:
        if type(checkpoint) is not dict:  # It is LangGraph's mark for an empty channel.
            return self._with(self._inner.from_checkpoint(checkpoint), [], self._is_input)
        inner = self._inner.from_checkpoint(checkpoint["value"])
        return self._with(inner, checkpoint["writes"], False)

    def get(self) -> Any:
        return self._inner.get()

    def is_available(self) -> bool:
        return self._inner.is_available()

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return self._inner.update(values)
        if self._is_input:
            self._is_input = False
        elif self._keeps_writes:
            # Copies, since a reducer may keep a write as its value and then change that in place.
            self._writes = [*self.writes(), *map(copy, values)]
        else:
            self._writes = True
        if isinstance(self._inner, DeltaChannel):  # LangGraph does this for one that it can see.
            for message in (message for value in values for message in as_list(value)):
                if isinstance(message, BaseMessage) and message.id is None:
                    message.id = str(uuid4())
        return self._inner.update(values)

    def writes(self) -> list[Any]:
        """The value stands for those that were not kept."""
        return [copy(self.get())] if self._writes is True else self._writes

    def consume(self) -> bool:
        return self._inner.consume()

    def finish(self) -> bool:
        return self._inner.finish()

    def _with(self, inner: BaseChannel[Any, Any, Any], writes: Any, is_input: bool) -> Self:
        made = type(self)(inner, self._keeps_writes, is_input)
        made._writes = writes  # noqa: SLF001
        return made


def without_transcript(channel: Any) -> Any:
    """Nodes see the same list either way, and the thread's deltas do a transcript's job."""
    if not isinstance(channel, TranscriptChannel):
        return channel
    plain: BinaryOperatorAggregate[Any] = BinaryOperatorAggregate(list, add_messages)
    plain.key = channel.key
    return plain


def is_chat(key: str, channel: Any) -> bool:
    """Whether the channel makes message objects of what it is given, and matches them by id."""
    if isinstance(channel, DeltaChannel):
        return key == "messages"
    return is_add_messages(getattr(channel, "operator", None))


def is_add_messages(reducer: Any) -> bool:
    """LangGraph's. Called with just options, it gives a partial of the function that it wraps."""
    if isinstance(reducer, partial):
        return reducer.func is add_messages().func  # type: ignore[call-arg,union-attr]
    return reducer is add_messages
