"""What a record claims about itself costs nothing, and the limits hold with little memory."""

import resource
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from tests.memory.allocator import Allocator
from tests.parity.malformed import FIRST, delta, framed
from tests.values.exact import nested
from yaab import _native
from yaab._layout import SPLICE
from yaab._reference.codec import pack
from yaab._reference.frame import Kind, name_of
from yaab._values.tags import Code, Tag
from yaab.exceptions import CorruptCheckpointError, SerializationError

MIB = 1 << 20
TUPLE = Tag.of(Code.TUPLE)
PADDING = bytes(60_000)
CLAIMS = [
    *(bytes([kind]) + b"\x7f\xff\xff\xff" + PADDING for kind in (0xC6, 0xC9, 0xDB, 0xDD, 0xDF)),
    # Each of these claims would fit if it were the only one.
    (b"\xdc" + (50_000).to_bytes(2)) * 490 + PADDING,
    (b"\xde" + (25_000).to_bytes(2) + b"\x00") * 490 + PADDING,
    b"\x91" * 60_000,
    pack([Tag.of(Code.BYTEARRAY), 2**31]),
    pack([Tag.of(Code.NUMPY_ARRAY), "<f8", [TUPLE, 2**28], b""]),
    pack([Tag.of(Code.NUMPY_ARRAY), "|S2000000000", [TUPLE, 1], b"a"]),
    pack([Tag.of(Code.NUMPY_SCALAR), "|V2000000000", None, b""]),
]


def false_claims(engine):
    """Calls that must be refused."""
    for body in CLAIMS:
        yield partial(engine.decode_checkpoint, framed(body))
        record = framed(b"\x93\x01\x00\x93\x00\xa1a" + body, Kind.DELTA, name_of(FIRST))
        yield lambda record=record: engine.materialize(engine.replay("t", [FIRST, record])[3])
    yield partial(engine.decode_checkpoint, FIRST[:6] + (200 * MIB).to_bytes(4) + FIRST[10:])
    yield partial(engine.replay, "t", [FIRST, delta([SPLICE, "list", 0, 2**31, []])])


def most_bytes_asked():
    allocator, most = Allocator(), 0
    # The first time round imports numpy.
    for counts in (False, True):
        for call in false_claims(_native):
            with pytest.raises(CorruptCheckpointError):
                allocator.call_refusing(call, 0, 0)
            most = max(most, counts * allocator.counter("bytes_asked"))
    return most


def test_a_claim_allocates_no_more_than_a_pointer_for_each_byte_of_input(watched):
    assert 0 < watched(most_bytes_asked) < 8 * max(map(len, CLAIMS))


@contextmanager
def room_for(size):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + size, before[1]))
    try:
        with pytest.raises(MemoryError):
            bytes(2 * size)
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def refuse_under_a_cap(parent, module):
    engine = import_module(module)
    too_large = bytes(257 * MIB)
    too_long = b"YAAB\x02".ljust(257 * MIB, b"\0")
    cycle, doubling = [], ["x" * 1000]
    cycle += [cycle, cycle]
    for _ in range(40):
        doubling = [doubling, doubling]

    def refuse(value):
        tracker = engine.Tracker("t")
        tracker.snapshot = {"state": {"key": value}}
        for save in (engine.encode_checkpoint, engine.copy_value, lambda _: tracker.record(0)):
            with pytest.raises(SerializationError):
                save(value)

    with room_for(32 * MIB):
        for call in [*false_claims(engine), partial(engine.decode_checkpoint, too_long)]:
            with pytest.raises(CorruptCheckpointError):
                call()
        for value in (too_large, nested(501), cycle):
            refuse(value)
    # Only writing this one finds it out, which fills one record's worth of memory.
    with room_for(400 * MIB):
        refuse(doubling)
    return "all refused"


@pytest.mark.parametrize("module", ["yaab._native", "yaab._reference"])
def test_the_limits_refuse_under_a_cap_on_memory(spawn, module):
    assert spawn(refuse_under_a_cap, module).hear() == "all refused"
