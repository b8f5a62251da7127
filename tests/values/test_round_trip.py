from collections import Counter

import msgpack
import pytest
from xxhash import xxh3_64_digest

from tests.values.exact import exact
from tests.values.samples import Message, Task, samples
from yaab import _native, _reference
from yaab.exceptions import CorruptCheckpointError
from yaab.graph import START, StateGraph

NAMES = list(samples())


@pytest.mark.parametrize("name", NAMES)
def test_a_value_comes_back_as_it_was(codec, name):
    value = samples()[name]
    assert exact(codec.decode_checkpoint(codec.encode_checkpoint(value))) == exact(value)
    assert exact(codec.copy_value(value)) == exact(value)


@pytest.mark.parametrize("name", NAMES)
def test_both_engines_write_the_same_bytes(name):
    value = samples()[name]
    assert _native.encode_checkpoint(value) == _reference.encode_checkpoint(value)


def test_every_value_comes_back_from_a_saver(saver):
    saver.put("t", 0, {"first": 1})
    saver.put("t", 1, samples())
    assert exact(saver.get("t")[1]) == exact(samples())
    assert exact(saver.history("t")[1][1]) == exact(samples())


def test_every_value_survives_a_pause(saver, engine):
    graph = StateGraph().add_node("write", lambda state: samples())
    graph.add_node("ask", lambda state, ctx: {"answer": ctx.interrupt(samples())})
    app = graph.add_edge(START, "write").add_edge("write", "ask").compile(saver, engine=engine)

    app.invoke({"input": samples()}, thread_id="t")
    assert exact(app.invoke(thread_id="t").interrupt_value) == exact(samples())
    state = app.invoke(thread_id="t", resume=samples()).state
    assert exact(state) == exact({"input": samples(), **samples(), "answer": samples()})


def test_a_copy_shares_no_container_with_its_original(codec):
    shared = [1]
    for original in ({"a": shared, "b": shared}, {"a": shared, "b": shared, "c": Counter()}):
        copy = codec.copy_value(original)
        copy["a"].append(2)
        assert copy["b"] == shared == [1]


@pytest.mark.parametrize("cls", [Task, Message])
def test_a_cached_property_is_not_saved(codec, cls):
    value = cls(title="a")
    before = codec.encode_checkpoint(value)
    assert value.shouted == "A"
    assert codec.encode_checkpoint(value) == before


def test_a_set_is_stored_alike_in_whatever_order_it_was_filled(codec):
    members = [0, 8, 16, "a", 1.5, None, (8, 0), frozenset({0, 8})]
    forwards = codec.encode_checkpoint(set(members))
    members.reverse()
    assert codec.encode_checkpoint(set(members)) == forwards


@pytest.mark.parametrize("size", [0, 100, 300, 5000, 100_000])
def test_a_frame_is_standard_messagepack_under_an_xxh3_checksum(codec, size):
    frame = codec.encode_checkpoint({"text": "x" * size})
    assert frame[:18] == b"YAAB\x03\x00" + (len(frame) - 26).to_bytes(4, "big") + bytes(8)
    assert msgpack.unpackb(frame[18:-8]) == {"text": "x" * size}
    assert frame[-8:] == xxh3_64_digest(frame[:-8])


def flips(frame):
    for bit in range(8 * len(frame)):
        damaged = bytearray(frame)
        damaged[bit // 8] ^= 1 << bit % 8
        yield bytes(damaged)


@pytest.mark.parametrize("value", ["pay 100", ["pay 100"] * 40])
def test_any_one_flipped_bit_or_cut_is_detected(codec, value):
    frame = codec.encode_checkpoint(value)
    for damaged in [*flips(frame), *(frame[:end] for end in range(len(frame))), frame + b"\0"]:
        with pytest.raises(CorruptCheckpointError):
            codec.decode_checkpoint(damaged)


def test_any_one_flipped_bit_in_a_thread_is_detected(codec):
    tracker = codec.Tracker("t")
    tracker.snapshot = {"state": {"order": "pay 10", "padding": "x" * 40}}
    frames = [tracker.record(0)]
    tracker.state["order"] = "pay 100"
    frames += [tracker.record(1), tracker.note(1, {"status": "failed"})]
    for index, frame in enumerate(frames):
        for damaged in flips(frame):
            with pytest.raises(CorruptCheckpointError):
                codec.replay("t", [*frames[:index], damaged, *frames[index + 1 :]])
