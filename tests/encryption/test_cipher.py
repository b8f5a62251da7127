"""The C and the Python give the same bytes."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.encryption.planting import NEW, OLD
from yaab import _native_cipher as native
from yaab._reference import cipher as reference

ID, NONCE = b"abcd", bytes(12)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.binary(max_size=80)), st.integers(0, 2**64 - 1))
def test_both_ciphers_agree(bodies, name):
    ours, theirs = native.Cipher(OLD), reference.Cipher(OLD)
    assert ours.stored_name(name) == theirs.stored_name(name)
    assert ours.clear_name(theirs.stored_name(name)) == name
    assert theirs.clear_name(ours.stored_name(name)) == name
    frames = tuple(
        b"YAAB\3\2" + len(b).to_bytes(4) + name.to_bytes(8) + b + NEW[:8] for b in bodies
    )
    nonces = os.urandom(12 * len(frames))
    stored = ours.encrypt_frames(NEW, ID, frames, nonces)
    assert stored == theirs.encrypt_frames(NEW, ID, frames, nonces)
    others = (*bodies, *(frame[:cut] for frame in stored for cut in (-1, 25, 73)))
    for cipher in (ours, theirs):
        expected = [*frames, *[None] * len(others)]
        assert cipher.decrypt_frames(NEW, ID, (*stored, *others)) == expected
        assert cipher.decrypt_frames(OLD, ID, tuple(stored)) == [None] * len(stored)
    for body in bodies:
        sealed = native.encrypt(NEW, NONCE, body, body[1:])
        assert sealed == reference.encrypt(NEW, NONCE, body, body[1:])
        for module in (native, reference):
            assert module.decrypt(NEW, NONCE, sealed, body[1:]) == body
            assert module.decrypt(NEW, NONCE, sealed, ID) is None or body[1:] == ID
            assert module.decrypt(NEW, NONCE, body, b"") is None


@pytest.mark.parametrize(
    "call",
    [
        lambda _: native.Cipher(b"short"),
        lambda _: native.encrypt(b"short", NONCE, b"", b""),
        lambda _: native.decrypt(OLD, b"short", OLD, b""),
        lambda cipher: cipher.encrypt_frames(OLD, ID, (b"short",), NONCE),
        lambda cipher: cipher.encrypt_frames(OLD, ID, (OLD, OLD), NONCE),
        lambda cipher: cipher.encrypt_frames(OLD, b"", (OLD,), NONCE),
        lambda cipher: cipher.decrypt_frames(b"short", ID, (OLD,)),
        lambda cipher: cipher.decrypt_frames(OLD, ID, (OLD, "text")),
        lambda cipher: cipher.stored_name(-1),
    ],
)
def test_the_c_checks_its_arguments(call):
    with pytest.raises((TypeError, ValueError, OverflowError)):
        call(native.Cipher(OLD))
