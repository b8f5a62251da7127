"""The stored form of each kind of thing that a store holds, and the way back."""

import os
from base64 import b64decode, b64encode
from binascii import Error as Base64Error
from functools import lru_cache
from typing import Any

from ..._core import engine
from ..._layout import HEADER, KEY_ID, NONCE_SIZE, NOT_AUTHENTIC, OVERHEAD, is_encrypted
from ..._stores import Segment
from ...exceptions import CorruptCheckpointError
from ..cells import Cell
from ..durable_mailbox import lane_from, names_of
from ..mailbox import Entry
from .keys import Key, Keys, in_clear, joined, under_another_key
from .secret import Secret

_LANE = b"lane"
_THREADS_AT_HAND = 256


class Codec:
    """Encrypts with the newest key, and decrypts with any."""

    def __init__(self, keys: Keys, secret: Secret) -> None:
        self.keys, self.secret = keys, secret
        self._key_for = lru_cache(maxsize=_THREADS_AT_HAND)(keys.newest.for_thread)

    def stored_frames(self, thread_id: str, frames: tuple[bytes, ...]) -> list[bytes]:
        key, nonces = self._key_for(thread_id), os.urandom(NONCE_SIZE * len(frames))
        return self.secret.cipher.encrypt_frames(key, self.keys.newest.id, frames, nonces)

    def clear_frames(self, thread_id: str, frames: list[bytes]) -> list[bytes]:
        """A damaged one becomes NOT_AUTHENTIC, which spoils only the steps that need it."""
        found: list[Any] = self._decrypted(self.keys.newest, thread_id, *frames)
        for key in self.keys.all[1:]:
            if None in found:
                others = self._decrypted(key, thread_id, *frames)
                found = [one or other for one, other in zip(found, others, strict=True)]
        if None in found:
            for index, frame in enumerate(frames):
                if found[index] is None:
                    self._refuse_unless_damaged(thread_id, frame)
                    found[index] = NOT_AUTHENTIC
        return found

    def clear_segment(self, thread_id: str, segment: Segment) -> Segment:
        frames, first, head, lease_left_ms = segment
        if not head:
            frames = [self.clear_blob(thread_id, first, blob) for blob in frames]
        else:
            frames = self.clear_frames(thread_id, frames)
        return frames, first, self.secret.cipher.clear_name(head), lease_left_ms

    def stored_blob(self, thread_id: str, step: int, blob: bytes) -> bytes:
        """One of upstream's."""
        return self.keys.newest.encrypt(blob, joined("upstream", thread_id, step))

    def clear_blob(self, thread_id: str, step: int, blob: bytes) -> bytes:
        place = joined("upstream", thread_id, step)
        return self.keys.decrypt(blob, place, f"thread {thread_id!r}: a record of upstream's")

    def stored_letter(self, thread_id: str, kind: str, time: int, body: bytes) -> bytes:
        """The store picks an entry's position, so that cannot be part of its place."""
        return self.keys.newest.encrypt(body, joined("letter", thread_id, kind, time))

    def clear_letter(self, thread_id: str, kind: str, time: int, body: bytes) -> bytes:
        what = f"thread {thread_id!r}: a message or a request"
        return self.keys.decrypt(body, joined("letter", thread_id, kind, time), what)

    def stored_entry(self, thread_id: str, entry: Entry) -> Entry:
        return entry._replace(body=self.stored_letter(thread_id, *entry[1:]))

    def clear_entry(self, thread_id: str, entry: Entry) -> Entry:
        return entry._replace(body=self.clear_letter(thread_id, *entry[1:]))

    def stored_chunk(self, thread_id: str, log: int, number: int, body: bytes) -> bytes:
        return self.keys.newest.encrypt(body, joined("chunk", thread_id, log, number))

    def clear_chunk(self, thread_id: str, log: int, number: int, body: bytes) -> bytes:
        place = joined("chunk", thread_id, log, number)
        return self.keys.decrypt(body, place, f"thread {thread_id!r}: an event")

    def stored_key(self, thread_id: str, key: bytes) -> bytes:
        """A deduplication key of 16 bytes takes 32."""
        return self.secret.conceal(key, joined("key", thread_id))

    def clear_key(self, thread_id: str, key: bytes) -> bytes | None:
        """None if it is in clear already."""
        return self.secret.reveal(key, joined("key", thread_id))

    def stored_lane(self, lane: str) -> str:
        """It may hold a limit's name. The default lane stays empty."""
        name = names_of("", lane)[1]
        return lane and b64encode(self.secret.conceal(name, _LANE)).decode()

    def clear_lane(self, lane: str) -> str | None:
        """None if it is in clear already."""
        try:
            name = lane and self.secret.reveal(b64decode(names_of("", lane)[1]), _LANE)
        except Base64Error:
            return None
        return lane_from(name) if isinstance(name, bytes) else name

    def stored_cell(self, cell: Cell) -> Cell:
        place = joined("cell", cell.family, cell.name)
        body = cell.body and self.keys.newest.encrypt(cell.body, place)
        return cell._replace(name=self.secret.conceal(cell.name, cell.family), body=body)

    def clear_cell(self, cell: Cell) -> Cell:
        what = "a schedule or a limit"
        if (name := self.secret.reveal(cell.name, cell.family)) is None:
            raise in_clear(what)
        body = cell.body and self.keys.decrypt(cell.body, joined("cell", cell.family, name), what)
        return cell._replace(name=name, body=body)

    def _decrypted(self, key: Key, thread_id: str, *frames: bytes) -> list[bytes | None]:
        return self.secret.cipher.decrypt_frames(key.for_thread(thread_id), key.id, frames)

    def _refuse_unless_damaged(self, thread_id: str, frame: bytes) -> None:
        what = f"thread {thread_id!r}: a record"
        if not is_encrypted(frame):
            try:
                engine.stamp(frame)
            except CorruptCheckpointError:
                return
            raise in_clear(what)
        if HEADER.unpack_from(frame)[2] != len(frame) - OVERHEAD:
            return
        for key in self.keys.all:
            # The damage may be in the key's id.
            mended = frame[: KEY_ID.start] + key.id + frame[KEY_ID.stop :]
            if mended == frame or self._decrypted(key, thread_id, mended) != [None]:
                return
        raise under_another_key(what)
