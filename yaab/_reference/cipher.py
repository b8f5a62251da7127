"""AES-256-GCM for frames and other values, by the package `cryptography`.

docs/format.md has the layout of an encrypted frame.
"""

from collections.abc import Iterable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import ciphers
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .._layout import (
    CHECKSUM_SIZE,
    ENCRYPTED,
    HEADER,
    KEY_ID,
    KIND_AT,
    NONCE_SIZE,
    OVERHEAD,
    VERSION_AT,
    checksum_of,
)

_PARENT_AT = HEADER.size - CHECKSUM_SIZE
_CIPHERTEXT_AT = KEY_ID.stop + NONCE_SIZE
_GROWTH = 48
_ROUNDS = range(10)


def encrypt(key: bytes, nonce: bytes, clear: bytes, associated: bytes, /) -> bytes:
    """The ciphertext, and then its tag."""
    return AESGCM(key).encrypt(nonce, clear, associated)


def decrypt(key: bytes, nonce: bytes, sealed: bytes, associated: bytes, /) -> bytes | None:
    """None unless it is authentic."""
    try:
        return AESGCM(key).decrypt(nonce, sealed, associated)
    except InvalidTag:
        return None


class Cipher:
    """Encrypts frames, and gives them names that tell nothing of what they hold."""

    def __init__(self, key_for_names: bytes, /) -> None:
        self._blocks = ciphers.Cipher(ciphers.algorithms.AES(key_for_names), ciphers.modes.ECB())

    def encrypt_frames(
        self, key: bytes, key_id: bytes, frames: tuple[bytes, ...], nonces: bytes, /
    ) -> list[bytes]:
        """`nonces` holds one for each frame."""
        encrypted = []
        for index, frame in enumerate(frames):
            if len(frame) < OVERHEAD:
                raise ValueError("that is too short for a frame")
            nonce = nonces[index * NONCE_SIZE : (index + 1) * NONCE_SIZE]
            parent = self.stored_name(HEADER.unpack_from(frame)[3]).to_bytes(CHECKSUM_SIZE)
            front = _counterpart_of(frame, len(frame) + _GROWTH) + parent + key_id
            back = self.stored_name(checksum_of(frame)).to_bytes(CHECKSUM_SIZE)
            sealed = encrypt(key, nonce, frame[_PARENT_AT:], front + back)
            encrypted.append(front + nonce + sealed + back)
        return encrypted

    def decrypt_frames(
        self, key: bytes, key_id: bytes, frames: tuple[bytes, ...], /
    ) -> list[bytes | None]:
        """None for each that is not an authentic frame under this key."""
        return [_decrypted(key, frame) if frame[KEY_ID] == key_id else None for frame in frames]

    def stored_name(self, name: int, /) -> int:
        """A permutation. The name 0 stands for no frame, and stays 0."""
        return name and self._feistel(name, _ROUNDS)

    def clear_name(self, name: int, /) -> int:
        """Undoes `stored_name`."""
        return name and self._feistel(name, reversed(_ROUNDS))

    def _feistel(self, name: int, rounds: Iterable[int]) -> int:
        aes, (left, right) = self._blocks.encryptor(), divmod(name, 2**32)
        for number in rounds:
            block = aes.update(bytes([number]) + right.to_bytes(4) + bytes(11))
            left, right = right, left ^ int.from_bytes(block[:4])
        return right << 32 | left


def _decrypted(key: bytes, frame: bytes) -> bytes | None:
    if len(frame) < OVERHEAD + _GROWTH:
        return None
    nonce, sealed = frame[KEY_ID.stop : _CIPHERTEXT_AT], frame[_CIPHERTEXT_AT:-CHECKSUM_SIZE]
    rest = decrypt(key, nonce, sealed, frame[: KEY_ID.stop] + frame[-CHECKSUM_SIZE:])
    return None if rest is None else _counterpart_of(frame, len(frame) - _GROWTH) + rest


def _counterpart_of(frame: bytes, size: int) -> bytes:
    """The header of the frame's other form, which has `size` bytes, up to its parent."""
    version, kind = frame[VERSION_AT] ^ ENCRYPTED, frame[KIND_AT]
    return frame[:VERSION_AT] + bytes([version, kind]) + (size - OVERHEAD).to_bytes(4)
