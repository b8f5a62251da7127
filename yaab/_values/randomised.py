"""Lets a registered `encode` give other data each time, as encryption does.

A change in place is noticed by encoding an object again and comparing. So an object that is still
what its last data decodes to is given that data again.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import ref


class SteadyCodec:
    def __init__(self, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> None:
        self._encode = encode
        self._decode = decode
        #: None until the first object has been encoded twice.
        self._is_randomised: bool | None = None
        #: By the id of each live object: a weak reference to it, and its last data.
        self._last: dict[int, tuple[ref[Any], Any]] = {}

    def encode(self, value: Any) -> Any:
        if self._is_randomised and (last := self._last.get(id(value))):
            with suppress(Exception):
                if self._decode(last[1]).__reduce_ex__(2) == value.__reduce_ex__(2):
                    return last[1]
        data = self._encode(value)
        self._remember(value, data)
        return data

    def decode(self, data: Any) -> Any:
        value = self._decode(data)
        self._remember(value, data)
        return value

    def _remember(self, value: Any, data: Any) -> None:
        if self._is_randomised is None:
            self._is_randomised = False
            with suppress(Exception):  # Data that cannot be compared, such as an array.
                self._is_randomised = bool(self._encode(value) != self._encode(value))
        if self._is_randomised:
            key, last = id(value), self._last
            with suppress(TypeError):  # It takes no weak reference.
                last[key] = ref(value, lambda _: last.pop(key, None)), data
