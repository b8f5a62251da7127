import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest

from tests.graphs import Asks, Gate, Logs, chain, counter
from tests.waiting import PATIENCE
from yaab.exceptions import ThreadBusyError, ThreadStateError

WORKERS = 8


def all_at_once(work):
    start = Barrier(WORKERS)

    def worker(number):
        start.wait(PATIENCE)
        return work(number)

    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(worker, range(WORKERS)))


def test_each_reads_back_what_it_put(saver):
    def work(number):
        for step in range(20):
            saver.put(f"t{number}", step, {"log": [number] * step})
            assert saver.get(f"t{number}") == (step, {"log": [number] * step})
        return len(saver.history(f"t{number}"))

    assert all_at_once(work) == [20] * WORKERS


def test_puts_to_one_thread_all_land_unmixed(saver):
    def work(number):
        for step in range(number, 80, WORKERS):
            saver.put("t", step, {"step": step, "by": [number]})

    all_at_once(work)
    assert saver.history("t") == [(n, {"step": n, "by": [n % WORKERS]}) for n in range(80)]


def test_readers_see_whole_snapshots_while_a_thread_is_written_and_deleted(saver):
    def work(number):
        for step in range(60):
            if number == 0:
                saver.put("t", step, {"step": step, "page": str(step) * 500})
                if step % 9 == 8:
                    saver.delete_thread("t")
            else:
                for seen, state in filter(None, [saver.get("t"), *saver.history("t")]):
                    assert state == {"step": seen, "page": str(seen) * 500}

    all_at_once(work)


def test_sync_and_async_runs_share_a_graph_and_a_saver(saver, engine):
    app = counter(20, lambda s: {"log": [s["who"]]}).compile(saver, engine=engine)

    def work(number):
        call = {"inputs": {"who": number}, "thread_id": f"t{number}"}
        result = asyncio.run(app.ainvoke(**call)) if number % 2 else app.invoke(**call)
        return result.state["log"], saver.get(f"t{number}")[1]["state"]["log"]

    assert all_at_once(work) == [([number] * 20,) * 2 for number in range(WORKERS)]


def test_of_simultaneous_resumes_one_runs(saver, invoke):
    ask, pay = Asks("pay?"), Logs("pay")
    app = chain(ask=ask, pay=pay).compile(saver)

    def resume(number):
        with suppress(ThreadBusyError, ThreadStateError):
            return invoke(app, thread_id="t", resume=number)

    for attempt in range(1, 6):
        app.invoke({}, thread_id="t")
        [winner] = filter(None, all_at_once(resume))
        assert (ask.calls, pay.calls) == (2 * attempt, attempt)
        assert app.invoke(thread_id="t") == winner


def test_of_identical_simultaneous_starts_one_runs(saver):
    # A call that came after the pause would be a retry, so the gate keeps the winner running.
    gate, ask = Gate(), Asks("pay?")
    app = chain(gate=gate, ask=ask).compile(saver)

    async def race():
        calls = [app.ainvoke({}, thread_id="t") for _ in range(WORKERS)]
        *losers, winner = asyncio.as_completed(calls, timeout=PATIENCE)
        for loser in losers:
            with pytest.raises((ThreadBusyError, ThreadStateError)):
                await loser
        gate.opened.set()
        return await winner

    assert asyncio.run(race()).state["log"] == ["gate"]
    assert ask.calls == 1
