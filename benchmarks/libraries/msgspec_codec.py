"""msgspec's MessagePack, which the codec is held to."""

from collections.abc import Callable
from typing import Any

from msgspec import msgpack

from benchmarks.libraries import Library, Setup


class Msgspec(Library):
    def __init__(self, setup: Setup) -> None:
        self._encoder, self._decoder = msgpack.Encoder(), msgpack.Decoder()

    def describe(self) -> str:
        return "a reused Encoder and Decoder, untyped"

    def codec(self) -> tuple[Callable[[Any], bytes], Callable[[bytes], Any]]:
        return self._encoder.encode, self._decoder.decode
