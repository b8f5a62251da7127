"""Deltas within a str or bytes."""

import tracemalloc
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, chain, each_engine, load, start
from yaab import _native
from yaab._layout import SET, SPLICE
from yaab._reference.frame import Kind, is_full, open_frame
from yaab._reference.records import body_of

# Of each width, with the two halves of a surrogate pair, which must stay apart.
ALPHABETS = ["ab", "ab", "aé", "a語", "a🙂", "a\ud83d\ude42", b"a\xff"]
TEXT = "".join(f"{n:04}" for n in range(250))


def operations_of(frame):
    return body_of(open_frame(frame))[2:]


def piece(random, like, length):
    alphabet = random.choice([one for one in ALPHABETS if type(one) is type(like)])
    items = random.choices(alphabet, k=length)
    return "".join(items) if type(like) is str else bytes(items)


def edited(random, text):
    start = random.choice([0, len(text), random.randint(0, len(text))])
    removed = random.choice([0, 1, 3, 400])
    added = piece(random, text, random.choice([0, 1, removed, 300]))
    return text[:start] + added + text[start + removed :]


@examples(60)
@given(st.integers(0, 2**32))
def test_both_engines_write_and_read_the_same_splices(seed):
    random = Random(seed)
    texts = [piece(random, random.choice(["", b""]), random.choice([70, 600, 3000]))]
    for _ in range(12):
        texts.append(edited(random, texts[-1]))
    # The padding keeps full frames away, which the engines may choose at different steps.
    states = [{"a": text, "in": ([text],), "padding": "p" * 50_000} for text in texts]
    written = []
    for writer in ENGINES:
        tracker, frames = start(writer, states[0])
        for state in states[1:]:
            tracker.state.update(state)
            frames.append(tracker.record(1))
        written.append([[op for op in operations_of(f) if op[2] == "a"] for f in frames[1:]])
        for reader in ENGINES:
            seen = []
            reader.replay("t", frames, lambda _, raw, seen=seen: seen.append(raw["state"]["a"]))
            assert seen == texts
            assert load(reader, frames)["state"] == states[-1]
        assert len({reader.replay("t", frames)[5] for reader in ENGINES}) == 1
    assert written[0] == written[1]


@each_engine
@pytest.mark.parametrize(
    ("old", "new", "operands"),
    [
        (TEXT, TEXT + "!", [1000, 0, "!"]),
        (TEXT, "!" + TEXT, [0, 0, "!"]),
        (TEXT, TEXT[:-2], [998, 2, ""]),
        ("🙂" + TEXT, "🙂" + TEXT + "é", [1001, 0, "é"]),
        (TEXT, TEXT + "🙂", [1000, 0, "🙂"]),
        (TEXT + "🙂", TEXT, [1000, 1, ""]),
        (bytes(1000), bytes(500) + b"!" + bytes(499), [500, 1, b"!"]),
        ("short", "shorter", None),
        (TEXT, TEXT[::-1], None),
        (TEXT, TEXT[:100] + "!" * 900, None),
        (TEXT, TEXT.encode(), None),
    ],
    ids=range(11),
)
def test_a_splice_is_written_where_much_is_shared(module, old, new, operands):
    tracker, _ = start(module, {"a": old, "padding": TEXT})
    tracker.state["a"] = new
    expected = [SET, "state", "a", new] if operands is None else [SPLICE, "state", "a", *operands]
    assert operations_of(tracker.record(1)) == [expected]


@each_engine
@pytest.mark.parametrize("text", [TEXT, TEXT.encode()], ids=["str", "bytes"])
def test_a_splice_leaves_alone_the_text_that_others_hold(module, text):
    mark = text[3:5]
    frames = chain({"a": text}, *[(Kind.DELTA, [SPLICE, "a", at, 2, mark]) for at in (998, 0)])
    earlier = module.replay("t", frames[:1])
    module.replay("t", frames[1:], None, earlier)
    assert earlier[3] == {"a": text}


def test_bytes_that_were_hashed_are_not_overwritten_under_their_hash():
    frames = chain({"a": bytes(100)}, (Kind.DELTA, [SPLICE, "a", 0, 1, b"!"]))
    raw = _native.replay("t", frames, lambda _, raw: hash(raw["a"]))[3]
    assert raw["a"] in {b"!" + bytes(99)}


@pytest.mark.parametrize(("item", "removed"), [("x", 0), (b"x", 0), (b"x", 1)])
def test_appending_and_overwriting_load_without_a_copy_of_the_text(item, removed):
    size = 1_000_000
    places = [size - 1] * 50 if removed else range(size, size + 50)
    splices = [(Kind.DELTA, [SPLICE, "a", at, removed, item]) for at in places]
    frames = chain({"a": item * size}, *splices)
    tracemalloc.start()
    try:
        _native.replay("t", frames)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * size
    finally:
        tracemalloc.stop()


@each_engine
def test_a_splice_that_copies_its_text_brings_the_next_full_frame_nearer(module):
    def room_after(edit):
        tracker, frames = start(module, {"a": TEXT * 1024})
        tracker.state["a"] = edit(tracker.state["a"])
        frames.append(tracker.record(1))
        assert not is_full(frames[-1])
        room = next(more for more in range(10**6, 10**7, 10) if tracker.is_full_due(more, 0))
        return room, module.replay("t", frames)[5]

    (room, cost), (less_room, more_cost) = map(room_after, ("{}!".format, "!{}".format))
    assert room - less_room == pytest.approx(1000, abs=20)
    assert more_cost - cost == pytest.approx(1000, abs=20)
