import asyncio
import os
import resource
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.graphs import Logs, chain, counter, siblings
from tests.savers.taps import Tap
from tests.waiting import PATIENCE, soon, until
from yaab.exceptions import SerializationError, ThreadBusyError


def test_the_event_loop_never_waits_for_the_store(place):
    async def main(saver):
        loop = asyncio.get_running_loop()

        def need_the_loop():
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(PATIENCE / 4)

        Tap(saver, before=need_the_loop)
        graph = siblings(a=Logs("a"), b=Logs("b"), then=lambda s, ctx: ctx.interrupt("?"))
        app = graph.compile(saver)
        await app.ainvoke({}, thread_id="t")
        result = await app.ainvoke(thread_id="t", resume=None)
        await saver.aput("u", *await saver.aget("t"))
        await saver.adelete_thread("t")
        return result.steps, len(await saver.ahistory("u"))

    with place.open() as saver:
        assert asyncio.run(main(saver)) == (2, 1)


def test_a_run_that_waits_for_the_store_can_be_cancelled(place):
    waiting, release, node = threading.Event(), threading.Event(), Logs("a")

    async def main(app):
        run = asyncio.create_task(app.ainvoke({}, thread_id="t"))
        assert await asyncio.to_thread(waiting.wait, PATIENCE)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await soon(run)
        release.set()
        assert node.calls == 0
        return await app.ainvoke({}, thread_id="t")

    with place.open() as saver:
        Tap(saver, before=lambda: (waiting.set(), release.wait(PATIENCE)))
        assert asyncio.run(main(chain(a=node).compile(saver))).state["log"] == ["a"]


async def run_many(app, runs, **options):
    calls = [app.ainvoke({"who": who}, thread_id=f"t{who}") for who in range(runs)]
    return await asyncio.gather(*calls, **options)


def test_async_runs_share_commits(place):
    with place.open() as saver:
        tap = Tap(saver)
        asyncio.run(run_many(counter(10, lambda s: {"log": [s["who"]]}).compile(saver), 200))
        assert all(saver.get(f"t{n}")[1]["state"]["log"] == [n] * 10 for n in range(200))
    assert tap.commits < 200 * 10 / 4


def test_runs_on_os_threads_share_commits(place):
    with place.open() as saver, ThreadPoolExecutor(16) as pool:
        # A store this slow gives the other runs time to queue up behind each call.
        tap = Tap(saver, before=lambda: time.sleep(0.005))
        app = counter(10).compile(saver)
        results = list(pool.map(lambda n: app.invoke({}, thread_id=f"t{n}"), range(16)))
    assert [result.steps for result in results] == [10] * 16
    assert tap.commits < 16 * 11 / 3


def test_callers_that_found_the_connection_held_go_back_to_sharing_commits(place):
    with place.open() as saver, ThreadPoolExecutor(16) as pool:
        tap = Tap(saver, before=lambda: time.sleep(0.005))
        app, connection = counter(10).compile(saver), saver.storage.connection
        with connection._lock:  # As a fork does.
            results = pool.map(lambda n: app.invoke({}, thread_id=f"t{n}"), range(16))
            # The first waits for the lock with its own claim, and the others queue theirs.
            until(lambda: len(connection._queues["commit"]) >= 15)
        assert [result.steps for result in results] == [10] * 16
    assert tap.commits < 16 * 11 / 3


def test_one_runs_failure_does_not_fail_those_it_shares_commits_with(saver):
    def sabotage(state):
        if state["n"] == 2 and state["who"] == 7:
            saver.delete_thread("t7")
        return {"k": object()} if state["n"] == 2 and state["who"] == 9 else None

    app = counter(5, sabotage).compile(saver)
    outcomes = asyncio.run(run_many(app, 20, return_exceptions=True))
    failures = {n: type(each) for n, each in enumerate(outcomes) if isinstance(each, Exception)}
    assert failures == {7: ThreadBusyError, 9: SerializationError}


RUNS = 10_000


def usage():
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    memory = kibibytes if sys.platform == "darwin" else kibibytes * 1024
    return memory, len(os.listdir("/dev/fd")), threading.active_count()


def hold_many_runs_at_once(parent, place):
    arrived, everyone, at_the_peak = [], asyncio.Event(), []

    async def wait_for_the_rest(state):
        arrived.append(1)
        if len(arrived) == RUNS:
            at_the_peak.extend(usage())
            everyone.set()
        await everyone.wait()
        return {"log": [state["who"]]}

    with place.open() as saver:
        before = usage()
        results = asyncio.run(run_many(chain(a=wait_for_the_rest).compile(saver), RUNS))
        assert [result.state["log"] for result in results] == [[n] for n in range(RUNS)]
        assert saver.get(f"t{RUNS - 1}")[1]["state"]["log"] == [RUNS - 1]
    return usage()[0] - before[0], at_the_peak[1] - before[1], at_the_peak[2] - before[2]


def test_ten_thousand_runs_need_little_memory_and_few_connections_and_threads(spawn, place):
    memory, descriptors, os_threads = spawn(hold_many_runs_at_once, place).hear()
    assert memory < RUNS * 20_000
    assert descriptors <= 10
    assert os_threads <= 4
