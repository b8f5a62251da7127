"""Files that other programs made, or still have open."""

import sqlite3
from contextlib import closing

import pytest

from tests.operating.threads import leave, saved_steps
from tests.upstream.dumps import DUMPS, restore, upstream_rows

pytestmark = pytest.mark.parametrize("kind", ["sqlite", "reference sqlite"])


def test_upstream_can_keep_its_connection_while_the_file_moves_to_wal(open_kind, kind):
    connections = []

    def connect_as_upstream(place):
        restore(place, DUMPS["upstream"])
        connections.append(sqlite3.connect(*place.arguments))
        assert connections[0].execute("PRAGMA journal_mode").fetchall() == [("delete",)]

    saver = open_kind(kind, connect_as_upstream)
    with closing(connections[0]) as old:
        with old:
            old.execute("INSERT INTO checkpoints VALUES ('late', 1, ?)", [b"YAAB\x01{}"])
        assert old.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
    assert saver.get("late") == (1, {})


def test_a_table_that_upstream_makes_later_is_noticed(open_kind, kind):
    saver = open_kind(kind)
    assert saver.get("put") is None
    dump = DUMPS["upstream"]
    restore(saver.place, {"sqlite": dump["sqlite"] | {"journal_mode": "wal"}})
    assert saver.get("put") == (100, {"n": 100})


def test_langgraphs_table_of_the_same_name_is_neither_read_nor_changed(open_kind, kind):
    row = ("t", "", "1f0", None, "msgpack", b"\x80", b"{}")

    def fill_as_langgraph(place):
        columns = "checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata"
        with closing(sqlite3.connect(*place.arguments)) as file, file:
            file.execute(f"CREATE TABLE checkpoints (thread_id, {columns})")
            file.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    saver = open_kind(kind, fill_as_langgraph)
    assert saver.get("t") is None
    leave(saver, "done", "t")
    assert saved_steps(saver) == [0, 1]
    saver.delete_thread("t")
    assert upstream_rows(saver.place) == {row}
