"""Restarts, failovers, broken connections and servers that stop answering."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import servers
from tests.graphs import Gate, Logs, chain, counting, states
from tests.postgres.servers import dsn_of, open_transaction, sql, standby_of, until_blocked
from tests.proxy import Proxy
from tests.waiting import PATIENCE, soon, until
from yaab.exceptions import StorageError
from yaab.graph import PostgresSaver


@pytest.mark.parametrize("crash", [False, True])
def test_a_run_outlasts_a_restart(server, connect, crash):
    with ThreadPoolExecutor(1) as pool:

        def restart():
            server.stop(crash=crash)
            pool.submit(server.start)

        app, seen = counting(connect(), restart)
        assert app.invoke({}, thread_id="t").state["n"] == 5
    assert seen == [0, 1, 2, 3, 4]
    assert [state["n"] for state in states(connect(), "t")] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("fault", ["lose_reply", "cut_request"])
@pytest.mark.parametrize("marker", [b"first input", b"at two"])
@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
def test_a_write_whose_connection_breaks_is_stored_once(
    dsn, name, connect, proxy, fault, marker, entry
):
    app, seen = counting(connect(proxy.dsn), lambda: None)
    sprung = getattr(proxy, fault)(marker)
    result = getattr(app, entry)({"note": "first input"}, thread_id="t")
    assert (result if entry == "invoke" else asyncio.run(result)).state["n"] == 5
    assert sprung.is_set()
    assert proxy.connections == 2
    assert seen == [0, 1, 2, 3, 4]
    assert sql(dsn, f"SELECT count(*) = count(DISTINCT frame) FROM {name}_records") == "t"
    assert [state["n"] for state in states(connect(), "t")] == [0, 1, 2, 3, 4, 5]


def test_runs_follow_a_failover(connect):
    with servers.postgres() as primary, standby_of(primary) as standby:
        with Proxy(primary.port) as endpoint, ThreadPoolExecutor(1) as pool:

            def point_at_the_reader_for_a_while():
                endpoint.target = standby.port
                endpoint.drop_connections()
                pool.submit(point_back_once_refused)

            def point_back_once_refused():
                until(lambda: endpoint.connections >= 3)
                endpoint.target = primary.port

            app, seen = counting(connect(dsn_of(endpoint.port)), point_at_the_reader_for_a_while)
            assert app.invoke({}, thread_id="one name").state["n"] == 5
            assert seen == [0, 1, 2, 3, 4]
            assert endpoint.connections >= 3

        reader = connect(standby.dsn, timeout=2)
        assert reader.get("one name")[1]["state"]["n"] == 5
        with pytest.raises(StorageError, match=r"read-only.*gave up"):
            reader.put("t", 0, {})

        def promote():
            primary.stop(crash=True)
            sql(standby.dsn, "SELECT pg_promote(wait => false)")

        app, seen = counting(connect(dsn_of(standby.port, primary.port)), promote)
        assert app.invoke({}, thread_id="two hosts").state["n"] == 5
        assert seen == [0, 1, 2, 3, 4]


def test_a_silent_server_ends_the_run_before_its_next_node(connect, proxy):
    app, seen = counting(connect(proxy.dsn, timeout=1.5), proxy.stall)
    with pytest.raises(StorageError, match=r"did not answer in time \(gave up after 1\.5 s"):
        app.invoke({}, thread_id="t")
    assert seen == [0, 1, 2]
    proxy.resume()
    assert app.checkpointer.get("other") is None


def test_a_write_that_waits_for_a_lock_longer_than_the_server_allows_is_repeated(
    dsn, name, connect
):
    saver = connect(f"{dsn}?options=-clock_timeout%3D20")
    saver.put("t", 0, {})
    started = "SELECT query_start FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    attempts = set()
    with ThreadPoolExecutor(1) as pool, open_transaction(dsn, f"LOCK {name}_threads"):
        putting = pool.submit(saver.put, "t", 1, {})
        until(lambda: attempts.add(sql(dsn, started)) or len(attempts - {""}) > 1)
    putting.result()
    assert saver.get("t") == (1, {})


def get_until_interrupted(parent, dsn, table, connected):
    saver = PostgresSaver(dsn, table=table, timeout=1000) if connected else None
    parent.check_in()
    with pytest.raises(KeyboardInterrupt):
        (saver or PostgresSaver(dsn, table=table, timeout=1000)).get("a")
    parent.check_in()
    with saver or PostgresSaver(dsn, table=table) as saver:
        return saver.get("b")


@pytest.mark.parametrize("connected", [False, True])
def test_ctrl_c_ends_a_wait_and_the_late_reply_is_never_read(
    name, connect, proxy, spawn, connected
):
    for thread_id in "ab":
        connect().put(thread_id, 0, {"id": thread_id})
    child = spawn(get_until_interrupted, proxy.dsn, name, connected)
    child.hear()
    proxy.stall()
    child.tell()
    assert proxy.holding.wait(PATIENCE)
    child.signal(signal.SIGINT)
    child.hear()
    proxy.resume()
    assert child.check_in() == (0, {"id": "b"})


def test_a_run_that_waits_for_a_silent_server_can_be_cancelled_and_continued(connect, proxy):
    app, seen = counting(connect(proxy.dsn, timeout=1000), proxy.stall)

    async def cancel():
        run = asyncio.create_task(app.ainvoke({}, thread_id="t"))
        while not proxy.holding.is_set():
            await asyncio.sleep(0.005)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await soon(run)

    asyncio.run(cancel())
    proxy.resume()
    until(lambda: app.checkpointer.get("t")[1]["status"] == "cancelled")
    assert app.invoke(thread_id="t").state["n"] == 5
    assert seen == [0, 1, 2, 3, 4]


def test_closing_during_a_write_lets_it_finish_and_stops_the_run(dsn, name, connect):
    gate, saver = Gate(), connect()
    app = chain(gate=gate, second=Logs("second"), third=(third := Logs("third"))).compile(saver)
    with ThreadPoolExecutor(1) as pool, gate.holding(app.invoke, {}, thread_id="t") as outcome:
        with open_transaction(dsn, f"LOCK {name}_records"):
            gate.opened.set()
            until_blocked(dsn, 1)
            closing = pool.submit(saver.close)
            until(lambda: saver.storage.connection.is_closing)
        closing.result()
    with pytest.raises(StorageError, match="closed"):
        outcome.result()
    assert third.calls == 0
    assert states(connect(), "t")[-1]["log"] == ["gate"]
