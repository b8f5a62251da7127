"""What a thread costs follows what changed in it."""

import gc
import json
import time
import tracemalloc

import pytest

from benchmarks import payloads
from tests.graphs import Logs, chain, counter
from tests.savers.taps import Tap
from yaab.graph import MemorySaver, SQLiteSaver

KB = 1000


def append_in_a_run(saver, steps):
    app = counter(steps, lambda s: {"log": [payloads.text(s["n"], KB)]}).compile(saver)
    app.invoke({}, thread_id=f"t{steps}")


def append_in_place(saver, steps):
    app = counter(steps, lambda s: s["doc"]["pages"].append(payloads.text(s["n"], KB)))
    app.compile(saver).invoke({"doc": {"pages": []}}, thread_id=f"t{steps}")


def append_in_turns(saver, steps):
    app = chain(reply=Logs("ok")).compile(saver, multi_turn=True)
    for turn in range(steps):
        app.invoke({"log": [payloads.text(turn, KB)]}, thread_id=f"t{steps}")


def append_by_put(saver, steps):
    pages = []
    for step in range(steps):
        pages.append(payloads.text(step, KB))
        saver.put(f"t{steps}", step, {"pages": pages})


every_way = pytest.mark.parametrize(
    "append", [append_in_a_run, append_in_place, append_in_turns, append_by_put]
)


@every_way
def test_twice_the_steps_write_about_twice_the_bytes(place, append):
    with place.open() as saver:
        tap = Tap(saver)
        append(saver, 50)
        short = tap.bytes_written
        append(saver, 100)
    assert 50 * KB < short < 100 * KB
    assert tap.bytes_written - short < 2.3 * short


def traced(work):
    """The bytes that `work` leaves allocated, and its peak."""
    tracemalloc.start()
    try:
        work()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@every_way
def test_twice_the_steps_hold_about_twice_the_memory(append):
    saver = MemorySaver()
    short, _ = traced(lambda: append(saver, 50))
    long, _ = traced(lambda: append(saver, 100))
    assert 50 * KB < short < long < 2.3 * short


def test_a_step_does_not_write_the_keys_that_it_left_alone(place, engine):
    inputs = {f"key{n}": payloads.text(n, KB) for n in range(200)}
    with place.open() as saver:
        tap = Tap(saver)
        counter(50).compile(saver, engine=engine).invoke(inputs, thread_id="t")
    assert tap.bytes_written < 220 * KB


def test_a_chats_file_is_at_most_half_again_its_json(tmp_path):
    messages = payloads.messages(1000)
    with SQLiteSaver(tmp_path / "chat.db") as saver:
        app = counter(len(messages), lambda s: {"log": [messages[s["n"]]]}).compile(saver)
        app.invoke({}, thread_id="t")
        assert saver.get("t")[1]["state"]["log"] == messages
    on_disk = sum(file.stat().st_size for file in tmp_path.iterdir())
    assert on_disk <= 1.5 * len(json.dumps(messages))


def test_a_fast_loop_over_a_slow_store_stays_flat_and_keeps_each_steps_own_values(new_place):
    steps, page = 10_000, 2 * KB

    def rewrite(state):
        state["seen"][0] = state["n"] + 1
        return {"page": f"{state['n']:010}" * (page // 10)}

    place = new_place("sqlite")
    with place.open() as saver:
        app = counter(steps, rewrite).compile(saver, durability="async")
        Tap(saver, before=lambda: time.sleep(0.03))
        _, peak = traced(lambda: app.invoke({"seen": [0]}, thread_id="t"))
    with place.open() as saver:
        history = saver.history("t")
    assert peak < steps * page / 3
    assert [snapshot["state"]["seen"] for _, snapshot in history] == [[n] for n in range(steps + 1)]
