"""Bodies that no engine would write, behind a checksum that is right."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.edits import Editor
from tests.parity.effort import examples
from tests.parity.malformed import FIRST, TUPLE, agreed_outcome, delta, framed, scrambled
from tests.parity.outcomes import ENGINES, chain, each_engine, load, outcome, start
from tests.values.exact import nested
from tests.values.samples import Loose, Message, Task, samples
from yaab import _native
from yaab._layout import DROP, SET, SHARE, SPLICE, WITHIN
from yaab._reference.codec import pack, to_raw
from yaab._reference.frame import Kind, name_of, seal
from yaab._values.tags import Code, Tag
from yaab.exceptions import CorruptCheckpointError


@pytest.mark.parametrize(
    "body",
    [
        *map(
            bytes.fromhex,
            [
                "",
                "c1",  # never used
                "0101",  # two values
                "9201",  # an item short
                "81a161",  # a key with no value
                "a2c328",  # not UTF-8
                "a3eda080",  # a surrogate outside its extension type
                "d401ff",  # not UTF-8 inside it
                "ddffffffff",  # four billion items
                "dfffffffff",
                "dbffffffff",
                "c9ffffffff00",  # a length that wraps around
                "d6ff00000000",  # MessagePack's own timestamp
                "82a161d6ff00000000a16101",  # the same, hidden by a repeated key
                "81c001",  # None as the key of a map
                "819001",
            ],
        ),
        b"\xdc\xff\xff" * 400 + bytes(65535),
        b"\x91" * 100_000,
        pack(TUPLE),
        pack([1, TUPLE]),
        pack([Tag(b"\x7f")]),
        pack([Tag.of(Code.SET), []]),
        pack([Tag.of(Code.PAIRS), 1]),
        pack([Tag.of(Code.BYTEARRAY), 2**40]),
        pack([Tag.of(Code.NUMPY_ARRAY), "|O", [TUPLE, 1], bytes(8)]),
        pack([Tag.of(Code.NUMPY_ARRAY), "<f8", [TUPLE, 2**30], b""]),
        pack([Tag.of(Code.NUMPY_ARRAY), "<f8", [TUPLE, 1], bytes(16)]),
        pack([to_raw(Task(1))[0]]),
        pack([to_raw(Task(1))[0], []]),
        pack([*to_raw(Message(title=1))[:3], 5, None]),
        pack([*to_raw(Message(title=1))[:2], [TUPLE, "title", 5], None, None]),
        pack([to_raw(Message(title=1))[0], {"title": 1, 5: 2}, None, None, None]),
        pack([*to_raw(Loose())[:2], [TUPLE, []], None, {}]),
    ],
    ids=lambda body: body[:16].hex(),
)
def test_a_malformed_body_is_refused(body):
    assert (
        agreed_outcome(lambda engine: engine.decode_checkpoint(framed(body)))
        is CorruptCheckpointError
    )


@pytest.mark.parametrize(
    "frames",
    [
        [],
        [delta()],
        [FIRST, FIRST],
        [FIRST, delta(after=delta())],
        [FIRST, framed(pack([1, 0]), Kind.VALUE, name_of(FIRST))],
        [FIRST, framed(pack([1, 0]), 6, name_of(FIRST))],
        [FIRST, seal(Kind.NOTE, name_of(FIRST), [1, 0])],
        [FIRST, seal(Kind.DELTA, name_of(FIRST), [True, 0])],
        [seal(Kind.FULL, 0, [0, 0, "another", {}])],
        *(
            [FIRST, delta(operation)]
            for operation in [
                [],
                [3, "a", 1],
                [5, "a", 1],
                [SET, 1],
                [SET, "list", 2, 0],
                [SET, "list", -1, 0],
                [SET, "list", 0, 0, 0],
                [SET, None, 0],
                [SET, "pair", 1, TUPLE],
                [DROP, "missing"],
                [DROP, "list", 0],
                [SPLICE, "dict", 0, 0, []],
                [SPLICE, "list", 3, 0, []],
                [SPLICE, "list", 1, 2, []],
                [SPLICE, "list", 0, 0, "ab"],
                [SET, "list", 1, 0, nested(498)],
            ]
        ),
    ],
)
def test_a_record_that_does_not_fit_is_refused(frames):
    assert agreed_outcome(lambda engine: load(engine, frames)) is CorruptCheckpointError


WITH_TASKS = {
    "state": {"text": "abc", "bytes": b"abc", "map": {}, "deep": nested(496)},
    "frontier": [{"arg": {}}, {"arg": [1]}],
    "tasks": {"0": {"graph": {"state": {}, "tasks": {"0": {"graph": {"state": {}}}}}}, "1": []},
}


@pytest.mark.parametrize(
    "operation",
    [
        [SPLICE, "state", "text", 4, 0, ""],
        [SPLICE, "state", "text", 2, 2, ""],
        [SPLICE, "state", "text", -1, 0, ""],
        [SPLICE, "state", "text", 0, 0, b"x"],
        [SPLICE, "state", "text", 0, 0, ["x"]],
        [SPLICE, "state", "text", 0, 0, 0, "x"],
        [SPLICE, "state", "bytes", 0, 0, "x"],
        [SPLICE, "state", "bytes", 0, 0, TUPLE],
        [SPLICE, "state", "map", 0, 0, {}],
        [SET, "state", "text", 0, "x"],
        [SHARE, "0", ["state"]],
        [SHARE, "0", ["state"], [], None],
        [SHARE, "missing", ["state"], []],
        [SHARE, "1", ["state"], []],
        [SHARE, [], ["state"], []],
        [SHARE, "0", "state", []],
        [SHARE, "0", [], []],
        [SHARE, "0", ["tasks"], []],
        [SHARE, "0", ["state", "map"], []],
        [SHARE, "0", ["tasks", "0", "graph"], []],
        [SHARE, "0", ["tasks", "0", "graph", "tasks", "0", "graph", "state"], []],
        [SHARE, "0", ["frontier", 1, "arg"], None],
        [SHARE, "0", ["frontier", 2, "arg"], None],
        [SHARE, "0", ["state"], "text"],
        [SHARE, "0", ["state"], ["missing"]],
        [SHARE, "0", ["state"], ["text", "text"]],
        [SHARE, "0", ["state"], [[]]],
        [SHARE, "0", ["state"], ["deep"]],
        [WITHIN],
        [WITHIN, "state"],
        [WITHIN, "state", {}],
        [WITHIN, "missing", []],
        [WITHIN, "state", "text", []],
        [WITHIN, "state", [5]],
        [WITHIN, "state", [[DROP, "missing"]]],
        [WITHIN, [[WITHIN, []]]],
        [WITHIN, [[SHARE, "0", ["state"], []]]],
        [WITHIN, "tasks", "0", [[SET, "a", nested(498)]]],
    ],
    ids=lambda operation: repr(operation)[:60],
)
def test_an_operation_that_does_not_fit_is_refused(operation):
    frames = chain(WITH_TASKS, (Kind.PROGRESS, operation))
    assert agreed_outcome(lambda engine: load(engine, frames)) is CorruptCheckpointError


def test_a_text_that_nothing_holds_cannot_be_spliced():
    frames = chain("abc", (Kind.DELTA, [SPLICE, 0, 0, "x"]))
    assert agreed_outcome(lambda engine: load(engine, frames)) is CorruptCheckpointError


@each_engine
def test_formats_2_and_3_mix_in_one_chain(module):
    frames = [framed(pack([0, 0, "t", {"log": []}]), Kind.FULL, version=2)]
    for at, version in enumerate([3, 2, 3]):
        body = pack([at, 0, [SPLICE, "log", at, 0, [version]]])
        frames.append(framed(body, Kind.DELTA, name_of(frames[-1]), version))
    assert load(module, frames) == {"log": [3, 2, 3]}


@each_engine
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (framed(FIRST[18:-8], Kind.FULL, version=1), "is not in format 2 or 3"),
        (framed(FIRST[18:-8], Kind.FULL, version=4), "later format: a newer release of yaab wrote"),
        (framed(FIRST[18:-8], Kind.FULL, version=0x83), "is encrypted"),
        (b"YAAB\x04" + FIRST[5:], "is damaged, or a newer release of yaab wrote it"),
    ],
    ids=["older", "newer", "encrypted", "either"],
)
def test_a_version_that_cannot_be_read_is_refused_with_the_reason(module, frame, message):
    for read in (module.stamp, module.decode_checkpoint, lambda frame: load(module, [frame])):
        with pytest.raises(CorruptCheckpointError, match=message):
            read(frame)


def test_a_stamp_is_read_alike_and_without_the_rest_of_the_body():
    numbers = [0, 127, 128, -1, -33, 2**16, -(2**31) - 1, 2**63]
    for step, time in zip(numbers, reversed(numbers), strict=True):
        for header in map(bytes.fromhex, ["92", "9f", "dc0003", "dd00010000"]):
            body = header + pack(step) + pack(time)
            for engine in ENGINES:
                assert engine.stamp(framed(body + b"\xc1", Kind.DELTA)) == (step, time)
                for end in range(len(body)):
                    assert outcome(engine.stamp, framed(body[:end]))[0] is CorruptCheckpointError


@pytest.mark.parametrize(
    "frame",
    [
        *(framed(pack(body)) for body in ([True, 0], [0, 1.0], [2**70, 0], [0, "0"], {0: 0})),
        *(framed(bytes.fromhex(body)) for body in ("910000", "dc00010000", "dd000000000000")),
        FIRST[:-9] + b"x" + FIRST[-8:],
    ],
)
def test_a_malformed_stamp_is_refused(frame):
    assert agreed_outcome(lambda engine: engine.stamp(frame)) is CorruptCheckpointError


def test_a_base_stands_in_for_the_record_that_it_replaced():
    base = seal(Kind.BASE, name_of(FIRST), [0, 0, "t", {"a": 1}])
    for engine in ENGINES:
        assert load(engine, [base, delta([SET, "a", 2])]) == {"a": 2}


# A damaged name of a dtype can be one that numpy has deprecated.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@examples(100)
@given(st.integers(0, 2**32))
def test_a_scrambled_value_is_treated_alike(seed):
    random = Random(seed)
    for value in random.sample(list(samples().values()), 8):
        body = _native.encode_checkpoint(value)[18:-8]
        for _ in range(5 if len(body) < 1000 else 0):
            frame = framed(scrambled(random, body))
            assert agreed_outcome(lambda engine, frame=frame: engine.decode_checkpoint(frame))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@examples(200)
@given(st.integers(0, 2**32))
def test_a_scrambled_delta_is_treated_alike(seed):
    editor = Editor(seed)
    tracker, [first] = start(_native, editor.state())
    for _ in range(3):
        editor.change(tracker.state)
    second = tracker.record(1, 0)
    for _ in range(8):
        frames = [first, framed(scrambled(editor.random, second[18:-8]), second[5], name_of(first))]
        if agreed_outcome(lambda engine, frames=frames: load(engine, frames)) == "returned":
            resumed = _native.Tracker("t", 0, _native.replay("t", frames)[3])
            assert outcome(lambda tracker=resumed: tracker.snapshot) == outcome(
                load, _native, frames
            )
