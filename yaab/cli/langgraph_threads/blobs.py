"""Turns stored forms into raw values, for display. It imports and calls nothing that they name."""

from contextlib import suppress
from functools import partial
from typing import Any, Final

import msgpack

from ..._storage.langgraph_threads.sharing import Form
from ..._values.tags import Code, Tag

# The MessagePack extensions of LangGraph's serializer. Those up to the last model's hold a module,
# a name, and the object's contents.
_ARGUMENTS: Final = 1
_WITH_FIELDS: Final = (2, 4, 5)
_LAST_NAMED: Final = 5
_ARRAY: Final = 6
_DELTA_SNAPSHOT: Final = 7


def raw_of(form: Form) -> Any:
    kind, content = form
    if kind == "dict":
        return {key: raw_of(item) for key, item in content.items()}
    if kind == "items":
        return list(map(raw_of, content))
    if kind == "send":
        return structure("Send", node=content[0], arg=raw_of(content[1]))
    if kind == "list":
        return list(map(raw_of_blob, content))
    return raw_of_blob(content) if kind == "blob" else content


def raw_of_blob(blob: bytes) -> Any:
    kind, _, data = blob.partition(b"\0")
    if kind in (b"null", b"bytes", b"bytearray"):
        return None if kind == b"null" else data
    if kind == b"msgpack":
        with suppress(ValueError, TypeError, RecursionError):
            return _unpack(data)
    # It is pickled or encrypted, or comes from a serializer of the user's.
    return structure("Serialized", type=kind.decode(errors="replace"), size=len(data))


def structure(name: str, /, **fields: Any) -> list[Any]:
    return [Tag.of(Code.DATACLASS, name), fields]


def fields_of(raw: Any) -> dict[str, Any]:
    """Empty unless it is a structure."""
    is_structure = type(raw) is list and len(raw) == 2 and type(raw[0]) is Tag
    return raw[1] if is_structure and type(raw[1]) is dict else {}


def _extension(code: int, data: bytes) -> Any:
    content = _unpack(data)
    if code == _DELTA_SNAPSHOT:
        return content
    if code == _ARRAY:
        return structure("ndarray", dtype=content[0], shape=content[1])
    if code > _LAST_NAMED:
        raise ValueError("unknown extension")
    module, name, inner, *_ = content
    if code in _WITH_FIELDS:
        if module.startswith("langchain_core.messages"):
            # Most of a message's fields are empty, and its type repeats its class.
            inner = {k: v for k, v in inner.items() if k == "content" or (v and k != "type")}
        return structure(f"{module}:{name}", **inner)
    if name == "Send":
        return structure(name, node=inner[0], arg=inner[1])
    return [Tag.of(Code.CUSTOM, f"{module}:{name}"), *(inner if code == _ARGUMENTS else [inner])]


_unpack = partial(msgpack.unpackb, ext_hook=_extension, strict_map_key=False)
