"""A damaged file gives an error or the right value, never another value."""

import sqlite3
from contextlib import closing, suppress
from itertools import combinations

import pytest

from tests.graphs import Logs, chain
from yaab.exceptions import CorruptCheckpointError, StorageError
from yaab.graph import SQLiteSaver

HISTORY = [(n, {"order": "pay 100", "terms": "net thirty days " * 4, "n": n}) for n in range(4)]


@pytest.fixture
def saver(path):
    """Thread "t" holds HISTORY, and "other" the same steps with another order."""
    with SQLiteSaver(path) as opened:
        for step, state in HISTORY:
            opened.put("t", step, state)
        for step, state in HISTORY:
            opened.put("other", step, state | {"order": "pay 900"})
        yield opened


@pytest.fixture
def db(saver, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        yield connection


@pytest.fixture
def rows(db):
    """The keys and frames of "t", then those of "other"."""
    return db.execute("SELECT key, frame FROM yaab_records ORDER BY key").fetchall()


def overwrite(db, key, frame):
    db.execute("REPLACE INTO yaab_records VALUES (?, ?)", [key, frame])


def assert_damage_is_noticed(saver):
    with pytest.raises(CorruptCheckpointError, match="'t'"):
        saver.history("t")
    with suppress(CorruptCheckpointError):
        assert saver.get("t") == HISTORY[-1]


def test_any_flipped_bit_of_a_record_is_noticed(saver, db, rows):
    for key, frame in rows[:2]:
        for bit in range(8 * len(frame)):
            overwrite(db, key, (int.from_bytes(frame) ^ 1 << bit).to_bytes(len(frame)))
            assert_damage_is_noticed(saver)
        overwrite(db, key, frame)
    assert saver.history("t") == HISTORY


@pytest.mark.parametrize("index", range(len(HISTORY)))
@pytest.mark.parametrize(
    "damage",
    [lambda f: f[:-1], lambda f: f + b"\0", lambda f: b"", lambda f: "text", lambda f: 7],
    ids=["cut short", "extended", "emptied", "text", "number"],
)
def test_a_mangled_record_is_noticed(saver, db, rows, index, damage):
    overwrite(db, rows[index][0], damage(rows[index][1]))
    assert_damage_is_noticed(saver)


@pytest.mark.parametrize("lost", [[0], [1], [3], [0, 1], [2, 3], [0, 1, 2, 3]], ids=str)
def test_missing_records_are_noticed(saver, db, rows, lost):
    db.executemany("DELETE FROM yaab_records WHERE key = ?", [rows[i][:1] for i in lost])
    assert_damage_is_noticed(saver)
    assert len(saver.history("other")) == len(HISTORY)


@pytest.mark.parametrize(("one", "other"), [*combinations(range(4), 2), (0, 4), (3, 7)])
def test_swapped_records_are_noticed(saver, db, rows, one, other):
    overwrite(db, rows[one][0], rows[other][1])
    overwrite(db, rows[other][0], rows[one][1])
    assert_damage_is_noticed(saver)


def test_another_threads_whole_history_is_not_taken_for_this_ones(saver, db):
    db.execute("DELETE FROM yaab_threads WHERE thread_id = 't'")
    db.execute("UPDATE yaab_threads SET thread_id = 't'")
    assert_damage_is_noticed(saver)


def test_a_damaged_thread_runs_no_node_until_it_is_deleted(saver, db, rows, invoke):
    overwrite(db, rows[3][0], b"damaged")
    node = Logs("a")
    app = chain(a=node).compile(saver)
    for call in ({}, {"resume": "yes"}):
        with pytest.raises(CorruptCheckpointError):
            invoke(app, thread_id="t", **call)
    assert node.calls == 0
    saver.delete_thread("t")
    assert invoke(app, {}, thread_id="t").state["log"] == ["a"]


def test_a_flipped_bit_in_the_file_itself_is_noticed(saver, path):
    saver.close()
    path.write_bytes(path.read_bytes().replace(b"pay 100", b"pay 101"))
    with SQLiteSaver(path) as reopened:
        assert_damage_is_noticed(reopened)


def test_a_file_that_was_cut_short_is_refused(saver, path):
    saver.close()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises((CorruptCheckpointError, StorageError)), SQLiteSaver(path) as reopened:
        reopened.get("t")


@pytest.mark.parametrize("native", [True, False])
def test_a_damaged_index_does_not_hide_a_thread(saver, db, path, monkeypatch, native):
    monkeypatch.setattr("yaab._storage.backends.sqlite.saver.native_is_safe", lambda: native)
    [[page]] = db.execute("SELECT rootpage FROM sqlite_master WHERE name LIKE '%index_yaab_thr%'")
    [[page_size]] = db.execute("PRAGMA page_size")
    db.close()
    saver.close()
    whole = bytearray(path.read_bytes())
    whole[whole.index(b"other", (page - 1) * page_size)] ^= 1
    path.write_bytes(whole)
    node = Logs("a")
    with SQLiteSaver(path) as reopened:
        with pytest.raises(CorruptCheckpointError, match="REINDEX"):
            chain(a=node).compile(reopened).invoke(thread_id="other")
        assert node.calls == 0
        with closing(sqlite3.connect(path)) as repairing:
            repairing.execute("REINDEX")
        assert len(reopened.history("other")) == len(HISTORY)


@pytest.mark.parametrize("listed", [0, 1])
def test_a_file_whose_tables_are_unlisted_is_not_taken_for_a_new_one(saver, path, listed):
    saver.close()
    whole = bytearray(path.read_bytes())
    # The list takes two pages, and the file's first page points to them.
    first_entry, page_size = int.from_bytes(whole[112:114]), int.from_bytes(whole[16:18])
    page = (int.from_bytes(whole[first_entry : first_entry + 4]) - 1) * page_size
    whole[page + 3 : page + 5] = listed.to_bytes(2)  # The number of entries on that page.
    path.write_bytes(whole)
    with pytest.raises(CorruptCheckpointError, match="malformed"):
        SQLiteSaver(path)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("listed", [0, 1])
def test_nor_is_one_whose_list_of_tables_fits_its_first_page(path, listed):
    with closing(sqlite3.connect(path)) as old:
        old.executescript(
            "CREATE TABLE yaab_records (key INTEGER PRIMARY KEY, frame BLOB NOT NULL);"
            "CREATE TABLE yaab_threads (id INTEGER PRIMARY KEY, thread_id TEXT UNIQUE);"
            "INSERT INTO yaab_records VALUES (1, x'00'); PRAGMA journal_mode = WAL"
        )
    whole = bytearray(path.read_bytes())
    whole[103:105] = listed.to_bytes(2)  # The number of entries on the first page.
    path.write_bytes(whole)
    with pytest.raises(StorageError, match="list of tables"):
        SQLiteSaver(path)
    assert path.read_bytes() == whole


def test_a_file_whose_tables_were_dropped_is_a_new_one(saver, db, path):
    saver.close()
    db.executescript("DROP TABLE yaab_threads; DROP TABLE yaab_records")
    with SQLiteSaver(path) as reopened:
        assert reopened.get("t") is None
