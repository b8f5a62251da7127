"""Which file a SQLite store is in, and files that other programs have made."""

import sqlite3
from contextlib import closing

import pytest

from yaab.exceptions import InvalidArgumentError, StorageError
from yaab.graph import MemorySaver, SQLiteSaver, open_saver

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")


@pytest.fixture
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[open_saver, SQLiteSaver])
def opener(request):
    return request.param


@pytest.fixture(params=["native", "reference"])
def connector(request, monkeypatch):
    is_native = request.param == "native"
    monkeypatch.setattr("yaab._storage.backends.sqlite.saver.native_is_safe", lambda: is_native)


def databases_in(folder):
    return [file.name for file in folder.iterdir() if not file.name.endswith("-lock")]


def test_options_and_uris_are_no_part_of_the_files_name(opener, tmp_path):
    urls = [
        *("sqlite:///a b.db?timeout=20", "sqlite:./a b.db?check_same_thread=False"),
        *("file:a%20b.db?mode=rw", f"file://{tmp_path}/a b.db#x", "sqlite:///./a b.db?"),
        *(f"FILE://localhost{tmp_path}/a b.db", "sqlite:///file:a b.db?mode=rwc&uri=true"),
    ]
    for step, url in enumerate(urls):
        with opener(url) as saver:
            saver.put("t", step, {})
            assert len(saver.history("t")) == step + 1
    for url in ("file::memory:?cache=shared", "file:x?mode=memory", "sqlite:///:memory:?timeout=1"):
        assert type(opener(url)) is MemorySaver
    assert databases_in(tmp_path) == ["a b.db"]


def test_the_query_sets_the_timeout_unless_an_argument_does(opener):
    with (
        opener("sqlite:a.db?timeout=0.01") as one,
        opener("file:a.db?timeout=9", timeout=0.02) as two,
    ):
        db = sqlite3.connect("a.db", isolation_level=None)
        with closing(db), closing(db.execute("BEGIN IMMEDIATE")):
            for saver, seconds in ((one, "0.01 s"), (two, "0.02 s")):
                with pytest.raises(StorageError, match=seconds):
                    saver.put("t", 0, {})


@pytest.mark.parametrize(
    "url",
    [
        *("a.db?timeout=20", "sqlite:///a.db?key=secret", "file:a.db?mode=ro", "file:"),
        *("file:a.db?timeout=soon", "file://host/a.db", "file:a.db?mode=rw", "sqlite:a.db?x"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_makes_no_file(opener, url, tmp_path):
    with pytest.raises((InvalidArgumentError, StorageError)) as refusal:
        opener(url)
    assert "secret" not in str(refusal.value)
    assert databases_in(tmp_path) == []


def test_three_slashes_mean_one_file_whatever_the_working_directory_holds(tmp_path):
    decoy = tmp_path.joinpath(*tmp_path.parts[1:])
    decoy.mkdir(parents=True)
    with open_saver(f"sqlite://{tmp_path}/a.db"):
        assert ((tmp_path / "a.db").exists(), databases_in(decoy)) == (True, [])
    SQLiteSaver(decoy / "old.db").close()
    with pytest.raises(InvalidArgumentError, match=r"write sqlite:///\./"):
        open_saver(f"sqlite://{tmp_path}/old.db")


@pytest.mark.parametrize("is_being_read", [False, True], ids=["at once", "after a reader"])
def test_a_restored_copy_returns_to_wal(connector, is_being_read):
    with SQLiteSaver("a.db") as saver, closing(sqlite3.connect("a.db")) as db:
        saver.put("t", 0, {})
        db.execute("VACUUM INTO 'b.db'")
    with closing(sqlite3.connect("b.db", isolation_level=None)) as db:
        if is_being_read:
            db.executescript("BEGIN; SELECT * FROM yaab_threads")
        with SQLiteSaver("b.db") as saver:
            assert saver.get("t") == (0, {})
            if is_being_read:
                db.execute("COMMIT")
                saver.put("t", 1, {})
            db.execute("SELECT * FROM yaab_threads").fetchall()
            assert db.execute("PRAGMA journal_mode").fetchall() == [("wal",)]


@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
def test_a_utf16_file_lists_its_threads_in_order(connector, encoding):
    with closing(sqlite3.connect("a.db")) as db:
        db.executescript(f"PRAGMA encoding = '{encoding}'; CREATE TABLE app (x)")
    ids = sorted(["", "a", "a ", "a\1", "order-12345", "é", "Ā", "\uff21", "🙂"])
    with SQLiteSaver("a.db") as saver:
        for thread_id in reversed(ids):
            saver.put(thread_id, 0, {})
        assert [thread.thread_id for thread in saver.threads()] == ids
        assert [saver.threads("done", 1, after)[0].thread_id for after in ids[:-1]] == ids[1:]
        assert saver.threads("paused") == []
