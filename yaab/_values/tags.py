"""The type tags of the stored format. csrc/core/objects.h names the codes that C acts on."""

from enum import IntEnum
from typing import Any, TypeAlias

#: A flattened value: its Tag, then its parts.
Parts: TypeAlias = list[Any]


class Code(IntEnum):
    """MessagePack extension types."""

    # Leaves, whose payload is the value.
    BIG_INT = 0
    SURROGATE_STR = 1

    # Values that cannot change in place, although their parts may.
    TUPLE = 2
    FROZENSET = 3
    DATE = 4
    TIME = 5
    DATETIME = 6
    TIMEDELTA = 7
    TIMEZONE = 8
    ZONE = 9
    PYDANTIC_TIMEZONE = 10
    DECIMAL = 11
    UUID = 12
    PATH = 13
    NUMPY_SCALAR = 14
    ENUM = 15
    NAMED_TUPLE = 16

    # Values that can.
    PAIRS = 32
    COUNTER = 33
    SET = 34
    DEQUE = 35
    ORDERED_DICT = 36
    BYTEARRAY = 37
    NUMPY_ARRAY = 38
    DATACLASS = 39
    MODEL = 40
    CUSTOM = 41


class Tag(bytes):
    """Heads a flattened value: one byte of Code, then the name of the class if it is a user's."""

    __slots__ = ()

    @classmethod
    def of(cls, code: Code, name: str = "") -> "Tag":
        return cls(bytes([code]) + name.encode())

    @property
    def name(self) -> str:
        return self[1:].decode()
