"""The user's keys, and the values that are encrypted with them."""

import os
from collections.abc import Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Final, NamedTuple

from ..._core import extension, how_to_build
from ..._distribution import COMMAND
from ..._layout import ENCRYPTED_VALUE, NONCE_SIZE
from ...exceptions import CorruptCheckpointError, EncryptionError, InvalidArgumentError

if TYPE_CHECKING or extension("_native_cipher") is not None:
    from ... import _native_cipher as aes
else:
    try:
        from ..._reference import cipher as aes
    except ImportError as error:
        raise EncryptionError(
            "keys= needs the package cryptography (pip install cryptography), or else yaab's C "
            f"extension for it: {how_to_build('libssl-dev')}"
        ) from error

__all__ = ["Keys", "aes", "derive", "in_clear", "joined", "under_another_key"]

KEY_SIZE: Final = 32

_ID_SIZE: Final = 4
#: Each value has a key of its own, so no number of values wears a key out.
_SALT_SIZE: Final = 24
_SALT_AT: Final = len(ENCRYPTED_VALUE) + _ID_SIZE
_SEALED_AT: Final = _SALT_AT + _SALT_SIZE


def derive(key: bytes, purpose: bytes, data: bytes = b"", size: int = KEY_SIZE) -> bytes:
    """A keyed hash. Those of different purposes are unrelated."""
    return blake2b(data, digest_size=size, key=key, person=purpose).digest()


def joined(*parts: str | int | bytes) -> bytes:
    """No other parts give the same bytes."""
    encoded = (part if isinstance(part, bytes) else str(part).encode() for part in parts)
    return b"".join(len(part).to_bytes(4) + part for part in encoded)


class Key(NamedTuple):
    #: Stored with all that it encrypts. It tells nothing of the key.
    id: bytes
    material: bytes

    def __repr__(self) -> str:
        return "<a key>"

    def for_thread(self, thread_id: str) -> bytes:
        """A thread has fewer than 2**32 records, which is what random nonces allow for one key."""
        return derive(self.material, b"thread", thread_id.encode())

    def encrypt(self, clear: bytes, place: bytes) -> bytes:
        """It decrypts only with the same `place`."""
        salt = os.urandom(_SALT_SIZE)
        sealed = aes.encrypt(derive(self.material, b"value", salt), salt[:NONCE_SIZE], clear, place)
        return ENCRYPTED_VALUE + self.id + salt + sealed

    def has_encrypted(self, stored: bytes) -> bool:
        return stored.startswith(ENCRYPTED_VALUE + self.id) and len(stored) >= _SEALED_AT

    def decrypt(self, stored: bytes, place: bytes) -> bytes | None:
        """None unless it is authentic, and under this key."""
        if not self.has_encrypted(stored):
            return None
        salt = stored[_SALT_AT:_SEALED_AT]
        key = derive(self.material, b"value", salt)
        return aes.decrypt(key, salt[:NONCE_SIZE], stored[_SEALED_AT:], place)


class Keys:
    """What a saver was given as `keys`. No error shows any part of that."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        if not isinstance(keys, list | tuple):
            raise InvalidArgumentError(
                f"keys is a list of keys, newest first, not {type(keys).__name__}; "
                "for one key, write keys=[key]"
            )
        if not keys:
            raise InvalidArgumentError("keys is empty; give it a key, or leave it out")
        for index, key in enumerate(keys):
            if not isinstance(key, bytes | bytearray):
                raise InvalidArgumentError(
                    f"a key is {KEY_SIZE} bytes, and keys[{index}] is of type {type(key).__name__};"
                    " decode text first, such as by bytes.fromhex"
                )
            if len(key) != KEY_SIZE:
                raise InvalidArgumentError(
                    f"a key is {KEY_SIZE} bytes, and keys[{index}] has {len(key)}; "
                    f"secrets.token_bytes({KEY_SIZE}) makes one"
                )
        self.all = [Key(derive(key, b"id", size=_ID_SIZE), key) for key in map(bytes, keys)]
        self.newest = self.all[0]

    def decrypt(self, stored: bytes, place: bytes, what: str) -> bytes:
        """`what` names the value in an error."""
        for key in self.all:
            if (clear := key.decrypt(stored, place)) is not None:
                return clear
        if not stored.startswith(ENCRYPTED_VALUE):
            raise in_clear(what)
        if not any(key.has_encrypted(stored) for key in self.all):
            raise under_another_key(what)
        raise CorruptCheckpointError(f"{what} fails authentication: it was changed or moved")


def in_clear(what: str) -> EncryptionError:
    return EncryptionError(
        f"{what} is stored in clear, and a saver with keys reads only what is encrypted; stop the "
        f"store's workers and run `{COMMAND} rekey`"
    )


def under_another_key(what: str) -> EncryptionError:
    return EncryptionError(
        f"wrong key: {what} is encrypted with a key that was not given; add that key to keys=, or "
        "for a command to YAAB_KEYS"
    )
