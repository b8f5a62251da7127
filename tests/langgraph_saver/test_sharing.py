"""Many writers on one thread, and writers that die."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import TypedDict

import pytest

from tests.langgraph_saver.helpers import (
    checkpointer_on,
    config,
    echo_graph,
    echoes,
    id_of,
    put,
    values_in,
)
from tests.processes import die, release_together
from yaab._storage.langgraph_threads import threads
from yaab.exceptions import StorageError

WRITES = 25


def write_many(checkpointer, name):
    for number in range(WRITES):
        checkpointer.put_writes(config("t", "", id_of(1)), [("a", number)], f"{name} {number:02}")
        put(checkpointer, number, {"by": name}, namespace=f"child:{name}")
        assert values_in(checkpointer, "t", f"child:{name}") == {"by": name}


def check_writes(checkpointer, names):
    put(checkpointer, 1, {})
    expected = [(f"{name} {n:02}", "a", n) for name in sorted(names) for n in range(WRITES)]
    assert checkpointer.get_tuple(config()).pending_writes == expected
    for name in names:
        assert checkpointer.get_tuple(config("t", f"child:{name}"))[1]["id"] == id_of(WRITES - 1)


def test_os_threads_and_event_loops_lose_no_write_beside_a_pruner(checkpointer):
    async def write_on_a_loop(name):
        place = config("t", "", id_of(1))
        tasks = [(place, [("a", number)], f"{name} {number:02}") for number in range(WRITES)]
        await asyncio.gather(*(checkpointer.aput_writes(*task) for task in tasks))
        put(checkpointer, WRITES - 1, {}, namespace=f"child:{name}")

    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(write_many, checkpointer, name) for name in "abcd"]
        jobs += [pool.submit(asyncio.run, write_on_a_loop(name)) for name in "ef"]
        jobs += [pool.submit(checkpointer.prune, ["t"] * 10)]
    assert [job.result() for job in jobs] == [None] * 7
    check_writes(checkpointer, "abcdef")


def write_elsewhere(parent, place):
    with place.open() as saver:
        checkpointer = checkpointer_on(saver)
        parent.check_in()
        write_many(checkpointer, "there")


@pytest.mark.slow
def test_two_processes_lose_no_write(place, spawn):
    with place.open() as saver:
        checkpointer = checkpointer_on(saver)
        release_together([child := spawn(write_elsewhere, place)])
        write_many(checkpointer, "here")
        child.hear()
        check_writes(checkpointer, ["here", "there"])


def test_what_another_saver_did_is_never_hidden_by_what_is_remembered(place):
    with place.open() as one, place.open() as other:
        here, there = checkpointer_on(one), checkpointer_on(other)
        assert here.get_tuple(config()) is None
        put(there, 1, {"a": 1})
        assert values_in(here) == {"a": 1}
        there.delete_thread("t")
        assert here.get_tuple(config()) is None
        put(here, 2, {"a": 2})
        there.delete_thread("t")
        put(there, 3, {"a": 3})
        put(here, 4, {"a": 4})
        assert [each.checkpoint["id"] for each in there.list(config())] == [id_of(4), id_of(3)]


def test_many_chats_share_commits_within_a_small_memory(on_sqlite, monkeypatch):
    monkeypatch.setattr(threads, "_MAX_REMEMBERED_BYTES", 300_000)
    database, commits = on_sqlite.saver.storage.connection._database, []
    commit = database.commit
    monkeypatch.setattr(database, "commit", lambda writes: commits.append(writes) or commit(writes))
    graph = echo_graph(on_sqlite)

    async def talk(name):
        for word in "ab":
            state = await graph.ainvoke({"log": [word]}, config(name), durability="sync")
        return state["log"]

    async def everybody():
        return await asyncio.gather(*map(talk, map(str, range(60))))

    assert asyncio.run(everybody()) == [echoes("ab")] * 60
    assert len(commits) < sum(len(write[1]) for writes in commits for write in writes)
    assert len(threads.threads_of(on_sqlite.saver.storage)._known) < 40


def test_a_cancelled_write_leaves_the_thread_usable(checkpointer):
    async def main():
        place = put(checkpointer, 1, {})
        for name in "abc":
            task = asyncio.create_task(checkpointer.aput_writes(place, [("a", 0)], "cancelled"))
            await asyncio.sleep(0)
            task.cancel()
            await checkpointer.aput_writes(place, [("a", 1)], name)
        return await checkpointer.aget_tuple(config())

    assert asyncio.run(main()).pending_writes[:3] == [(name, "a", 1) for name in "abc"]


def test_a_closed_saver_says_so(on_sqlite):
    put(on_sqlite, 1, {})
    on_sqlite.saver.close()
    for call in (lambda: put(on_sqlite, 2, {}), lambda: values_in(on_sqlite)):
        with pytest.raises(StorageError, match="it is closed"):
            call()


def write_in_a_fork(parent, place):
    with place.open() as saver:
        put(checkpointer := checkpointer_on(saver), 1, {"by": "parent"})
        if (pid := os.fork()) == 0:
            try:
                put(checkpointer, 2, {"by": "child"})
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        return values_in(checkpointer)


@pytest.mark.slow
def test_a_forked_child_goes_on_writing(local, spawn):
    assert spawn(write_in_a_fork, local).hear() == {"by": "child"}


def payments(checkpointer, ledger, before_shipping):
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        paid: bool
        shipped: bool

    builder = StateGraph(State)
    builder.add_node("pay", lambda state: ledger.add("pay") or {"paid": True})
    builder.add_node("ship", lambda state: before_shipping() or {"shipped": True})
    return builder.add_edge(START, "pay").add_edge(START, "ship").compile(checkpointer)


def die_once_the_sibling_is_stored(parent, place, ledger):
    from tests.waiting import until

    def is_paid():
        latest = checkpointer.get_tuple(config())
        return any(channel == "paid" for _, channel, _ in latest.pending_writes)

    checkpointer = checkpointer_on(place.open())
    graph = payments(checkpointer, ledger, lambda: (until(is_paid), die()))
    graph.invoke({"paid": False}, config(), durability="sync")


@pytest.mark.slow
def test_a_finished_task_is_not_run_again_after_a_kill(place, spawn, ledger):
    assert spawn(die_once_the_sibling_is_stored, place, ledger).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        graph = payments(checkpointer_on(saver), ledger, lambda: None)
        assert graph.invoke(None, config()) == {"paid": True, "shipped": True}
    assert ledger.entries() == ["pay"]


def put_and_prune_for_ever(parent, place):
    checkpointer = checkpointer_on(place.open())
    for number in count(1):
        put(checkpointer, number, {"page": str(number) * 1000}, number - 1)
        parent.tell(number)
        checkpointer.prune(["t"])


@pytest.mark.slow
def test_a_kill_while_putting_and_pruning_loses_nothing_that_was_acknowledged(place, spawn):
    child = spawn(put_and_prune_for_ever, place)
    while child.hear() < 20:
        pass
    child.kill()
    with place.open() as saver:
        latest = checkpointer_on(saver).get_tuple(config()).checkpoint
    assert int(latest["id"]) >= 20
    assert latest["channel_values"] == {"page": str(int(latest["id"])) * 1000}
