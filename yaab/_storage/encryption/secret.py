"""A store's secret, which hides what has to stay equal to itself: names and keyed hashes.

It never changes, so a rotation moves no head and loses no deduplication key.
"""

from hmac import compare_digest
from typing import Final

from ..._layout import NONCE_SIZE
from .keys import aes, derive, joined

_TAG_SIZE: Final = 16


class Secret:
    def __init__(self, material: bytes) -> None:
        self.material = material
        self.cipher = aes.Cipher(derive(material, b"names"))

    def conceal(self, clear: bytes, place: bytes) -> bytes:
        """A keyed hash of 16 bytes, then `clear` encrypted under a key that comes from the hash.

        The second part lets a scan give names back, and a copy take them to another store.
        """
        tag = derive(self.material, b"tag", joined(place, clear), _TAG_SIZE)
        return tag + self._masked(tag, clear)

    def reveal(self, stored: bytes, place: bytes) -> bytes | None:
        """None unless `conceal` made it."""
        clear = self._masked(stored[:_TAG_SIZE], stored[_TAG_SIZE:])
        return clear if compare_digest(self.conceal(clear, place), stored) else None

    def _masked(self, tag: bytes, data: bytes) -> bytes:
        """Without its own tag, GCM undoes itself."""
        key = derive(self.material, b"mask", tag)
        return aes.encrypt(key, bytes(NONCE_SIZE), data, b"")[: len(data)]
