"""Where SQLiteSaver keeps its file, and how it shares it."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.graphs import Asks, Logs, chain, siblings
from tests.waiting import PATIENCE
from yaab.exceptions import InvalidArgumentError, StorageError
from yaab.graph import SQLiteSaver


def test_the_default_file_is_in_the_directory_where_it_was_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SQLiteSaver() as saver:
        monkeypatch.chdir(tmp_path.parent)
        saver.put("t", 0, {})
    with SQLiteSaver(tmp_path / "yaab_checkpoints.db") as saver:
        assert saver.get("t") == (0, {})


@pytest.mark.parametrize("name", ["with space.db", "données🙂.db", "a?mode=ro#b%20", "file:x"])
def test_any_file_name_works(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with SQLiteSaver(Path(name)) as saver:
        saver.put("t", 0, {})
    assert (tmp_path / name).stat().st_size > 0


def test_an_in_memory_database_is_private_and_makes_no_file(tmp_path, monkeypatch, invoke):
    monkeypatch.chdir(tmp_path)
    with SQLiteSaver(":memory:") as saver, SQLiteSaver(":memory:") as other:
        app = chain(ask=Asks("?")).compile(saver)
        invoke(app, {}, thread_id="t")
        assert invoke(app, thread_id="t", resume="yes").state["log"] == ["yes"]
        assert other.get("t") is None
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("bad", ["", "a\0b", None, 7], ids=repr)
def test_what_is_no_path_is_refused(bad):
    with pytest.raises(InvalidArgumentError):
        SQLiteSaver(bad)


@pytest.mark.parametrize("name", ["missing/threads.db", "directory", "file/threads.db", "x" * 300])
def test_a_path_that_cannot_be_opened_is_named_at_once(tmp_path, name):
    (tmp_path / "directory").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=name):
        SQLiteSaver(tmp_path / name)


def test_a_file_that_is_no_database_is_refused_and_left_alone(path):
    path.write_text("a shopping list\n" * 100)
    with pytest.raises(StorageError, match="not a database"):
        SQLiteSaver(path)
    assert path.read_text() == "a shopping list\n" * 100


def test_a_trigger_may_fill_a_virtual_table_that_has_statements_of_its_own(path):
    with closing(sqlite3.connect(path)) as db:
        with SQLiteSaver(path) as saver:
            db.executescript(
                "CREATE VIRTUAL TABLE search USING fts5(id);"
                "CREATE TRIGGER fill AFTER INSERT ON yaab_threads"
                " BEGIN INSERT INTO search VALUES (new.thread_id); END"
            )
            saver.put("t", 0, {})
        assert db.execute("SELECT id FROM search").fetchall() == [("t",)]


def test_the_file_can_hold_the_applications_own_tables(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("CREATE TABLE checkpoints (thread_id, race)")
        db.execute("INSERT INTO checkpoints VALUES ('t', 'marathon')")
        with SQLiteSaver(path) as saver:
            assert saver.get("t") is None
            saver.put("t", 0, {})
            saver.delete_thread("t")
        assert db.execute("SELECT * FROM checkpoints").fetchall() == [("t", "marathon")]


def test_a_copy_of_the_closed_file_holds_everything(path):
    with SQLiteSaver(path) as saver:
        saver.put("t", 0, {"n": 1})
    copy = path.with_name("backup.db")
    copy.write_bytes(path.read_bytes())
    with SQLiteSaver(copy) as saver:
        assert saver.get("t") == (0, {"n": 1})


@contextmanager
def another_connection(path):
    with closing(
        sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
    ) as db:
        yield db


def test_a_locked_file_can_be_opened_and_read_and_refuses_writes_after_the_timeout(path):
    with SQLiteSaver(path) as saver:
        saver.put("t", 0, {})
    with another_connection(path) as db:
        db.execute("BEGIN IMMEDIATE")
        with SQLiteSaver(path, timeout=0.1) as saver:
            assert saver.get("t") == (0, {})
            with pytest.raises(StorageError, match="locked"):
                saver.put("t", 1, {"refused": True})
            db.execute("ROLLBACK")
            saver.put("t", 2, {})
            assert saver.history("t") == [(0, {}), (2, {})]


def test_no_node_runs_past_a_step_that_the_lock_kept_out(path, invoke):
    after = Logs("after")
    with SQLiteSaver(path, timeout=0.1) as saver, another_connection(path) as db:
        app = chain(locks=lambda s: db.execute("BEGIN IMMEDIATE") and None, after=after)
        with pytest.raises(StorageError, match="locked"):
            invoke(app.compile(saver), {}, thread_id="t")
        assert after.calls == 0
        db.execute("ROLLBACK")
        app = chain(locks=Logs("locks"), after=after).compile(saver)
        assert invoke(app, thread_id="t").state["log"][-1] == "after"


def slow_sibling(state):
    time.sleep(0.02)


@pytest.mark.parametrize("locked", ["before the run", "between slow sync siblings"])
def test_ainvoke_waits_out_a_lock_without_blocking_the_loop(path, locked):
    """Only the loop can lift this lock, so a run that blocked the loop would time out."""

    async def main(saver, db):
        def lock(state=None):
            db.execute("BEGIN IMMEDIATE")
            asyncio.get_running_loop().call_later(0.1, db.execute, "ROLLBACK")

        if locked == "before the run":
            lock()
            graph = chain(z=Logs("z"))
        else:
            graph = siblings(a=lock, b=slow_sibling, c=slow_sibling, z=Logs("z"))
        return await graph.compile(saver, inline=True).ainvoke({}, thread_id="t")

    with SQLiteSaver(path, timeout=10) as saver, another_connection(path) as db:
        assert asyncio.run(main(saver, db)).state["log"] == ["z"]
