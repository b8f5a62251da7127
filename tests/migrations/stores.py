"""Each kind of store, empty or as 0.5.0 left it, and its Database before it has connected."""

import json
import time
from pathlib import Path

import redis

from tests.golden import dumps
from tests.graphs import counter
from tests.redis.frames import listed
from tests.waiting import PATIENCE
from yaab._reference.sqlite import SqliteConnector
from yaab._storage.backends.postgres import saver as postgres_saver
from yaab._storage.backends.redis import saver as redis_saver
from yaab._storage.backends.redis.settings import from_url
from yaab._storage.backends.sqlite import saver as sqlite_saver
from yaab._storage.backends.sqlite.database import SqliteDatabase
from yaab._storage.migrations import Migration
from yaab.exceptions import StorageError

KINDS = ["sqlite", "reference sqlite", "postgres", "redis", "redis cluster"]
_RELEASED = dumps.folder_of(2)

#: By the kind of a Place, a migration of a later release. Each leaves a trace each time it runs.
_NEXT = {
    "sqlite": ("sql", "ALTER TABLE yaab_threads ADD COLUMN later;\n"),
    "postgres": ("sql", "ALTER TABLE {threads} ADD COLUMN later text;\n"),
    "redis": ("lua", "local function migrate(index) call('ZINCRBY', index, 1, '~runs') end\n"),
}


def open_database(kind, place, timeout=PATIENCE):
    [address] = place.arguments
    if kind == "reference sqlite":
        return SqliteDatabase(SqliteConnector, address)
    if place.kind == "sqlite":
        return sqlite_saver.open_database(address)
    if place.kind == "postgres":
        return postgres_saver.open_database(address, place.options["table"], None, timeout)
    return redis_saver.open_database(from_url(address, None), place.options["prefix"], 0, timeout)


def fill_as_released(kind, place):
    if kind != "redis cluster":
        dumps.restore(place, _RELEASED)
        return
    with redis.RedisCluster.from_url(*place.arguments) as client:
        for name, contents in json.loads((_RELEASED / "redis.json").read_text()).items():
            key = name.replace(dumps.NAME, place.options["prefix"], 1)
            if isinstance(contents, list):
                client.zadd(key, dict.fromkeys(contents, 0))
            else:
                client.hset(key, mapping={k: bytes.fromhex(v) for k, v in contents.items()})


def released_ids():
    keys = json.loads((_RELEASED / "redis.json").read_text())
    return sorted(key.partition("}thread:")[2] for key in keys if "}thread:" in key)


def add_migration(database, place, folder, source=None):
    """Makes `database` one of a later release."""
    number, (suffix, usual) = len(database.migrations) + 1, _NEXT[place.kind]
    path = Path(folder, f"{number}_later.{suffix}")
    path.write_text(source or usual)
    database.migrations = (*database.migrations, Migration(number, "later", str(path)))
    return database


def migrate_patiently(database):
    """Tries again as a saver would. Returns the numbers of the migrations that it applied."""
    applied, apply = [], database.apply
    database.apply = lambda migration: (apply(migration), applied.append(migration.number))
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            database.migrate()
            return applied
        except StorageError as error:
            if not error.transient or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def assert_it_works(kind, place, ids):
    """The store is up to date, holds the threads `ids`, and takes a run and a deletion."""
    database = open_database(kind, place)
    assert database.version() == len(database.migrations)
    assert listed(database) == ids
    assert all(segment[0] for segment in database.read([(i, None, False) for i in ids]))
    with place.open() as saver:
        assert counter(2).compile(saver).invoke({}, thread_id="new").state["n"] == 2
    assert database.delete("new", 0)
    database.disconnect()
