"""Locked rows and tables, attempts that time out, and standbys that do not answer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.graphs import counter
from tests.postgres.frames import chained, database_of, frame, stored, write
from tests.postgres.servers import dsn_of, open_transaction, pgbouncer, sql, until_blocked
from tests.waiting import PATIENCE, soon, until
from yaab._reference.frame import Kind
from yaab.exceptions import StorageError

LOCKS = [
    "DO $$ BEGIN PERFORM FROM {}_threads WHERE thread_id = 'b' FOR UPDATE; END $$",
    "DO $$ BEGIN PERFORM FROM {}_threads WHERE thread_id = 'b' FOR SHARE; END $$",
    "DELETE FROM {}_threads WHERE thread_id = 'b'",
]


@pytest.mark.parametrize("lock", LOCKS)
def test_only_what_needs_a_locked_row_is_put_off(dsn, name, connect, lock):
    saver = connect()
    database, (first, second) = database_of(saver), chained(2)
    database.commit([write(thread_id, first) for thread_id in "abc"])
    with open_transaction(dsn, lock.format(name)):
        batch = [write(thread_id, second) for thread_id in "abc"]
        assert database.commit([*batch, write("new", first)]) == [True, None, True, True]
        assert database.commit([write("b", second)]) == [None]
        assert database.commit([write("b", frame())]) == [None]
        assert database.trim("b", 1, int.from_bytes(first[-8:]), frame(first, Kind.BASE)) is None
        assert database.delete("b", 0) is None
        assert stored(saver, "b") == [first]
    assert database.commit(batch) == [True] * 3
    assert [stored(saver, thread_id) for thread_id in "abc"] == [[first, second]] * 3


def test_a_thread_that_another_transaction_is_making_holds_up_no_other(dsn, name, connect):
    database = database_of(connect())
    batch = [write(thread_id, frame()) for thread_id in "abc"]
    row = "DEFAULT, 0, 0, 0, now(), now(), 'b', 'done', ''"
    with open_transaction(dsn, f"INSERT INTO {name}_threads VALUES ({row})"):
        assert database.commit(batch) == [True, None, True]
    assert database.commit(batch) == [True] * 3


@pytest.mark.parametrize("is_released", [True, False])
def test_other_runs_end_while_one_waits_for_its_row(dsn, name, connect, is_released):
    def lock_row(state):
        if state["n"] == 1 and "is_victim" in state:
            lock.enter_context(open_transaction(dsn, LOCKS[0].format(name)))
            loop.call_soon_threadsafe(is_locked.set)

    async def run_all():
        nonlocal loop
        loop = asyncio.get_running_loop()
        victim = asyncio.create_task(app.ainvoke({"is_victim": True}, thread_id="b"))
        await soon(is_locked.wait())
        others = await soon(asyncio.gather(*(app.ainvoke({}, thread_id=n) for n in "acdefg")))
        assert [result.state["n"] for result in others] == [5] * 6
        if is_released:
            assert not victim.done()
            lock.close()
            assert (await soon(victim)).state["n"] == 5
        else:
            with pytest.raises(StorageError, match=r"locked.*gave up after 1\.5 s"):
                await soon(victim)

    loop, is_locked = None, asyncio.Event()
    app = counter(5, lock_row).compile(connect(timeout=PATIENCE if is_released else 1.5))
    with ExitStack() as lock:
        asyncio.run(run_all())


@pytest.mark.parametrize("is_pooled", [False, True])
def test_an_attempt_that_times_out_is_cancelled_on_the_server(
    server, dsn, name, connect, is_pooled
):
    connect()
    with pgbouncer(server) as port:
        pooled = dsn_of(port, user="postgres:open%20sesame")
        saver = connect(pooled if is_pooled else dsn, timeout=1.2)
        with open_transaction(dsn, f"LOCK {name}_records IN SHARE MODE"):
            with pytest.raises(StorageError, match="did not answer in time"):
                saver.put("t", 0, {})
            until_blocked(dsn, 0)
        assert connect().get("t") is None


def waiting_for_standby(dsn):
    return set(sql(dsn, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'").split())


@contextmanager
def missing_standby(dsn):
    """Within the block, commits wait for a synchronous standby that does not exist."""

    def require(standby):
        setting = f"ALTER SYSTEM SET synchronous_standby_names = '{standby}'"
        sql(dsn, f"{setting}; SELECT pg_reload_conf()")
        until(lambda: sql(dsn, "SHOW synchronous_standby_names") == standby)
        sql(dsn, "CHECKPOINT")  # It is the checkpointer that tells the other processes.

    try:
        require("gone")
        yield
    finally:
        require("")


@pytest.mark.parametrize("ending", ["pg_cancel_backend", "pg_terminate_backend"])
@pytest.mark.parametrize("operation", ["create", "append", "delete"])
def test_a_repeated_write_waits_for_the_standby_as_the_first_did(
    dsn, name, connect, operation, ending
):
    saver = connect(timeout=10 * PATIENCE)
    saver.put("t", 0, {})
    call = {
        "create": lambda: saver.put("new", 0, {}),
        "append": lambda: saver.put("t", 1, {}),
        "delete": lambda: saver.delete_thread("t"),
    }[operation]
    with ThreadPoolExecutor(1) as pool, missing_standby(dsn):
        outcome, ended = pool.submit(call), set()
        for _ in range(2):
            until(lambda: outcome.done() or waiting_for_standby(dsn) - ended)
            assert not outcome.done()
            [pid] = waiting_for_standby(dsn) - ended
            sql(dsn, f"SELECT {ending}({pid})")
            ended.add(pid)
    outcome.result()
    steps = {"create": [0, 0], "append": [1], "delete": []}[operation]
    assert [thread.step for thread in saver.threads()] == steps
    assert sql(dsn, f"SELECT count(*) FROM {name}_records WHERE thread = 0") == "0"


def test_a_write_that_no_standby_confirms_is_never_acknowledged(dsn, connect):
    saver = connect(timeout=1.2)
    with missing_standby(dsn):
        with pytest.raises(StorageError, match="gave up"):
            saver.put("t", 0, {})
        until(lambda: not waiting_for_standby(dsn))
