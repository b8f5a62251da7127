"""Outages, huge writes and signal handlers cost nobody else anything, and lose no finished work."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from tests.graphs import Gate, Logs, chain, counter, siblings, states
from tests.proxy import Proxy
from tests.savers.taps import Tap, once
from tests.stores import SERVED
from tests.waiting import PATIENCE, soon, until
from yaab.exceptions import StorageError

HUGE = 5 << 20


class Outage:
    """Fails each call to the saver's database, while it lasts."""

    def __init__(self, saver):
        self.is_on, self.failed_at = False, []
        tap = Tap(saver, before=self._fail)
        connect = tap.connect
        tap.connect = lambda: self._fail() or connect()

    def _fail(self):
        if self.is_on:
            self.failed_at.append(time.monotonic())
            error = StorageError("it is down")
            error.transient = True
            raise error

    def last_beyond(self, seconds):
        until(lambda: self.failed_at and self.failed_at[-1] - self.failed_at[0] > seconds)


@pytest.fixture
def shaky(new_place):
    with new_place("sqlite").open(timeout=0.05) as saver:
        yield saver, Outage(saver)


def test_progress_that_meets_a_long_outage_does_not_cost_a_siblings_work(shaky, invoke):
    saver, outage = shaky

    async def quick(state):
        outage.is_on = True
        return {"log": ["quick"]}

    async def slow(state):
        await asyncio.to_thread(outage.last_beyond, 0.1)
        outage.is_on = False
        return {"log": ["slow"]}

    app = siblings(quick=quick, slow=slow).compile(saver)
    assert invoke(app, {}, thread_id="t").state["log"] == ["quick", "slow"]


@pytest.mark.parametrize("is_taken", [False, True], ids=["untouched", "taken"])
def test_a_node_that_ends_in_an_outage_is_saved_after_it_unless_the_thread_was_taken(
    new_place, invoke, is_taken
):
    place, after = new_place("sqlite"), Logs("after")
    with place.open(timeout=0.05) as saver, place.open() as other:
        outage = Outage(saver)

        def pays(state):
            outage.is_on = True
            return {"log": ["paid"]}

        with pytest.raises(StorageError, match="gave up"):
            invoke(chain(a=pays, after=after).compile(saver), {}, thread_id="t")
        with pytest.raises(StorageError, match="gave up"):
            invoke(chain(a=pays, after=after).compile(saver), thread_id="t")
        assert after.calls == 0
        app = chain(a=Logs("again"), after=after).compile(other)
        if is_taken:
            app.invoke(thread_id="t")
        outage.is_on = False
        until(lambda: not saver.storage.connection.queued_writes())
        app.recover_abandoned()
        assert app.get_state("t").state["log"] == ["again" if is_taken else "paid", "after"]


@pytest.mark.parametrize("reads_first", [False, True])
def test_a_call_that_could_not_claim_leaves_nothing_behind(shaky, reads_first):
    saver, outage = shaky
    if reads_first:
        saver.storage.cache.odds_of_new.give_up()
        Tap(saver, after=once(lambda: setattr(outage, "is_on", True)))
    else:
        outage.is_on = True
    with pytest.raises(StorageError, match="gave up"):
        counter(1).compile(saver).invoke({}, thread_id="t")
    outage.is_on = False
    assert saver.get("t") is None


def test_async_calls_time_out_together_and_leave_the_default_executor_alone(shaky, monkeypatch):
    saver, outage = shaky
    app = counter(1).compile(saver)
    app.invoke({}, thread_id="t")

    async def main():
        monkeypatch.setattr(asyncio.get_running_loop(), "run_in_executor", None)
        assert [step.step async for step in app.ahistory("t")] == [1, 0]
        await app.aupdate_state("t", {})
        outage.is_on = True
        calls = [app.aget_state("t") for _ in range(800)]
        outcomes = await soon(asyncio.gather(*calls, return_exceptions=True))
        await saver.aclose()
        return outcomes

    assert {type(outcome) for outcome in asyncio.run(main())} == {StorageError}
    # Each would make several attempts, if its time began only with its turn.
    assert len(outage.failed_at) < 200


@pytest.fixture(params=SERVED)
def proxy(request, new_place):
    place, port = new_place(request.param), request.getfixturevalue(f"{request.param}_server").port
    with Proxy(port) as made:
        place.arguments = (place.arguments[0].replace(f":{port}/", f":{made.port}/"),)
        made.place = place
        yield made


def writes_a_lot(state):
    return {"blob": b"HUGE" + os.urandom(HUGE)}


def test_other_runs_finish_while_a_huge_write_is_on_its_way(proxy, invoke):
    hanging, released = Event(), Event()
    proxy.before_request(b"HUGE", lambda: hanging.set() or released.wait(PATIENCE))
    with proxy.place.open(timeout=10 * PATIENCE) as saver, ThreadPoolExecutor(1) as pool:
        huge = pool.submit(invoke, chain(a=writes_a_lot).compile(saver), {}, thread_id="huge")
        try:
            assert hanging.wait(PATIENCE)
            assert invoke(counter(3).compile(saver), {}, thread_id="small").state["n"] == 3
            assert not huge.done()
        finally:
            released.set()
        assert huge.result().state["blob"] == saver.get("huge")[1]["state"]["blob"]


def test_a_huge_write_whose_connection_is_cut_is_stored_once(proxy):
    was_cut = proxy.cut_request(b"HUGE")
    with proxy.place.open() as saver:
        chain(a=writes_a_lot).compile(saver).invoke({}, thread_id="t")
        assert (was_cut.is_set(), len(saver.storage.read_whole("t")[0])) == (True, 2)


def test_a_huge_write_shares_the_connection_if_it_cannot_have_its_own(new_place):
    with new_place("postgres").open(password=["good for one connection"].pop) as saver:
        saver.put("t", 0, writes_a_lot({}))
        assert len(saver.get("t")[1]["blob"]) > HUGE


def test_on_sqlite_leases_are_extended_ahead_of_a_huge_write(new_place):
    gate = Gate()
    with (
        new_place("sqlite").open(lease_seconds=3600) as saver,
        gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t"),
    ):
        claimed_ms = saver.storage.rows(None, None, 1)[0][4] // 1000
        saver.put("u", 0, writes_a_lot({}))
        left_ms = saver.storage.load("t").lease_left_ms
        assert time.time() * 1000 + left_ms > claimed_ms + 3_600_000 + 2000


@contextmanager
def signal_in_a_commit(saver, handler):
    """It arrives while the run's second step is being written."""
    previous = signal.signal(signal.SIGUSR1, lambda *_: handler())
    tap = Tap(saver, after=lambda: tap.commits == 3 and interrupt())
    interrupt = once(lambda: signal.raise_signal(signal.SIGUSR1))
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_signal_handler_is_served_in_the_middle_of_a_commit(place):
    seen = []
    with place.open() as saver:
        app = counter(4).compile(saver)

        def handler():
            saver.put("other", 0, {})
            seen.extend([len(saver.threads("running")), app.get_state("t").state["n"]])
            with pytest.raises(StorageError, match="signal handler"):
                app.invoke({}, thread_id="refused")
            with pytest.raises(StorageError, match="signal handler"):
                asyncio.run(saver.aget("t"))

        with signal_in_a_commit(saver, handler):
            app.invoke({}, thread_id="t")
        assert (seen, saver.get("other"), saver.get("refused")) == ([1, 2], (0, {}), None)
        assert [state["n"] for state in states(saver, "t")] == [0, 1, 2, 3, 4]


def test_a_signal_handler_that_closes_the_saver_hands_the_run_over(place):
    saver = place.open()
    with signal_in_a_commit(saver, saver.close), pytest.raises(StorageError, match="handed over"):
        counter(9).compile(saver).invoke({}, thread_id="t")
    with place.open() as saver:
        assert [(thread.status, thread.step) for thread in saver.threads()] == [("abandoned", 2)]


def test_a_refusal_that_a_handler_does_not_catch_leaves_the_step_stored(place):
    with place.open() as saver:
        app = counter(4).compile(saver)
        with signal_in_a_commit(saver, app.invoke), pytest.raises(StorageError, match="handler"):
            app.invoke({}, thread_id="t")
        assert app.get_state("t").state["n"] == 2
        assert app.invoke(thread_id="t").state["n"] == 4


class LockedThread:
    """Answers for the thread "t" as a database does whose row another transaction has locked."""

    def __init__(self, saver):
        self.is_locked, self.tries = False, 0
        self._database, saver.storage.connection._database = (
            saver.storage.connection._database,
            self,
        )

    def __getattr__(self, name):
        return getattr(self._database, name)

    def commit(self, writes):
        self.tries += self.is_locked and any(write[0] == "t" for write in writes)
        return [
            None if self.is_locked and write[0] == "t" else self._database.commit([write])[0]
            for write in writes
        ]


def test_a_locked_thread_fails_only_its_own_call_and_keeps_its_work(new_place, invoke):
    with new_place("sqlite").open(timeout=0.2) as saver, ThreadPoolExecutor(1) as pool:
        lock = LockedThread(saver)
        app = chain(a=lambda state: setattr(lock, "is_locked", True), b=Logs("b")).compile(saver)
        locked = pool.submit(invoke, app, {}, thread_id="t")
        until(lambda: lock.tries)
        assert invoke(counter(3).compile(saver), {}, thread_id="u").state["n"] == 3
        with pytest.raises(StorageError, match="locked by another transaction"):
            locked.result()
        lock.is_locked = False
        assert invoke(app, thread_id="t").state["log"] == ["b"]
