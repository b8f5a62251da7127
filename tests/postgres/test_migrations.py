"""Migrating beside other sessions, and on a table that is too large to lock."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.graphs import counter
from tests.migrations.stores import (
    add_migration,
    fill_as_released,
    migrate_patiently,
    open_database,
)
from tests.postgres.frames import database_of
from tests.postgres.servers import dsn_of, open_transaction, pgbouncer, sql, until_blocked
from tests.processes import release_together
from tests.stores import Place
from tests.waiting import PATIENCE, until
from yaab.exceptions import StorageError


@pytest.fixture
def place(dsn, name):
    released = Place("postgres", "PostgresSaver", (dsn,), {"table": name})
    fill_as_released("postgres", released)
    return released


@pytest.fixture
def large(place, dsn, name):
    sql(
        dsn,
        f"INSERT INTO {name}_threads"
        " (sequence, head, step, updated_at, lease_until, thread_id, status, owner)"
        " SELECT 0, 0, 0, now(), now(), int8send(n), 'done', ''"
        " FROM generate_series(1::int8, 25000) n",
    )
    return place


def migrate(parent, place):
    database = open_database("postgres", place)
    parent.check_in()
    return migrate_patiently(database)


def indexes(dsn, name):
    """Whether the new index of the threads is valid."""
    query = f"SELECT indisvalid FROM pg_index WHERE indexrelid::regclass::text ^@ '{name}_by_'"
    return sql(dsn, query).split()


def touch_a_row(dsn, name):
    update = f"UPDATE {name}_threads SET step = 1 WHERE thread_id = int8send(1) RETURNING step"
    assert sql(dsn, f"SET lock_timeout = '5s'; {update}") == "1"


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_large_table_is_indexed_once_and_never_rewritten(
    server, dsn, name, large, spawn, is_pooled
):
    rows = f"SELECT pg_relation_filenode('{name}_threads'), max(xmin::text) FROM {name}_threads"
    before = sql(dsn, rows)
    with pgbouncer(server) as port:
        if is_pooled:
            large.arguments = (dsn_of(port, user="postgres:open%20sesame"),)
        children = [spawn(migrate, large) for _ in range(5)]
        release_together(children)
        applied = sorted(number for child in children for number in child.hear())
        assert applied == [2, 3, 4, 5, 6, 7, 8]
    assert (sql(dsn, rows), indexes(dsn, name)) == (before, ["t"])


@pytest.mark.parametrize("victim", ["process", "session"])
def test_writers_go_on_during_a_build_and_one_that_was_killed_is_finished(
    dsn, name, large, spawn, connect, victim
):
    building = "FROM pg_stat_activity WHERE query ^@ 'CREATE UNIQUE INDEX CONCURRENTLY'"
    # A build waits for older snapshots, which keeps it under way.
    snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM 1; END'"
    with open_transaction(dsn, snapshot):
        release_together([child := spawn(migrate, large)])
        until_blocked(dsn, 1)
        touch_a_row(dsn, name)
        child.kill()
        with pytest.raises(StorageError, match=r"still being built.*yaab migrate.*gave up"):
            connect(timeout=0.6)
        if victim == "session":
            assert sql(dsn, f"SELECT pg_terminate_backend(pid, 10000) {building}") == "t"
        assert indexes(dsn, name) == ["f"]
    assert counter(2).compile(connect()).invoke({}, thread_id="t").state["n"] == 2
    assert indexes(dsn, name) == ["t"]


def test_a_migration_that_waits_for_a_long_transaction_does_not_hold_up_writers(
    dsn, name, large, connect
):
    reading = f"DO 'BEGIN PERFORM FROM {name}_threads LIMIT 1; END'"
    with ThreadPoolExecutor(1) as pool:
        with open_transaction(dsn, reading):
            opening = pool.submit(connect)
            until_blocked(dsn, 1)
            touch_a_row(dsn, name)
            assert not opening.done()
        assert opening.result(PATIENCE).get("unknown") is None


def test_a_session_that_ends_within_a_migration_leaves_none_of_it(dsn, name, place, spawn, connect):
    waiting = "SELECT count(pg_terminate_backend(pid)) FROM pg_locks WHERE NOT granted"
    with open_transaction(dsn, f"LOCK {name}_threads IN ACCESS SHARE MODE"):
        release_together([child := spawn(migrate, place)])
        until(lambda: sql(dsn, waiting) == "1")
        child.kill()
        assert sql(dsn, f"SELECT to_regclass('{name}_inbox')") == ""
    assert counter(2).compile(connect()).invoke({}, thread_id="t").state["n"] == 2


def test_a_changed_function_is_deployed(dsn, name, place, connect, tmp_path):
    changed = """
    CREATE OR REPLACE FUNCTION {remove}(wanted bytea, expected bigint) RETURNS boolean
    LANGUAGE sql AS $$ SELECT wanted = 'changed' $$;"""
    add_migration(database_of(connect()), place, tmp_path, changed).migrate()
    assert sql(dsn, f"SELECT {name}_remove('changed', 0), {name}_remove('t', 0)") == "t|f"


def test_no_function_has_a_name_that_the_release_would_replace(dsn, name, connect):
    connect()
    query = f"SELECT replace(proname, '{name}_', '') FROM pg_proc WHERE proname ^@ '{name}_'"
    ours = set(sql(dsn, query).split())
    assert "append" in ours
    assert not ours & {"commit", "erase", "list", "old_id", "read", "stored", "trim"}


def test_tables_that_were_restored_without_their_functions_get_them_again(dsn, name, connect):
    connect().put("t", 0, {"n": 1})
    names = f"SELECT string_agg(oid::regproc::text, ',') FROM pg_proc WHERE proname ^@ '{name}_'"
    sql(dsn, f"DROP FUNCTION {sql(dsn, names)}")
    assert connect().get("t") == (0, {"n": 1})


def test_another_programs_inbox_is_not_adopted(dsn, name, place, connect):
    sql(dsn, f"CREATE TABLE {name}_inbox AS SELECT 1::bigint AS thread")
    with pytest.raises(StorageError, match=r"migration 2.*does not exist"):
        connect()
    assert sql(dsn, f"SELECT count(*) FROM {name}_inbox") == "1"


def test_new_threads_get_ids_of_their_own_when_the_sequence_is_behind(dsn, name, connect):
    """As it is after logical replication."""
    saver = connect()
    for step in range(9):
        saver.put("old", step, {"n": step})
    saver.prune(keep_last=2)
    for thread_id in "ab":
        sql(dsn, f"ALTER TABLE {name}_threads ALTER id RESTART")
        saver.put(thread_id, 0, {"id": thread_id})
        saver.put(thread_id, 1, {"id": thread_id})
    assert sql(dsn, f"SELECT count(DISTINCT id) FROM {name}_threads") == "3"
    saver.delete_thread("a")
    assert saver.history("old") == [(7, {"n": 7}), (8, {"n": 8})]
    assert saver.get("b") == (1, {"id": "b"})


def test_a_build_outlives_the_attempt_that_began_it(dsn, name, large, connect):
    snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM 1; END'"
    database = open_database("postgres", large, timeout=1.5)
    with open_transaction(dsn, snapshot):

        def times_out_in_the_build():
            with pytest.raises(StorageError):
                database.migrate()
            return indexes(dsn, name) == ["f"]

        until(times_out_in_the_build)
    until(lambda: indexes(dsn, name) == ["t"])
    database.disconnect()
