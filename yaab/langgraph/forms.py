"""Turns LangGraph's values into the plain data that is stored, and back.

Whatever is not plain goes through LangGraph's serializer, so it comes back as from any of its
savers. Lists and dicts are taken apart first, so that a change to one stores only that part.
"""

from typing import Any, Final

import msgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send

from .._core import engine
from .._storage.langgraph_threads.sharing import Form
from .._values.catalog import Catalog, Known
from ..exceptions import SerializationError

_SCALARS: Final = (type(None), bool, float)
_MAX_SPLIT_DEPTH: Final = 3
_GENERATION_BYTES: Final = 48 << 20
#: About what an entry takes besides its bytes.
_ENTRY_BYTES: Final = 100


class _Messages(Catalog):
    """Our codec then takes only LangChain's own messages, which it copies exactly."""

    __slots__ = ()

    def for_saving(self, cls: type) -> Known | None:
        if not cls.__module__.startswith(("langchain_core.messages", "langchain_core.documents")):
            raise SerializationError("it is left to LangGraph's serializer")
        return super().for_saving(cls)


_MESSAGES: Final = _Messages()


class _Memo:
    """Pairs of bytes. It forgets those that a whole generation has not asked for."""

    def __init__(self) -> None:
        self.young: dict[bytes, bytes] = {}
        self._old: dict[bytes, bytes] = {}
        self._size = 0

    def get(self, key: bytes) -> bytes | None:
        if (value := self.young.get(key)) is None and (value := self._old.get(key)) is not None:
            self.set(key, value)
        return value

    def set(self, key: bytes, value: bytes) -> None:
        self.young[key] = value
        self._size += len(key) + len(value) + _ENTRY_BYTES
        if self._size > _GENERATION_BYTES:
            self._old, self.young, self._size = self.young, {}, 0


class Forms:
    """Safe for any number of OS threads. What it returns shares nothing with what it was given.

    Our codec encodes and decodes a message about eight times as fast as LangGraph's serializer. So
    each message's blob is remembered by our encoding of it, which also shows any change in place.
    """

    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = serde
        #: Another serializer may encrypt, so it has to be given all of the user's data.
        self._is_standard = type(serde) is JsonPlusSerializer
        self._blobs = _Memo()
        self._encodings = _Memo()

    def dump(self, value: Any, depth: int = 0) -> Form:
        cls = type(value)
        if self._is_standard:
            if cls in _SCALARS:
                return ["data", value]
            if (form := plain_form(value)) is not None:
                return form
            if cls is dict and depth < _MAX_SPLIT_DEPTH and {*map(type, value)} == {str}:
                return ["dict", {key: self.dump(item, depth + 1) for key, item in value.items()}]
            if cls is Send and value.timeout is None and type(value.node) is str:
                return ["send", [value.node, self.dump(value.arg)]]
            if cls is list and type(value[0]) is Send:
                return ["items", list(map(self.dump, value))]
        elif cls is list and not value:
            return ["data", []]
        with _MESSAGES.in_use():
            if cls is list:
                return ["list", self._dump_items(value.copy())]
            return ["blob", self._dump_item(value)]

    def dump_open(self, value: Any) -> Form:
        """For what holds nothing of the user's, as a rule."""
        return plain_form(value) or self.dump(value)

    def load(self, form: Form) -> Any:
        kind, content = form
        if kind == "data":
            return engine.materialize(content)
        if kind == "dict":
            return {key: self.load(item) for key, item in content.items()}
        if kind == "items":
            return list(map(self.load, content))
        if kind == "send":
            return Send(content[0], self.load(content[1]))
        with _MESSAGES.in_use():
            if kind == "blob":
                return self._load_item(content)
            decode, known = engine.decode_checkpoint, map(self._encodings.young.get, content)
            return [
                decode(encoding) if encoding else self._load_item(blob)
                for encoding, blob in zip(known, content, strict=True)
            ]

    def _dump_items(self, items: list[Any]) -> list[bytes]:
        if not self._is_remembered(items[0]):
            return list(map(self._dump_item, items))
        try:
            known = list(map(self._blobs.young.get, map(engine.encode_checkpoint, items)))
        except SerializationError:
            return list(map(self._dump_item, items))
        return [blob or self._dump_item(item) for blob, item in zip(known, items, strict=True)]

    def _dump_item(self, item: Any) -> bytes:
        encoding = self._encoding_of(item)
        if encoding is None or (blob := self._blobs.get(encoding)) is None:
            kind, data = self.serde.dumps_typed(item)
            blob = b"%b\0%b" % (kind.encode(), data)
            # LangGraph saves in the background, while a node may be changing the item.
            if encoding is not None and encoding == self._encoding_of(item):
                self._blobs.set(encoding, blob)
        return blob

    def _load_item(self, blob: bytes) -> Any:
        if (encoding := self._encodings.get(blob)) is not None:
            return engine.decode_checkpoint(encoding)
        kind, _, data = blob.partition(b"\0")
        item = self.serde.loads_typed((kind.decode(), data))
        if (encoding := self._encoding_of(item)) is not None:
            self._blobs.set(encoding, blob)
            if isinstance(item, BaseMessage):
                self._encodings.set(blob, encoding)
        return item

    def _is_remembered(self, item: Any) -> bool:
        """A serializer that encrypts gives other bytes each time, which would look like changes."""
        return isinstance(item, BaseMessage) or not self._is_standard

    def _encoding_of(self, item: Any) -> bytes | None:
        try:
            return engine.encode_checkpoint(item) if self._is_remembered(item) else None
        except SerializationError:
            return None


def plain_form(value: Any) -> Form | None:
    """None unless it is made of just the types that MessagePack has, and its keys are text."""
    try:
        return ["data", msgpack.unpackb(msgpack.packb(value, strict_types=True))]
    except (TypeError, ValueError, OverflowError):
        return None
