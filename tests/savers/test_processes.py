"""Many processes on one store, started apart or forked."""

import asyncio
import os
import traceback

import pytest

from tests.graphs import Gate, Logs, chain, counter
from tests.processes import release_together
from yaab.exceptions import ThreadBusyError

STEPS = 15


def work(saver, name):
    """Runs two threads, sync and async, and checks that every reply is its own."""
    app = counter(STEPS, lambda s: {"log": [name]}).compile(saver)
    app.invoke({}, thread_id=f"{name} sync")
    asyncio.run(app.ainvoke({}, thread_id=f"{name} async"))
    for step in range(STEPS):
        saver.put(name, step, {"by": name})
        assert saver.get(name) == (step, {"by": name})


def assert_all_worked(place, names):
    with place.open() as saver:
        for name in names:
            for kind in ("sync", "async"):
                assert saver.get(f"{name} {kind}")[1]["state"]["log"] == [name] * STEPS


def open_and_work(parent, place, name):
    parent.check_in()
    with place.open() as saver:
        work(saver, name)


def test_eight_processes_create_and_share_one_store(spawn, place):
    names = [f"worker{number}" for number in range(8)]
    children = [spawn(open_and_work, place, name) for name in names]
    release_together(children)
    for child in children:
        child.hear()
    assert_all_worked(place, names)


def fork(function, *arguments):
    """Returns a function that waits for the forked process and gives its exit code."""
    if pid := os.fork():
        return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        function(*arguments)
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def fork_workers(parent, place):
    def work_and_close(name):
        with saver:
            work(saver, name)

    saver = place.open()
    work(saver, "before")
    waits = [fork(work_and_close, f"child{number}") for number in range(3)]
    work(saver, "during")
    codes = [wait() for wait in waits]
    work(saver, "after")
    return codes


def test_a_saver_works_on_both_sides_of_a_fork(spawn, place):
    assert spawn(fork_workers, place).hear() == [0, 0, 0]
    assert_all_worked(place, ["before", "during", "after", "child0", "child1", "child2"])


def fork_beside_busy_runs(parent, place):
    saver, gate, stop = place.open(), Gate(), []
    held = chain(gate=gate).compile(saver)

    def spin(state):
        started.reached.set()
        return {"n": 10**9} if stop else None

    def in_the_child(name):
        with pytest.raises(ThreadBusyError):
            held.invoke(thread_id="held")
        work(saver, name)

    started = Gate()
    spinning = counter(10**9, spin).compile(saver)
    with (
        gate.holding(held.invoke, {}, thread_id="held") as waiting,
        started.holding(spinning.invoke, {}, thread_id="busy", max_supersteps=10**9) as busy,
    ):
        try:
            codes = [fork(in_the_child, f"child{number}")() for number in range(2)]
        finally:
            stop.append(True)
    assert busy.result().state == saver.get("busy")[1]["state"]
    return codes, waiting.result().state["log"]


def test_a_fork_beside_runs_in_flight_neither_disturbs_nor_takes_them(spawn, place):
    assert spawn(fork_beside_busy_runs, place).hear() == ([0, 0], ["gate"])
    assert_all_worked(place, ["child0", "child1"])


def fork_inside_a_node(parent, place):
    saver = place.open()
    graph = chain(a=Logs("a"), forks=lambda s: {"log": [fork(work, saver, "child")()]}, z=Logs("z"))
    return graph.compile(saver).invoke({}, thread_id="t").state["log"]


def test_a_node_may_fork(spawn, place):
    assert spawn(fork_inside_a_node, place).hear() == ["a", 0, "z"]
    assert_all_worked(place, ["child"])
