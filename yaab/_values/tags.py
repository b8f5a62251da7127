"""The type tags of the stored format. csrc/core/objects.h names the codes that C acts on."""

from enum import IntEnum
from typing import Any, TypeAlias

#: A flattened value: its Tag, then its parts.
Parts: TypeAlias = list[Any]

#: A value whose code is lower cannot change in place.
FIRST_MUTABLE = 32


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
    MAPPING_PROXY = 17
    DATEUTIL_ZONE = 18
    PYTZ_ZONE = 19
    URL = 20
    CORE_URL = 21
    SECRET = 22
    PANDAS_SCALAR = 23
    EXCEPTION = 24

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
    DEFAULT_DICT = 42
    PANDAS_INDEX = 43
    SERIES = 44
    DATA_FRAME = 45

    @property
    def label(self) -> str:
        """For messages."""
        return "class" if self is Code.CUSTOM else self.name.lower().replace("_", " ")


class Tag(bytes):
    """Heads a flattened value: one byte of Code, then the name of the class if it is a user's."""

    __slots__ = ()

    @classmethod
    def of(cls, code: Code, name: str = "") -> "Tag":
        return cls(bytes([code]) + name.encode())

    @property
    def name(self) -> str:
        return self[1:].decode()
