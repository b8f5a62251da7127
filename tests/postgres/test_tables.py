"""How the saver names, makes and finds its tables, and what it does when they are damaged."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.graphs import counter
from tests.postgres.frames import chained, database_of, frame, write
from tests.postgres.servers import dsn_of, open_transaction, sql, until_blocked
from tests.processes import release_together
from yaab._storage.backends.postgres.database import MIGRATION_LOCK
from yaab.exceptions import CorruptCheckpointError, InvalidArgumentError, StorageError
from yaab.graph import PostgresSaver

ODD_IDS = ["'; DROP TABLE x; --", "\\x00", "%s $1 {}", "", "é", "É", "日本語", "🙂" * 256]


def store_as_upstream(dsn, table, thread_id="old"):
    """With the statements of yaab-sdk 0.4.0, which leave the name unquoted."""
    sql(
        dsn,
        f"CREATE TABLE IF NOT EXISTS {table}"
        " (thread_id TEXT, step INTEGER, blob BYTEA, PRIMARY KEY (thread_id, step));"
        f"INSERT INTO {table} VALUES ('{thread_id}', 1, 'one'), ('{thread_id}', 2, 'two')",
    )


def read(saver, thread_id):
    [segment] = database_of(saver).read([(thread_id, None, False)])
    return segment


def start_and_count(parent, dsn, table, thread_id):
    parent.check_in()
    with PostgresSaver(dsn, table=table) as saver:
        return counter(3).compile(saver).invoke({}, thread_id=thread_id).state["n"]


def test_six_processes_create_the_tables_at_once(dsn, name, spawn):
    children = [spawn(start_and_count, dsn, name, f"thread {n}") for n in range(6)]
    release_together(children)
    assert [child.hear() for child in children] == [3] * 6


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_savers_that_all_found_nothing_make_each_thing_once(dsn, name, connect, isolation):
    sql(dsn, f"CREATE ROLE {name} SUPERUSER LOGIN")
    sql(dsn, f"ALTER ROLE {name} SET default_transaction_isolation = '{isolation}'")
    tables = [f"{name}.a", f"{name}.b"] * 3
    hold = f"DO 'BEGIN PERFORM pg_advisory_xact_lock({MIGRATION_LOCK}); END'"
    with ThreadPoolExecutor(len(tables)) as pool, open_transaction(dsn, hold):
        opening = [pool.submit(connect, f"{dsn}?user={name}", table=table) for table in tables]
        until_blocked(dsn, len(tables))
    assert [future.result().get("t") for future in opening] == [None] * len(tables)
    assert sql(dsn, f"SELECT count(*) FROM pg_indexes WHERE schemaname = '{name}'") == "34"


def test_odd_table_names_work_and_stay_apart(connect):
    tables = [
        "my-table",
        "order",
        "app.checkpoints",
        "checkpoints",
        '"Checkpoints"',
        'my-app."a.b"',
        'x"; DROP TABLE order_threads; --',
        "$$ '\\ %s %1$I {threads}",
        "a" * 70 + "1",
        "a" * 70 + "2",
        "é" * 31,
    ]
    for table in tables:
        assert counter(2).compile(connect(table=table)).invoke({"by": table}).state["n"] == 2
    assert [connect(table=table).get("default")[1]["state"]["by"] for table in tables] == tables


@pytest.mark.parametrize("table", ["", "a\0b", "\ud800", None, 7])
def test_what_cannot_name_a_table_is_refused(connect, table):
    with pytest.raises(InvalidArgumentError, match="table is a name"):
        connect(table=table)


@pytest.mark.parametrize(
    "spelling", ["Mixed{}", '"Mixed{}"', "Public.É{}", "postgres.public.{}", "{}" + "x" * 50]
)
def test_a_name_means_the_table_that_it_meant_to_upstream(dsn, name, connect, spelling):
    table = spelling.format(name)
    saver = connect(table=table)
    assert read(saver, "old") is None
    store_as_upstream(dsn, table)
    assert read(saver, "old") == ([b"two"], 2, 0, 0)
    saver.delete_thread("old")
    assert sql(dsn, f"SELECT count(*) FROM {table}") == "0"


def test_another_programs_table_under_upstreams_name_is_left_alone(dsn, name, connect):
    sql(dsn, f"CREATE TABLE {name} AS SELECT 'old' thread_id, 1 step, jsonb '1' blob")
    saver = connect()
    assert saver.get("old") is None
    saver.delete_thread("old")
    assert sql(dsn, f"SELECT count(*) FROM {name}") == "1"


def test_another_programs_table_under_one_of_our_names_is_not_adopted(dsn, name, connect):
    sql(dsn, f"CREATE TABLE {name}_threads (thread_id text, status text)")
    with pytest.raises(StorageError, match=f'"{name}_threads" already exists'):
        connect()


def test_tables_are_found_along_the_search_path_and_made_in_its_first_schema(dsn, name, connect):
    connect().put("t", 0, {"in": "public"})
    sql(dsn, f"CREATE SCHEMA {name}")
    longer = f"{dsn}?options=-csearch_path%3D{name},public"
    connect(longer).put("u", 0, {})
    assert connect(longer).get("t") == (0, {"in": "public"})
    assert connect(table=f"public.{name}").get("u") == (0, {})
    connect(longer, table=f"{name}_new")
    query = f"SELECT DISTINCT tablename ^@ '{name}_new' FROM pg_tables WHERE schemaname = '{name}'"
    assert sql(dsn, query) == "t"
    with pytest.raises(StorageError, match="search_path has no schema"):
        connect(f"{dsn}?options=-csearch_path%3Dnowhere")


def test_of_two_stores_on_the_search_path_the_first_is_used_and_migrated(dsn, name, connect):
    connect().put("t", 0, {"in": "public"})
    connect(table=f"{name}.{name}").put("t", 0, {"in": name})
    sql(dsn, f"DROP FUNCTION {name}.{name}_schema, {name}.{name}_load")
    assert connect(f"{dsn}?options=-csearch_path%3D{name},public").get("t") == (0, {"in": name})


def test_a_store_further_along_the_search_path_is_migrated_where_it_is(dsn, name, connect):
    connect().put("t", 0, {})
    sql(dsn, f"CREATE SCHEMA {name}; DROP FUNCTION {name}_schema, {name}_load")
    assert connect(f"{dsn}?options=-csearch_path%3D{name},public").get("t") == (0, {})
    assert (
        sql(dsn, f"SELECT count(*) FROM pg_proc WHERE pronamespace = '{name}'::regnamespace") == "0"
    )


def test_upstreams_table_is_found_along_the_search_path(dsn, name, connect):
    store_as_upstream(dsn, name)
    sql(dsn, f"CREATE SCHEMA {name}")
    saver = connect(f"{dsn}?options=-csearch_path%3D{name},public")
    assert read(saver, "old") == ([b"two"], 2, 0, 0)
    assert database_of(saver).upstream_ids() == ["old"]


def test_a_role_without_ddl_rights_works_once_the_tables_exist(server, dsn, name, connect):
    sql(dsn, f"CREATE ROLE {name} LOGIN")
    limited = dsn_of(server.port, user=name)
    with pytest.raises(StorageError, match="permission denied for schema public"):
        connect(limited)
    connect()
    with pytest.raises(StorageError, match="permission denied for table"):
        connect(limited).get("t")
    query = f"SELECT string_agg(tablename, ',') FROM pg_tables WHERE tablename ^@ '{name}'"
    tables = sql(dsn, query)
    sql(dsn, f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {name}")
    saver = connect(limited)
    assert counter(3).compile(saver).invoke({}, thread_id="t").state["n"] == 3
    saver.delete_thread("t")
    assert saver.get("t") is None


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "EUC_JP", "SQL_ASCII"])
def test_ids_survive_any_encoding(server, dsn, name, connect, monkeypatch, encoding):
    sql(dsn, f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    there = dsn_of(server.port, database=name)
    store_as_upstream(there, name, "café")
    monkeypatch.setenv("PGCLIENTENCODING", "SJIS")
    options = "-cclient_encoding%3DWIN1251%20-cstandard_conforming_strings%3Doff"
    saver = connect(f"{there}?client_encoding=LATIN2&options={options}")
    for thread_id in ODD_IDS:
        saver.put(thread_id, 0, {"id": thread_id})
    assert [saver.get(thread_id)[1]["id"] for thread_id in ODD_IDS] == ODD_IDS
    assert [row[0] for row in database_of(saver).threads(None, None, 99)] == sorted(ODD_IDS)
    assert read(saver, "café") == ([b"two"], 2, 0, 0)
    saver.delete_thread(ODD_IDS[-1])
    assert saver.get(ODD_IDS[-1]) is None


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM {}_records",
        "DELETE FROM {}_records WHERE sequence = 1",
        "DELETE FROM {}_records WHERE sequence = 2",
        "DELETE FROM {}_records WHERE sequence = 3",
        "UPDATE {}_records SET frame = '' WHERE sequence = 2",
        "UPDATE {}_records SET frame = set_bit(frame, 170, 1 - get_bit(frame, 170))",
        "UPDATE {}_threads SET head = head # 1",
    ],
)
def test_damaged_or_missing_rows_are_reported(dsn, name, connect, damage):
    saver = connect()
    for step in range(3):
        saver.put("t", step, {"text": "x" * 1000, "step": step})
    sql(dsn, damage.format(name))
    with pytest.raises(CorruptCheckpointError):
        saver.get("t")
    saver.delete_thread("t")
    assert saver.get("t") is None


def test_a_new_thread_does_not_inherit_the_records_of_a_lost_row(dsn, name, connect):
    saver = connect()
    saver.put("t", 5, {"life": 1})
    sql(dsn, f"TRUNCATE {name}_threads")
    saver.put("t", 0, {"life": 2})
    assert saver.history("t") == [(0, {"life": 2})]


def test_dropped_tables_fail_one_call_and_are_made_again(dsn, name, connect):
    saver = connect()
    sql(dsn, f"DROP TABLE {name}_threads, {name}_records")
    with pytest.raises(StorageError, match="does not exist"):
        saver.get("t")
    assert saver.get("t") is None


def table_statistics(dsn, table, columns):
    """The server publishes a session's counts by the time that the session is gone."""
    others = "FROM pg_stat_activity WHERE application_name = 'yaab'"
    sql(dsn, f"SELECT pg_terminate_backend(pid, 10000) {others}")
    row = sql(dsn, f"SELECT {columns} FROM pg_stat_user_tables WHERE relname = '{table}'")
    return [int(count) for count in row.split("|")]


def test_moving_a_head_leaves_the_indexes_alone(dsn, name, connect):
    counter(200).compile(connect()).invoke({}, thread_id="t")
    updates, in_place = table_statistics(dsn, f"{name}_threads", "n_tup_upd, n_tup_hot_upd")
    assert updates >= 200
    assert in_place >= updates - 10


def test_plans_made_for_tiny_tables_still_touch_few_rows_of_large_ones(dsn, name, connect):
    database = database_of(connect())
    frames = iter(chained(100))
    database.commit([write("a", next(frames))])
    sql(dsn, f"VACUUM ANALYZE {name}_threads, {name}_records")

    def use_everything():
        assert database.commit([write("a", next(frames))]) == [True]
        assert database.commit([write("a", next(frames), next(frames))]) == [True]
        assert database.commit([write("a", frame())]) == [False]
        assert database.read([("a", 1, False)])[0][1] == 1
        assert len(database.threads(None, None, 1)) == 1
        assert database.threads("paused", None, 1) == []
        assert not database.trim("a", 1, 0, frame())
        assert database.delete("unknown", 0)

    for _ in range(10):
        use_everything()
    database.commit([write(f"thread {n}", frame()) for n in range(3000)])
    use_everything()
    for table in (f"{name}_threads", f"{name}_records"):
        assert sum(table_statistics(dsn, table, "seq_tup_read, idx_tup_fetch")) < 1000
