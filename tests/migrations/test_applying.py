"""Migrations are applied once, whoever starts together and whoever dies."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis

import yaab
from tests.graphs import counter
from tests.migrations.stores import (
    add_migration,
    assert_it_works,
    fill_as_released,
    migrate_patiently,
    open_database,
    released_ids,
)
from tests.postgres.servers import sql
from tests.processes import die, release_together
from tests.redis.frames import frames, write

origins = pytest.mark.parametrize("origin", ["empty", "0.5.0"])


def prepared(empty, kind, origin):
    """A place, and the ids of its threads."""
    place = empty(kind)
    if origin == "empty":
        return place, []
    fill_as_released(kind, place)
    return place, released_ids()


def migrate_with_others(parent, kind, place):
    database = open_database(kind, place)
    parent.check_in()
    return migrate_patiently(database)


@origins
def test_of_many_processes_one_applies_each_migration(empty, connect, spawn, kind, origin):
    place, ids = prepared(empty, kind, origin)
    children = [spawn(migrate_with_others, kind, place) for _ in range(6)]
    release_together(children)
    applied = sorted(number for child in children for number in child.hear())
    assert applied == [each.number for each in connect(kind, place).migrations[bool(ids) :]]
    assert_it_works(kind, place, ids)


def start_a_worker(parent, place, thread_id):
    parent.check_in()
    with place.open() as saver:
        return counter(2).compile(saver).invoke({}, thread_id=thread_id).state["n"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis cluster"])
@origins
def test_workers_that_start_together_all_run(empty, spawn, kind, origin):
    place, ids = prepared(empty, kind, origin)
    workers = [f"worker {number}" for number in range(6)]
    children = [spawn(start_a_worker, place, worker) for worker in workers]
    release_together(children)
    assert [child.hear() for child in children] == [2] * 6
    assert_it_works(kind, place, sorted(ids + workers))


def die_at(parent, kind, place, point):
    """After that many calls to the store. The reference can also stop between two statements."""
    database, points = open_database(kind, place), count()
    connector = database.connector

    def pass_a_point(*_):
        if next(points) == point:
            die()

    def run(*arguments):
        results = connector.run(*arguments)
        pass_a_point()
        return results

    if kind == "reference sqlite":
        connector._connection().set_trace_callback(pass_a_point)
    database.connector = SimpleNamespace(run=run)
    database.migrate()
    return "finished"


@origins
def test_a_process_that_is_killed_anywhere_leaves_a_store_that_the_next_finishes(
    empty, connect, spawn, kind, origin
):
    versions = set()
    for point in count():
        place, ids = prepared(empty, kind, origin)
        child = spawn(die_at, kind, place, point)
        if child.exit_code() == 0:
            break
        database = connect(kind, place)
        versions.add(found := database.version())
        assert migrate_patiently(database) == [each.number for each in database.migrations[found:]]
        assert_it_works(kind, place, ids)
        database.disconnect()
    assert child.hear() == "finished"
    assert versions == set(range(bool(ids), len(database.migrations) + 1))


def die_among_the_buckets(parent, kind, place, folder):
    database = add_migration(open_database(kind, place), place, folder)
    connector = database.connector

    def run(requests, *options):
        if len(requests) == 64:
            connector.run(requests[:20])
            die()
        return connector.run(requests, *options)

    database.connector = SimpleNamespace(run=run)
    database.migrate()


@pytest.mark.parametrize("kind", ["redis", "redis cluster"])
def test_each_bucket_is_migrated_once_though_a_process_dies_halfway(
    empty, connect, spawn, tmp_path, kind
):
    place = empty(kind)
    connect(kind, place).migrate()
    assert spawn(die_among_the_buckets, kind, place, tmp_path).exit_code() == -9
    database = add_migration(connect(kind, place), place, tmp_path)
    assert migrate_patiently(database) == [len(database.migrations)]
    client_class = redis.Redis if kind == "redis" else redis.RedisCluster
    with client_class.from_url(*place.arguments) as client:
        indexes = list(client.scan_iter(f"{place.options['prefix']}*index", 10_000))
        assert [client.zscore(index, "~runs") for index in indexes] == [1] * 64


def test_threads_of_the_release_have_no_graph_until_a_write_names_it(empty, connect, kind):
    place, ids = prepared(empty, kind, "0.5.0")
    database = connect(kind, place)
    assert {row[6] for row in database.threads(None, None, 99)} == {None}
    [(chain, *_)] = database.read([(ids[0], None, False)])
    assert database.commit([write(ids[0], frames(1, chain[-1]), graph="shop")]) == [True]
    assert [row[6] for row in database.threads(None, None, 2)] == ["shop", None]


@pytest.mark.parametrize("kind", ["sqlite", "reference sqlite"])
def test_the_applications_user_version_is_left_alone(empty, connect, kind):
    place = empty(kind)
    with closing(sqlite3.connect(*place.arguments)) as file:
        file.executescript("CREATE TABLE orders (id); PRAGMA user_version = 77")
        connect(kind, place).connect()
        assert file.execute("PRAGMA user_version").fetchall() == [(77,)]
    assert_it_works(kind, place, [])


@pytest.mark.parametrize("kind", ["sqlite", "reference sqlite", "postgres"])
def test_delete_clears_the_inbox_and_the_labels_of_its_thread_alone(empty, connect, kind):
    def query(statement):
        if kind == "postgres":
            return sql(*place.arguments, statement.replace("yaab", place.options["table"])).split()
        with closing(sqlite3.connect(*place.arguments)) as file, file:
            return [str(value) for (value,) in file.execute(statement)]

    place = empty(kind)
    database = connect(kind, place)
    database.commit([write("a", frames(1)), write("b", frames(1))])
    query(
        "INSERT INTO yaab_inbox (thread, position, time, is_urgent, kind, body)"
        " SELECT id, id, 0, false, 'message', thread_id FROM yaab_threads"
    )
    query(
        "INSERT INTO yaab_labels (thread, word, shelf, time, thread_id)"
        " SELECT id, 'a=b', status, updated_at, thread_id FROM yaab_threads"
    )
    query("UPDATE yaab_threads SET labels = 'a=b'")
    left = "SELECT thread FROM yaab_inbox UNION ALL SELECT thread FROM yaab_labels"
    assert not database.delete("a", 7)
    assert len(query(left)) == 4
    assert database.delete("a", 0)
    assert query(left) == query("SELECT id FROM yaab_threads") * 2


def test_migrations_are_numbered_without_gaps_and_never_change():
    """A store that has had a migration never sees an edit of it. Add a file, and its line here."""
    digests = {}
    for path in sorted(Path(yaab.__file__).parent.glob("_storage/backends/*/migrations/*")):
        code = [line for line in path.read_text().split("\n") if not line.lstrip().startswith("--")]
        digest = sha256("".join(code).encode()).hexdigest()[:8]
        digests.setdefault(path.parts[-3], {})[int(path.name.partition("_")[0])] = digest
    assert all(sorted(found) == list(range(1, len(found) + 1)) for found in digests.values())
    assert digests == {
        "postgres": {
            1: "e273dca1",
            2: "04e765b0",
            3: "d97c0171",
            4: "c2daaa3f",
            5: "6ac5fcb5",
            6: "314edad0",
            7: "e8c6c157",
            8: "dd0310f6",
        },
        "redis": {1: "e3b0c442", 2: "e3b0c442"},
        "sqlite": {1: "1e6ca1a2", 2: "8140060d", 3: "c9387b28", 4: "3c62887a", 5: "39f0c3a2"},
    }
