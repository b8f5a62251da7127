"""A saver that closes and an interpreter that exits leave their runs to others at once."""

import asyncio
import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.graphs import Boom, Gate, Logs, chain, siblings
from tests.waiting import PATIENCE, forever, soon, until
from yaab.exceptions import StorageError, ThreadBusyError
from yaab.graph import RetryPolicy, StateGraph


def stored_statuses(saver):
    """As any host sees them, whatever it knows of the owner's process."""
    return {row[0]: row[1] for row in saver.storage.rows(None, None, 100)}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("yaab._storage.writer.HURRIED_SECONDS", 0.02)


def test_closing_keeps_the_claim_until_the_node_ends_and_keeps_its_work(place, invoke):
    gate, after, saver = Gate(), Logs("after"), place.open(lease_seconds=3600)
    graph = chain(gate=gate, after=after)
    with place.open() as other:
        with gate.holding(invoke, graph.compile(saver), {}, thread_id="t") as run:
            saver.close()
            with pytest.raises(StorageError, match="closed"):
                saver.get("t")
            with pytest.raises(ThreadBusyError):
                graph.compile(other).invoke(thread_id="t")
        with pytest.raises(StorageError, match="handed over"):
            run.result()
        assert (stored_statuses(other), after.calls) == ({"t": "abandoned"}, 0)
        assert other.get("t")[1]["state"]["log"] == ["gate"]
        assert graph.compile(other).recover_abandoned()["t"].state["log"] == ["gate", "after"]
    until(lambda: saver.storage.connection.closed)


def test_closing_starts_no_more_siblings_and_never_gives_a_thread_up(new_place):
    place, savers, last = new_place("sqlite"), [], Logs("last")

    def closes(state):
        savers[-1].close()
        if len(savers) < 7:
            raise Boom  # As a client that was closed in the same shutdown would.
        return {"log": ["closes"]}

    graph = siblings(closes=closes, last=last)
    for _ in range(7):
        savers.append(place.open())
        app = graph.compile(savers[-1])
        with suppress(Boom, StorageError):
            app.recover_abandoned() if savers[1:] else app.invoke({}, thread_id="t")
    assert last.calls == 0
    with place.open() as saver:
        assert graph.compile(saver).recover_abandoned()["t"].state["log"] == ["closes", "last"]


def test_closing_ends_the_wait_between_two_attempts(new_place, invoke):
    place, flaky = new_place("sqlite"), Logs("flaky", failures=1)
    graph = StateGraph().add_node("flaky", flaky, retry=RetryPolicy(backoff=10 * PATIENCE))
    with ThreadPoolExecutor(1) as pool, place.open() as saver:
        run = pool.submit(invoke, graph.set_entry_point("flaky").compile(saver), {}, thread_id="t")
        until(lambda: any(run._close_listeners for run in saver.storage.connection.runs.copy()))
        saver.close()
        with pytest.raises(StorageError, match="handed over"):
            run.result(PATIENCE)
    with place.open() as other:
        assert (stored_statuses(other), flaky.calls) == ({"t": "abandoned"}, 1)


def test_closing_hands_over_a_half_read_stream_at_once(new_place, monkeypatch):
    monkeypatch.setattr("yaab._storage.writer.HURRIED_SECONDS", PATIENCE)
    place, second = new_place("sqlite"), Logs("b")
    with place.open() as saver:
        stream = chain(a=Logs("a"), b=second).compile(saver).stream({}, thread_id="t")
        next(stream)
    with place.open() as other:
        assert stored_statuses(other) == {"t": "abandoned"}
    with pytest.raises(StorageError, match="closed"):
        list(stream)
    assert second.calls == 0


def test_a_run_that_is_cancelled_after_the_close_is_handed_over(new_place):
    place, started = new_place("sqlite"), asyncio.Event()

    async def waits(state):
        started.set()
        await forever()

    async def main():
        async with place.open() as saver:
            run = asyncio.create_task(chain(a=waits).compile(saver).ainvoke({}, thread_id="t"))
            await soon(started.wait())
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(main())
    with place.open() as saver:
        until(lambda: stored_statuses(saver) == {"t": "abandoned"})


def test_a_task_that_is_destroyed_with_its_loop_is_handed_over(new_place):
    loop, started = asyncio.new_event_loop(), asyncio.Event()
    loop.set_exception_handler(lambda *_: None)

    async def waits(state):
        started.set()
        await forever()

    with new_place("sqlite").open() as saver:
        loop.create_task(chain(a=waits).compile(saver).ainvoke({}, thread_id="t"))
        loop.run_until_complete(soon(started.wait()))
        loop.close()
        until(lambda: (gc.collect(), stored_statuses(saver))[1] == {"t": "abandoned"})


EXITS_WITH_RUNS = """
import atexit, json, logging
logging.getLogger("yaab.savers").setLevel(logging.ERROR)
# It runs after yaab's own, while the node on the daemon thread can still act.
atexit.register(lambda: print(json.dumps([row[1] for row in saver.storage.rows(None, None, 9)])))

import asyncio, gc, threading, time, yaab.graph
from tests.graphs import Logs, chain, siblings
saver = yaab.graph.{place.saver_class}(*{place.arguments!r}, **{place.options!r})
{prelude}
started = threading.Event()
def blocks(state):
    started.set()
    while True:
        time.sleep(0.001)
app = siblings(a=Logs("a"), b=blocks).compile(saver, durability="exit")
threading.Thread(target=lambda: app.invoke({{}}, thread_id="daemon"), daemon=True).start()
started.wait()

loop, waiting = asyncio.new_event_loop(), asyncio.Event()
loop.set_exception_handler(lambda *_: None)
async def waits(state):
    waiting.set()
    await asyncio.Event().wait()
task = loop.create_task(chain(a=Logs("a"), b=waits).compile(saver).ainvoke({{}}, thread_id="task"))
loop.run_until_complete(waiting.wait())

stream = chain(a=Logs("a"), b=Logs("b")).compile(saver).stream({{}}, thread_id="stream")
next(stream)
"""


def test_an_exit_hands_runs_over_only_when_no_node_can_act_any_more(place):
    prelude = "gc.disable()" if place.kind == "redis" else ""
    exited = subprocess.run(
        [sys.executable, "-c", EXITS_WITH_RUNS.format(place=place, prelude=prelude)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (exited.stderr, exited.returncode) == ("", 0)
    assert json.loads(exited.stdout)[0] == "running"
    with place.open() as saver:
        assert stored_statuses(saver) == dict.fromkeys(["daemon", "stream", "task"], "abandoned")
        again = Logs("a")
        for thread_id, shape in [("daemon", siblings), ("stream", chain), ("task", chain)]:
            app = shape(a=again, b=Logs("b")).compile(saver)
            assert app.invoke(thread_id=thread_id).state["log"] == ["a", "b"]
        assert again.calls == 0
