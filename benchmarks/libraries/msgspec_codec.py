"""msgspec's MessagePack, which the codec is held to."""

from msgspec import msgpack

from benchmarks.libraries import Codec, Library, Setup


class Msgspec(Library):
    def __init__(self, setup: Setup) -> None:
        self._encoder, self._decoder = msgpack.Encoder(), msgpack.Decoder()

    def describe(self) -> str:
        return "a reused Encoder and Decoder, untyped"

    def codec(self) -> Codec:
        return self._encoder.encode, self._decoder.decode
