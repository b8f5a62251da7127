"""What becomes of a connection that nobody closes, or that a child process inherits."""

import ctypes
import gc
import os
import weakref
from multiprocessing import Pipe

import pytest

from tests.redis.frames import database_of, frames, stored, write
from yaab._native_sqlite import open_connector
from yaab._reference.sqlite import SqliteConnector
from yaab._storage.backends.sqlite.database import SqliteDatabase


class Service:
    def password(self):
        return ""


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_cycle_through_a_password_function_is_collected(new_place, kind):
    service = Service()
    with new_place(kind).open(password=service.password) as saver:
        service.database = database_of(saver)
    service.database.connect()
    alive = weakref.ref(service)
    del saver
    gc.collect()
    del service
    gc.collect()
    assert alive() is None


def commit_in_a_child_once_the_parent_has_closed(parent, opener, path, chain):
    database = SqliteDatabase(opener, path)
    database.commit([write("t", chain[:1])])
    ours, theirs = Pipe()
    # As a server written in C forks its workers.
    child = ctypes.PyDLL(None).fork()
    if child == 0:
        try:
            theirs.recv()
            theirs.send(database.commit([write("t", chain[1:])]))
        finally:
            os._exit(0)
    database.disconnect()
    ours.send(None)
    os.waitpid(child, 0)
    theirs.close()
    return ours.recv()


@pytest.mark.parametrize("opener", [open_connector, SqliteConnector])
def test_a_sqlite_commit_survives_a_fork_that_skips_the_hooks(spawn, tmp_path, opener):
    path, chain = str(tmp_path / "threads.db"), frames(2)
    assert spawn(commit_in_a_child_once_the_parent_has_closed, opener, path, chain).hear() == [True]
    database = SqliteDatabase(opener, path)
    assert stored(database, "t") == chain
    database.disconnect()
