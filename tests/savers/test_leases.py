"""Leases are kept in the thread's row, and run by the store's clock."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.graphs import Gate, Logs, chain, counter
from tests.proxy import Proxy
from tests.savers.frozen import frozen_until_lapsed
from tests.savers.taps import Tap, once
from tests.waiting import PATIENCE, until
from yaab._core import Tracker
from yaab.exceptions import InvalidArgumentError, ThreadBusyError

SHORT = 0.2
LONG = 1.5


def lease_left_ms(saver, thread_id="t"):
    return saver.storage.load(thread_id).lease_left_ms


def wait_for_a_renewal(saver, lease_seconds=SHORT):
    """Once a short lease has had time to run out, only a renewal can leave any of it."""
    time.sleep(1.5 * lease_seconds)
    until(lambda: lease_left_ms(saver) > 0)


@pytest.fixture(params=["postgres", "redis"])
def proxy(request, new_place):
    """Its `place` is reached through it, and `direct` is the same store without it."""
    place, port = new_place(request.param), request.getfixturevalue(f"{request.param}_server").port
    with Proxy(port) as made, place.open() as made.direct:
        place.arguments = (place.arguments[0].replace(f":{port}/", f":{made.port}/"),)
        made.place = place
        yield made


def hold_a_thread_in_a_long_node(parent, place, thread_id):
    saver = place.open(lease_seconds=LONG)

    def blocks(state):
        parent.check_in()

    async def blocks_the_loop(state):
        parent.check_in()

    if thread_id == "blocked loop":
        return asyncio.run(chain(a=blocks_the_loop).compile(saver).ainvoke({}, thread_id=thread_id))
    return chain(a=blocks).compile(saver, durability=thread_id).invoke({}, thread_id=thread_id)


def test_a_long_node_keeps_its_thread_and_adds_no_record(spawn, place):
    thread_ids = ["sync", "exit", "blocked loop"]
    owners = [spawn(hold_a_thread_in_a_long_node, place, thread_id) for thread_id in thread_ids]
    for owner in owners:
        owner.hear()
    time.sleep(1.2 * LONG)
    with place.open() as saver:
        for thread_id, owner in zip(thread_ids, owners, strict=True):
            assert 0 < lease_left_ms(saver, thread_id) <= 1000 * LONG + 100
            assert len(saver.storage.read_whole(thread_id)[0]) == 1
            with pytest.raises(ThreadBusyError):
                chain(a=Logs("thief")).compile(saver).invoke(thread_id=thread_id)
            owner.tell()
            assert owner.hear().steps == 1
            assert [step for step, _ in saver.history(thread_id)] == [0, 1]


def hold_a_thread(parent, place):
    app = chain(a=lambda s: parent.check_in()).compile(place.open(lease_seconds=3600))
    app.invoke({}, thread_id="t")


@pytest.mark.parametrize("taker", ["claim", "edit"])
def test_a_dead_owners_lease_lapses_at_once(spawn, place, taker):
    owner = spawn(hold_a_thread, place)
    owner.hear()
    with place.open(lease_seconds=0.001) as impatient, pytest.raises(ThreadBusyError):
        chain(a=Logs("a")).compile(impatient).invoke(thread_id="t")
    owner.kill()
    with place.open() as saver:
        app = chain(a=Logs("a")).compile(saver)
        if taker == "edit":
            assert app.update_state("t", {"n": 1}).state["n"] == 1
        assert app.invoke(thread_id="t").state["log"] == ["a"]


def give_up(app):
    storage = app.checkpointer.storage
    stored = storage.load("t")
    note = Tracker("t", stored.head).note(stored.step, {"status": "failed", "owner": None})
    if not storage.append("t", stored, note, "failed", stored.step):
        raise ThreadBusyError


TAKERS = {
    "claim": lambda app: app.invoke(thread_id="t"),
    "async claim": lambda app: asyncio.run(app.ainvoke(thread_id="t")),
    "edit": lambda app: app.update_state("t", {"n": 1}),
    "giving up": give_up,
}


@pytest.mark.parametrize("taker", TAKERS)
def test_a_renewal_between_a_rivals_read_and_its_write_defeats_the_write(
    spawn, place, ledger, taker
):
    owner, thief, woken = frozen_until_lapsed(spawn, place, ledger, LONG / 2), Logs("thief"), []
    with place.open() as rival, place.open() as observer:

        def wake_the_owner():
            owner.signal(signal.SIGCONT)
            owner.check_in()
            until(lambda: lease_left_ms(observer) > 0)
            woken.append(True)

        Tap(rival, after=once(wake_the_owner))
        with pytest.raises(ThreadBusyError):
            TAKERS[taker](chain(slow=thief, pay=ledger.node("pay")).compile(rival))
    assert (woken, thief.calls) == ([True], 0)
    assert owner.check_in() == ["first", "pay"]
    assert ledger.counts() == {"pay": 1}


def test_a_frozen_owner_that_wakes_after_a_takeover_changes_nothing(spawn, place, ledger):
    owner, gate = frozen_until_lapsed(spawn, place, ledger, SHORT), Gate()
    with place.open(lease_seconds=3600) as saver:
        app = chain(slow=gate, pay=ledger.node("pay")).compile(saver)
        with gate.holding(app.invoke, thread_id="t") as run:
            records = saver.storage.read_whole("t")
            owner.signal(signal.SIGCONT)
            owner.check_in()
            time.sleep(SHORT)  # It tries to renew its lease.
            with pytest.raises(ThreadBusyError):
                owner.check_in()
            assert saver.storage.read_whole("t") == records
            assert lease_left_ms(saver) > 1000 * (3600 - 2 * PATIENCE)
    assert run.result().state["log"] == ["gate", "pay"]
    assert ledger.counts() == {"pay": 1}


def test_a_run_that_stores_nothing_before_its_end_still_learns_that_its_thread_is_gone(place):
    with place.open(lease_seconds=SHORT) as saver:

        def also(state):
            if state["n"] == 1:
                saver.delete_thread("t")
            seen.append(state["n"])
            time.sleep(0.02)

        seen, app = [], counter(1000, also).compile(saver, durability="exit")
        with pytest.raises(ThreadBusyError):
            app.invoke({}, thread_id="t", max_supersteps=2000)
        assert (len(seen) < 1000, saver.get("t")) == (True, None)


def test_a_write_that_hangs_does_not_starve_another_runs_lease(proxy, invoke):
    gate, hanging, released = Gate(), Event(), Event()
    # On a busy machine, a short lease's renewals give up on their connection and make another.
    with proxy.place.open(lease_seconds=LONG) as saver, ThreadPoolExecutor(1) as pool:
        with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t") as run:
            proxy.before_request(b"hangs", lambda: hanging.set() or released.wait(PATIENCE))
            other = pool.submit(invoke, counter(1).compile(saver), {}, thread_id="hangs")
            try:
                assert hanging.wait(PATIENCE)
                wait_for_a_renewal(proxy.direct, LONG)
                assert proxy.connections == 2
            finally:
                released.set()
        assert (run.result().state["log"], other.result().state["n"]) == (["gate"], 1)


def test_renewals_go_on_after_an_outage_that_is_longer_than_the_timeout(proxy):
    gate = Gate()
    with proxy.place.open(lease_seconds=SHORT, timeout=0.5) as saver:
        with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t") as run:
            proxy.stall()
            proxy.drop_connections()
            time.sleep(1.2)
            assert lease_left_ms(proxy.direct) <= 0
            proxy.resume()
            until(lambda: lease_left_ms(proxy.direct) > 0)
        assert run.result().state["log"] == ["gate"]


def test_renewals_share_the_savers_connection_if_they_cannot_have_their_own(new_place):
    gate, passwords, place = Gate(), ["good for one connection"], new_place("postgres")
    with place.open(lease_seconds=SHORT, password=passwords.pop) as saver:
        with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t") as run:
            wait_for_a_renewal(saver)
        assert run.result().state["log"] == ["gate"]


def test_short_runs_need_no_second_connection(proxy, invoke):
    with proxy.place.open() as saver:
        for number in range(20):
            invoke(counter(3).compile(saver), {}, thread_id=str(number))
    assert proxy.connections == 1


def descriptors_left_by_a_long_run(parent, place, close):
    def descriptors():
        return len(os.listdir("/dev/fd"))

    saver, observer = place.open(lease_seconds=SHORT), place.open()
    saver.get("t")
    observer.get("t")
    before = descriptors()

    def node(state):
        wait_for_a_renewal(saver)
        until(lambda: descriptors() == before + 1)
        if close:
            saver.close()
            wait_for_a_renewal(observer)

    chain(a=node).compile(saver).invoke({}, thread_id="t")
    until(lambda: descriptors() == before - close)
    return descriptors() - before


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_the_second_connection_ends_with_the_runs_or_with_the_saver(spawn, new_place, kind):
    assert spawn(descriptors_left_by_a_long_run, new_place(kind), False).hear() == 0
    assert spawn(descriptors_left_by_a_long_run, new_place(kind), True).hear() == -1


def renew_on_both_sides_of_a_fork(parent, place):
    saver = place.open(lease_seconds=SHORT)

    def in_the_child(state):
        time.sleep(1.5 * SHORT)
        until(lambda: lease_left_ms(saver, "child") > 0)

    def forks(state):
        wait_for_a_renewal(saver)
        if not (pid := os.fork()):
            try:
                chain(a=in_the_child).compile(saver).invoke({}, thread_id="child")
                os._exit(0)
            finally:
                os._exit(1)
        wait_for_a_renewal(saver)
        return {"log": [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]}

    return chain(a=forks).compile(saver).invoke({}, thread_id="t").state["log"]


def test_leases_are_renewed_on_both_sides_of_a_fork(spawn, place):
    assert spawn(renew_on_both_sides_of_a_fork, place).hear() == [0]


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "30", None], ids=repr)
def test_a_lease_is_a_positive_number_of_seconds(place, seconds):
    with pytest.raises(InvalidArgumentError, match="lease_seconds"):
        place.open(lease_seconds=seconds)
