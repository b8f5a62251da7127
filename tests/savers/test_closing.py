import asyncio
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.graphs import Boom, Gate, Logs, chain, counter
from tests.waiting import until
from yaab.exceptions import StorageError


def test_a_saver_is_a_context_manager_and_closes_twice(saver):
    with pytest.raises(Boom), saver as entered:
        raise Boom
    assert entered is saver
    saver.close()


def test_what_was_put_outlives_the_saver(place):
    with place.open() as saver:
        saver.put("t", 0, {"n": 1})
    with place.open() as saver:
        assert saver.get("t") == (0, {"n": 1})


def test_a_closed_saver_refuses_every_call_and_runs_no_node(place, invoke):
    node = Logs("a")
    with place.open() as saver:
        app = chain(a=node).compile(saver)
    calls = [
        lambda: saver.put("t", 0, {}),
        lambda: saver.get("t"),
        lambda: saver.history("t"),
        lambda: saver.delete_thread("t"),
        lambda: asyncio.run(saver.aget("t")),
        lambda: invoke(app, {}, thread_id="t"),
    ]
    for call in calls:
        with pytest.raises(StorageError, match="closed"):
            call()
    assert node.calls == 0


def test_closing_during_writes_keeps_each_one_that_returned(place):
    saver, stored = place.open(), {f"t{number}": [] for number in range(4)}

    def write(thread_id):
        for step in count():
            saver.put(thread_id, step, {"n": step})
            stored[thread_id].append((step, {"n": step}))

    with ThreadPoolExecutor(len(stored)) as pool:
        writers = [pool.submit(write, thread_id) for thread_id in stored]
        try:
            until(lambda: all(len(steps) > 3 for steps in stored.values()))
        finally:
            saver.close()
    assert all(isinstance(writer.exception(), StorageError) for writer in writers)
    with place.open() as reopened:
        assert {thread_id: reopened.history(thread_id) for thread_id in stored} == stored


def test_closing_stops_a_run_which_another_saver_continues(place, invoke):
    gate, after, saver = Gate(), Logs("after"), place.open()
    graph = chain(gate=gate, after=after)
    with gate.holding(invoke, graph.compile(saver), {}, thread_id="t") as run:
        saver.close()
    assert isinstance(run.exception(), StorageError)
    assert after.calls == 0
    with place.open() as reopened:
        assert graph.compile(reopened).invoke(thread_id="t").state["log"] == ["gate", "after"]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_run_whose_flush_fails_does_not_report_success(place, invoke, durability):
    saver = place.open()
    app = counter(5, lambda s: saver.close() if s["n"] == 3 else None)
    with pytest.raises(StorageError):
        invoke(app.compile(saver, durability=durability), {}, thread_id="t")


def test_a_nodes_error_is_not_hidden_by_a_store_that_cannot_record_it(place, invoke):
    saver = place.open()

    def node(state):
        saver.close()
        raise Boom

    with pytest.raises(Boom):
        invoke(chain(a=node).compile(saver), {}, thread_id="t")


def open_and_drop_savers(parent, place, close):
    def use():
        saver = place.open()
        asyncio.run(counter(2).compile(saver).ainvoke({}, thread_id="t"))
        if close:
            saver.close()

    def settled_descriptors():
        until(lambda: threading.active_count() == 1)
        gc.collect()
        return len(os.listdir("/dev/fd"))

    before = settled_descriptors()
    for _ in range(5):
        use()
    return settled_descriptors() - before


@pytest.mark.parametrize("close", [True, False], ids=["closed", "dropped"])
def test_a_saver_leaves_no_descriptor_or_os_thread_behind(spawn, place, close):
    assert spawn(open_and_drop_savers, place, close).hear() == 0
