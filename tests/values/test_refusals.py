from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import Enum

import numpy
import pytest

from tests.values.exact import nested
from tests.values.samples import Box, Loose, Message, Pair, Slotted, Task
from yaab._reference.frame import Kind, seal
from yaab._values import Tag
from yaab.exceptions import CorruptCheckpointError, SerializationError
from yaab.graph import START, StateGraph, register_type

LIMIT = 256 << 20


class Socket:
    pass


def subclass_of(base):
    return type("Sub", (base,), {})


@pytest.mark.parametrize(
    "value",
    [
        *(subclass_of(base)() for base in (int, float, bytes, list, tuple, dict, set, deque)),
        defaultdict(lambda: 1),
        type("Folded", (str,), {"__eq__": lambda a, b: a.lower() == b.lower()})(),
        type("Tagged", (str,), {"__init__": lambda self: setattr(self, "tag", 1)})(),
        numpy.zeros(1, numpy.dtype("f4", metadata={"unit": "m"})),
        numpy.zeros(1, [("a", numpy.dtype("f4", metadata={"unit": "m"}), 2)]),
        subclass_of(Box)(1),
        datetime(2024, 1, 1, tzinfo=tzinfo()),
        numpy.array([{}]),
        numpy.ma.array([1]),
        Tag(b"\x02"),
        len,
        1j,
    ],
    ids=lambda value: type(value).__mro__[-2].__name__,
)
def test_what_would_come_back_changed_is_refused_when_saved(codec, value):
    for save in (codec.encode_checkpoint, codec.copy_value):
        with pytest.raises(SerializationError):
            save([value])


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda bad: [0, {"a": (1, bad)}], [1, "a", 1]),
        (lambda bad: {(1, 2): bad}, [(1, 2)]),
        (lambda bad: {bad: 1}, []),
        (lambda bad: {bad}, []),
        (lambda bad: OrderedDict(a=bad), ["a"]),
        (lambda bad: Counter({"a": bad}), ["a"]),
        (lambda bad: deque([0, bad]), [1]),
        (lambda bad: Pair(0, bad), ["right"]),
        (lambda bad: Task("a", [bad]), ["data", 0]),
        (lambda bad: Slotted("a", bad), ["data"]),
        (lambda bad: Message(title=bad), ["title"]),
        (lambda bad: Loose(more=bad), ["more"]),
    ],
)
def test_a_refusal_gives_the_path_to_the_value(codec, wrap, path):
    with pytest.raises(SerializationError) as whole:
        codec.encode_checkpoint({"key": wrap(Socket())})
    tracker = codec.Tracker("t")
    tracker.snapshot = {"key": wrap(0)}
    tracker.record(0)
    tracker.snapshot["key"] = wrap(Socket())
    with pytest.raises(SerializationError) as change:
        tracker.record(1)
    assert whole.value.path == change.value.path == ["key", *path]


def test_a_refusal_names_node_path_type_and_fix(saver, engine):
    graph = StateGraph().add_node("connect", lambda state: {"pool": [0, {"db": Socket()}]})
    app = graph.add_edge(START, "connect").compile(saver, engine=engine)
    with pytest.raises(SerializationError) as caught:
        app.invoke({"pool": []}, thread_id="t")
    for part in ("'connect'", "['pool'][1]['db']", "register_type(Socket, encode=..., decode=...)"):
        assert part in str(caught.value)
    assert saver.get("t")[1]["state"] == {"pool": []}


def test_an_unknown_dataclass_needs_only_registering(codec):
    @dataclass
    class Unknown:
        pass

    with pytest.raises(TypeError, match=r"register_type\(\S*Unknown\)"):
        codec.encode_checkpoint(Unknown())


def test_an_instance_that_could_not_be_loaded_is_refused_when_saved(codec):
    @register_type
    class Open(Enum):
        KNOWN = 1

        @classmethod
        def _missing_(cls, value):
            member = object.__new__(cls)
            member._name_, member._value_ = "OTHER", value
            return member

    @register_type
    class Annotated(namedtuple("Annotated", "x")):
        pass

    task, annotated = Task("a"), Annotated(1)
    del task.title
    annotated.remark = "lost"
    for value in (task, annotated, Message.model_construct(), Open(2)):
        with pytest.raises(SerializationError, match="cannot save"):
            codec.encode_checkpoint(value)


@pytest.mark.parametrize(
    ("wrap", "levels"),
    [
        (lambda inner: [inner], 1),
        (lambda inner: {"k": inner}, 1),
        (lambda inner: {None: inner}, 1),
        (lambda inner: (inner,), 1),
        (lambda inner: frozenset({inner}), 1),
        (lambda inner: Task(inner, None), 2),
        (lambda inner: Loose.model_construct(title=inner, _fields_set={"title", "data"}), 2),
    ],
)
def test_nesting_stops_at_500(codec, wrap, levels):
    deepest = nested(500 // levels - levels + 1, wrap)
    frame = codec.encode_checkpoint(deepest)
    assert codec.encode_checkpoint(codec.decode_checkpoint(frame)) == frame
    assert codec.encode_checkpoint(codec.copy_value(deepest)) == frame
    for save in (codec.encode_checkpoint, codec.copy_value):
        with pytest.raises(SerializationError, match="nested more than 500 deep"):
            save(nested(500 // levels + 1, wrap))


def test_nesting_stops_at_500_when_loading(codec):
    with pytest.raises(CorruptCheckpointError, match="nested more than 500 deep"):
        codec.decode_checkpoint(seal(Kind.VALUE, 0, nested(501)))


def test_a_change_at_the_deepest_level_is_saved(saver):
    state = nested(500, lambda inner: {"k": inner})
    saver.put("t", 0, state)
    innermost = state
    while innermost["k"] != 1:
        innermost = innermost["k"]
    innermost["k"] = 2
    saver.put("t", 1, state)
    assert saver.get("t") == (1, state)
    innermost["k"] = []
    with pytest.raises(SerializationError, match="nested more than 500 deep"):
        saver.put("t", 2, state)


def test_a_value_that_contains_itself_is_refused(codec):
    cycle = []
    cycle += [cycle, cycle]
    for save in (codec.encode_checkpoint, codec.copy_value):
        with pytest.raises(SerializationError, match="contains itself"):
            save(cycle)


def test_sets_within_sets_are_not_ranked_again_at_each_level(codec):
    value = nested(60, lambda inner: frozenset({inner, None}))
    assert codec.copy_value(value) == value


def test_a_small_value_that_would_encode_to_terabytes_is_refused(codec):
    value = ["x" * 1000]
    for _ in range(40):
        value = [value, value]
    for save in (codec.encode_checkpoint, codec.copy_value):
        with pytest.raises(SerializationError, match="256 MiB"):
            save(value)


def doubled(levels, pair):
    value = []
    for _ in range(levels):
        value = pair(value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: doubled(23, lambda half: [half, half]),
        lambda: doubled(40, lambda half: {"a": half, "b": half}),
        lambda: doubled(23, lambda half: (half, half)),
        lambda: [[0] * 1000] * 100_000,
        lambda: [{"row": row} for row in [[0] * 1000] * 100_000],
    ],
)
def test_a_value_whose_copy_would_fill_the_memory_is_refused_before_it_fills_a_record(codec, make):
    tracker = codec.Tracker("t", 0, {"items": []})
    tracker.snapshot["items"] = value = make()
    for save in (codec.copy_value, lambda _: tracker.record(0)):
        with pytest.raises(SerializationError, match="many times over"):
            save(value)


def test_a_value_may_hold_a_container_many_times_within_reason(codec):
    assert codec.copy_value([[0] * 1000] * 2000) == [[0] * 1000] * 2000


@pytest.mark.slow
def test_a_record_stops_at_256_mib_in_both_directions(codec):
    header_and_checksum, bin_header = 26, 5
    largest = LIMIT - header_and_checksum - bin_header
    assert len(codec.decode_checkpoint(codec.encode_checkpoint(bytes(largest)))) == largest
    with pytest.raises(SerializationError, match="256 MiB"):
        codec.encode_checkpoint(bytes(largest + 1))
    with pytest.raises(CorruptCheckpointError, match="256 MiB"):
        codec.decode_checkpoint(b"YAAB\x02".ljust(LIMIT + 1, b"\0"))


@pytest.mark.parametrize("thread_id", ["x" * 1025, "é" * 513, "a\0b", "\ud800"], ids=range(4))
def test_a_thread_id_is_up_to_1024_bytes_of_text_without_nul(saver, thread_id):
    saver.put("é" * 512, 0, {})
    assert saver.get("é" * 512) == (0, {})
    with pytest.raises(ValueError, match="thread id"):
        saver.put(thread_id, 0, {})
    with pytest.raises(ValueError, match="thread id"):
        saver.get(thread_id)
