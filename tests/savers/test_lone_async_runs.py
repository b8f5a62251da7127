"""An async run that has a server to itself talks to it from the event loop."""

import asyncio
import os
import random
from select import select

import pytest

from tests.graphs import Asks, Logs, chain, counter, counting, states
from tests.proxy import Proxy
from tests.redis.frames import database_of, frames, stored, write
from tests.waiting import PATIENCE, soon, until
from yaab.exceptions import StorageError, ThreadBusyError


class Spy:
    """Notes the calls that may wait, and lets the nonblocking ones through."""

    def __init__(self, saver):
        self.plain_calls = 0
        self._database = database_of(saver)
        saver.storage.connection._database = self

    def __getattr__(self, name):
        self.plain_calls += name in ("commit", "read")
        return getattr(self._database, name)


@pytest.fixture(params=["postgres", "redis"])
def proxy(request, new_place):
    place, port = new_place(request.param), request.getfixturevalue(f"{request.param}_server").port
    with Proxy(port) as made:
        place.arguments = (place.arguments[0].replace(f":{port}/", f":{made.port}/"),)
        made.place = place
        yield made


@pytest.fixture
def saver(proxy):
    """Connected, and with its statements or scripts loaded."""
    with proxy.place.open() as opened:
        counter(2).compile(opened).invoke({}, thread_id="warm")
        opened.get("warm")
        yield opened
        proxy.resume()


@pytest.fixture
def patient(monkeypatch):
    """The event loop does not leave a slow answer to the writer."""
    monkeypatch.setattr("yaab._storage.loop_io._PATIENCE_SECONDS", 10 * PATIENCE)


async def held_up(proxy, app):
    run = asyncio.create_task(app.ainvoke({}, thread_id="t"))
    assert await asyncio.to_thread(proxy.holding.wait, PATIENCE)
    assert not run.done()
    return run


def counts(saver):
    return [state["n"] for state in states(saver, "t")]


def test_it_needs_no_other_os_thread_and_keeps_no_descriptor(saver, patient):
    app, spy = chain(a=Logs("a"), ask=Asks("?"), b=Logs("b")).compile(saver), Spy(saver)

    async def main():
        descriptors = len(os.listdir("/dev/fd"))
        await app.ainvoke({}, thread_id="t")
        result = await app.ainvoke(thread_id="t", resume="yes")
        assert len(os.listdir("/dev/fd")) <= descriptors
        return result.state["log"]

    assert asyncio.run(main()) == ["a", "yes", "b"]
    assert spy.plain_calls == 0


def test_other_tasks_get_turns_however_fast_the_answers_come(new_place):
    async def main(saver):
        turns = []
        app = counter(10**9, lambda state: turns and state["n"] and {"n": 10**9}).compile(saver)
        asyncio.get_running_loop().call_later(0.05, turns.append, 1)
        return await app.ainvoke({}, thread_id="t", max_supersteps=10**6)

    with new_place("redis").open() as saver:
        assert asyncio.run(main(saver)).state["n"] > 10**9


@pytest.mark.parametrize("seconds", [0, 0.2])
def test_the_loop_turns_while_an_answer_is_late(proxy, saver, seconds):
    app, seen = counting(saver, proxy.stall)

    async def main():
        run = await held_up(proxy, app)
        await asyncio.sleep(seconds)
        assert seen == [0, 1, 2]
        proxy.resume()
        await soon(run)

    asyncio.run(main())
    assert (counts(saver), proxy.connections) == ([0, 1, 2, 3, 4, 5], 1)


def test_a_silent_server_is_given_up_on(proxy):
    proxy.place.open().close()  # On a busy machine, making the tables takes longer than this waits.
    with proxy.place.open(timeout=0.5) as saver:
        counter(2).compile(saver).invoke({}, thread_id="warm")
        app, seen = counting(saver, proxy.stall)
        with pytest.raises(StorageError, match="gave up"):
            asyncio.run(soon(app.ainvoke({}, thread_id="t")))
        proxy.resume()
    assert seen == [0, 1, 2]


@pytest.mark.parametrize("newcomer", ["sync call", "second run"])
def test_a_newcomer_finishes_the_exchange_on_the_same_connection(proxy, saver, patient, newcomer):
    app, seen = counting(saver, proxy.stall)

    async def main():
        run = await held_up(proxy, app)
        proxy.resume()
        if newcomer == "sync call":
            assert saver.get("t")[1]["state"]["n"] == 3
        else:
            await counter(3).compile(saver).ainvoke({}, thread_id="u")
        await soon(run)

    asyncio.run(main())
    assert (seen, counts(saver), proxy.connections) == ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5], 1)


def test_a_run_cancelled_while_it_waits_keeps_its_step(proxy, saver, patient):
    app, seen = counting(saver, proxy.stall)

    async def main():
        run = await held_up(proxy, app)
        run.cancel()
        proxy.resume()
        with pytest.raises(asyncio.CancelledError):
            await run
        assert (await app.aget_state("t")).status == "cancelled"
        return await app.ainvoke(thread_id="t")

    assert asyncio.run(main()).state["n"] == 5
    assert seen == [0, 1, 2, 3, 4]


def test_a_write_is_seen_through_when_only_its_waiter_is_cancelled(proxy, patient):
    async def node(state, ctx):
        proxy.stall()
        once = asyncio.create_task(ctx.aonce("charge", lambda: 1))
        assert await asyncio.to_thread(proxy.holding.wait, PATIENCE)
        once.cancel()
        await asyncio.wait([once])
        was_cut = proxy.cut_request()
        proxy.resume()
        assert await asyncio.to_thread(was_cut.wait, PATIENCE)
        await asyncio.to_thread(until, lambda: "tasks" in other.get("t")[1])

    # No renewal of the lease comes to the rescue.
    with proxy.place.open(lease_seconds=100 * PATIENCE) as saver, proxy.place.open() as other:
        counter(2).compile(saver).invoke({}, thread_id="warm")
        asyncio.run(chain(a=node).compile(saver).ainvoke({}, thread_id="t"))


def test_closing_the_saver_under_a_waiting_run_ends_it(proxy, saver):
    app, _ = counting(saver, proxy.stall)

    async def main():
        run = await held_up(proxy, app)
        proxy.resume()
        saver.close()
        with pytest.raises(StorageError, match="closed"):
            await soon(run)

    asyncio.run(main())


def test_a_run_that_lost_its_thread_stops(proxy, saver):
    with proxy.place.open() as other:
        app, seen = counting(saver, lambda: other.delete_thread("t"))
        with pytest.raises(ThreadBusyError):
            asyncio.run(app.ainvoke({}, thread_id="t"))
    assert (seen, saver.get("t")) == ([0, 1, 2], None)


def test_broken_connections_repeat_no_node(proxy, saver):
    dice, seen = random.Random(0), []

    def also(state):
        seen.append(state["n"])
        if dice.random() < 0.2:
            dice.choice([proxy.cut_request, proxy.lose_reply, proxy.drop_connections])()

    asyncio.run(counter(100, also).compile(saver).ainvoke({}, thread_id="t"))
    assert (seen, counts(saver)) == (list(range(100)), list(range(101)))
    assert proxy.connections > 10


def test_a_nonblocking_call_does_not_connect(proxy, saver):
    database = database_of(saver)
    database.disconnect()
    assert database.try_nonblocking("commit", write("t", frames(1))) is None
    assert proxy.connections == 1


def test_a_nonblocking_write_that_fills_the_socket_is_finished_by_a_plain_call(proxy, saver):
    database, log = database_of(saver), frames(1, mark=bytes(20 << 20))
    item = write("t", log)
    proxy.stall()
    assert database.try_nonblocking("commit", item) == -1
    proxy.resume()
    assert database.commit([item]) == [True]
    assert (stored(database, "t") == log, proxy.connections) == (True, 1)


def test_another_call_is_not_given_the_answer_to_a_nonblocking_one(proxy, saver):
    database, log = database_of(saver), frames(2)
    database.commit([write("t", log)])
    proxy.stall()
    socket = database.try_nonblocking("read", ("warm", None, False))
    proxy.resume()
    assert select([socket], [], [], PATIENCE)[0]
    assert stored(database, "t") == log
