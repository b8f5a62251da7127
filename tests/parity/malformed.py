"""Makes frames that no engine would write, and compares what the engines do with them."""

from xxhash import xxh3_64_digest

from tests.parity.outcomes import ENGINES, outcome
from yaab._reference.frame import Kind, name_of, seal
from yaab._values.tags import Code, Tag
from yaab.exceptions import CorruptCheckpointError, SerializationError

TUPLE = Tag.of(Code.TUPLE)
FIRST = seal(Kind.FULL, 0, [0, 0, "t", {"list": [1, [2]], "dict": {"a": 1}, "pair": [TUPLE, 1, 2]}])


def framed(body, kind=Kind.VALUE, parent=0, version=3):
    checked = b"YAAB" + bytes([version, kind]) + len(body).to_bytes(4) + parent.to_bytes(8) + body
    return checked + xxh3_64_digest(checked)


def delta(*operations, after=FIRST):
    return seal(Kind.DELTA, name_of(after), [1, 0, *operations])


def agreed_outcome(call):
    """The engines may find different faults first, so only the class of an error must agree."""
    (kind, native), (same, reference) = (outcome(call, engine) for engine in ENGINES)
    assert kind == same, (native, reference)
    assert kind in (CorruptCheckpointError, SerializationError) or native == reference
    assert kind in (CorruptCheckpointError, SerializationError, "returned"), native
    return kind


def scrambled(random, body):
    body = bytearray(body)
    for _ in range(random.choice([1, 1, 2, 4])):
        at = random.randrange(len(body) + 1)
        body[at : at + random.choice([0, 1, 1, 1, 3])] = random.randbytes(
            random.choice([0, 1, 1, 1])
        )
    return bytes(body)
