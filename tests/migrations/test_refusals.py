"""A schema that is newer than the code, and a user who may not migrate."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest

from tests.cli.commands import at
from tests.graphs import counter
from tests.migrations.stores import (
    add_migration,
    assert_it_works,
    fill_as_released,
    open_database,
    released_ids,
)
from tests.postgres.servers import dsn_of, sql
from tests.redis.frames import frames, listed, write
from tests.redis.servers import ask, url_of
from yaab._reference.frame import Kind, name_of, seal
from yaab.cli import main
from yaab.exceptions import StorageError

CHAIN = frames(3)
LAST = name_of(CHAIN[1])
WRITES = {
    "a step": lambda database: database.commit([write("t", CHAIN[2:], "paused")]),
    "a batch": lambda database: database.commit([write("u", CHAIN), write("v", CHAIN)]),
    "renew": lambda database: database.renew([("t", "me", 10**9)]),
    "trim": lambda database: database.trim("t", 2, LAST, seal(Kind.BASE, LAST, {})),
    "delete": lambda database: database.delete("t", 0),
}
NEWER = "a newer yaab has migrated this store"
ADVICE = "`yaab migrate STORE`"


def test_code_that_meets_a_newer_schema_says_so_and_writes_nothing(
    empty, connect, tmp_path, kind, monkeypatch
):
    place = empty(kind)
    connected = {name: connect(kind, place) for name in WRITES}
    for name, database in connected.items():
        # Often enough for Postgres to keep the plans.
        for number in range(7):
            database.commit([write(name, frames(1))])
            database.commit([write(name, frames(1, frames(1)[0]))])
            database.renew([(name, "", number)])
            database.trim(name, 9, 0, CHAIN[0])
            database.delete(name, 0)
    database.commit([write("t", CHAIN[:2], "running", owner="me")])
    later = add_migration(connect(kind, place), place, tmp_path)
    later.migrate()

    for name, attempt in WRITES.items():
        for database in connected[name], connected[name], connect(kind, place):
            with pytest.raises(StorageError, match=NEWER) as caught:
                attempt(database)
            assert not caught.value.transient
    with pytest.raises(StorageError, match=NEWER), place.open() as saver:
        saver.get("t")

    if place.kind == "postgres":
        # The later release would have its own number in its statements.
        monkeypatch.setattr(
            "yaab._storage.backends.postgres.database.migrations_in", lambda _: later.migrations
        )
        later = connect(kind, place)
    [row] = later.threads(None, None, 9)
    assert (row[:2], row[5] <= 0) == (("t", "running"), True)
    assert later.read([("t", None, False)])[0][0] == CHAIN[:2]


def test_a_postgres_role_that_may_not_migrate_works_once_another_has(empty, postgres_server):
    place, role = empty("postgres"), f"r{uuid4().hex}"
    fill_as_released("postgres", place)
    tables = ", ".join(f"{place.options['table']}_{each}" for each in ("threads", "records"))
    grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {role}"
    sql(postgres_server.dsn, f"CREATE ROLE {role} LOGIN; {grant}")
    limited = replace(place, arguments=(dsn_of(postgres_server.port, user=role),))
    with pytest.raises(StorageError, match=f"permission denied.*{ADVICE}") as caught:
        limited.open()
    assert "gave up" not in str(caught.value)
    assert main(["migrate", *at(place)]) == 0
    assert_it_works("postgres", limited, released_ids())


def test_a_connected_saver_is_refused_though_the_next_migrations_changed_no_thread(
    empty, connect, tmp_path
):
    place = empty("redis")
    database, later = connect("redis", place), connect("redis", place)
    database.migrate()
    for _ in range(8):  # Up to a number of two digits.
        add_migration(later, place, tmp_path, "-- It only moves the version.")
    add_migration(later, place, tmp_path).migrate()
    with pytest.raises(StorageError, match=NEWER):
        database.commit([write("t", CHAIN)])


def test_a_redis_user_who_may_only_read_works_once_another_has_migrated(empty, redis_server):
    place, user = empty("redis"), f"u{uuid4().hex}"
    fill_as_released("redis", place)
    ask(redis_server, "ACL", "SETUSER", user, "on", ">secret", "~*", "+@read", "+@scripting")
    limited = replace(place, arguments=(url_of(redis_server.port, f"{user}:secret@"),))
    with limited.open() as saver:
        with pytest.raises(StorageError, match=ADVICE):
            saver.threads()
        assert main(["migrate", *at(place)]) == 0
        assert [thread.thread_id for thread in saver.threads()] == released_ids()
    assert main(["verify", *at(limited)]) == 0


def list_without_the_right_to_write(parent, kind, place):
    database = open_database(kind, place)
    # Root may write to any file. This reads our SQL first, which that user may not be able to.
    open_database(kind, replace(place, arguments=(f"{place.arguments[0]}.other",))).connect()
    if os.geteuid() == 0:
        os.setuid(65534)
    try:
        return listed(database)
    except StorageError as error:
        return str(error)


@pytest.mark.parametrize("kind", ["sqlite", "reference sqlite"])
def test_a_read_only_file_can_be_read_once_it_is_migrated(empty, spawn, kind):
    def read(source):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o777)
            copy = Path(shutil.copy(source, folder))
            copy.chmod(0o444)
            there = replace(place, arguments=(str(copy),))
            return spawn(list_without_the_right_to_write, kind, there).hear()

    place = empty(kind)
    fill_as_released(kind, place)
    refusal = read(*place.arguments)
    assert "readonly" in refusal
    assert ADVICE in refusal
    assert main(["migrate", *at(place)]) == 0
    assert read(*place.arguments) == released_ids()


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis cluster"])
def test_the_command_says_what_it_did(empty, connect, tmp_path, capsys, kind):
    def migrate(place, *options, code=0):
        assert main(["migrate", *at(place), *options]) == code
        return "".join(capsys.readouterr()).splitlines()

    new, old = empty(kind), empty(kind)
    fill_as_released(kind, old)
    steps = [f"applied {each.number}: {each.name}" for each in connect(kind, new).migrations]
    version = f"its schema version is {len(steps)}"
    assert migrate(new) == [*steps, f"the store was created; {version}"]
    assert migrate(old) == [*steps[1:], f"the store was migrated; {version}"]
    assert migrate(old) == [f"the store is up to date; {version}"]
    printed = "".join(migrate(old, "--json")).replace(" ", "")
    assert printed == f'{{"from":{len(steps)},"to":{len(steps)},"applied":[]}}'
    with old.open() as saver:
        assert counter(2).compile(saver).invoke({}, thread_id="t").state["n"] == 2
    add_migration(connect(kind, old), old, tmp_path).migrate()
    assert NEWER in migrate(old, code=1)[0]
