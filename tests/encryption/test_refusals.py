"""Keys that are bad, wrong or missing, and records that were changed or moved."""

import sqlite3
from contextlib import closing, suppress

import pytest

from tests.encryption.planting import LABELS, NEW, OLD, OTHER, WORD, desk, order, plant, raw_data
from tests.waiting import PATIENCE, until
from yaab._storage.encryption import keyring
from yaab._storage.event_store import Page
from yaab.exceptions import CorruptCheckpointError, EncryptionError, InvalidArgumentError
from yaab.graph import START, MemorySaver, RedisSaver, SQLiteSaver, StateGraph, open_saver


@pytest.fixture
def file(new_place):
    return new_place("sqlite")


def sql(place, statement, *parameters):
    with closing(sqlite3.connect(*place.arguments)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (OLD, r"not bytes; for one key, write keys=\[key\]"),
        (OLD.hex(), "a list of keys, newest first, not str"),
        ({OLD}, "not set"),
        ([], "keys is empty"),
        ([OLD, OLD.hex()], r"keys\[1\] is of type str"),
        ([None], r"keys\[0\] is of type NoneType"),
        ([OLD[:16]], r"a key is 32 bytes, and keys\[0\] has 16"),
    ],
)
def test_bad_keys_are_refused_and_not_shown(keys, message, tmp_path):
    for opener, url in [(SQLiteSaver, tmp_path / "a.db"), (RedisSaver, "redis://127.0.0.1:1")]:
        with pytest.raises(InvalidArgumentError, match=message) as caught:
            opener(url, keys=keys)
        assert "a1" not in str(caught.value)
    with pytest.raises(InvalidArgumentError, match=message):
        open_saver("memory:", keys=keys)
    assert not list(tmp_path.iterdir())


def test_a_setting_can_still_choose_memory():
    assert type(open_saver("memory:", keys=[OLD])) is MemorySaver
    assert type(SQLiteSaver(":memory:", keys=[OLD])) is MemorySaver


def test_no_repr_shows_a_key(file):
    with open_saver(*file.arguments, keys=[bytearray(OLD)]) as saver:
        assert "xa1" not in repr([saver, vars(saver), vars(saver.storage.keys)])


def test_without_the_right_key_nothing_is_read_or_changed(place, caplog):
    with place.open(keys=[OLD]) as saver:
        app = desk(saver)
        app.invoke({"job": "ask"}, thread_id="asking", labels=LABELS)
        order(app)
        app.schedule("yearly", "0 0 29 2 *", {"job": "done"})
        rows = saver.threads()
    before = raw_data(place, "")
    for keys, message in [(None, "is encrypted, and no key was given"), ([OTHER], "wrong key")]:
        with place.open(keys=keys) as saver:
            app = desk(saver)
            for call, arguments, options in [
                (saver.get, ["asking"], {}),
                (saver.history, ["asking"], {}),
                (saver.put, ["asking", 9, {}], {}),
                (saver.put, ["another", 0, {}], {}),
                (saver.prune, [], {"keep_last": 1}),
                (saver.delete_thread, ["asking"], {}),
                (saver.delete_threads, [LABELS], {}),
                (saver.questions, [LABELS], {}),
                (app.get_state, ["asking", 0], {}),
                (app.invoke, [], {"thread_id": "asking", "resume": "yes"}),
                (app.invoke, [{"job": "done"}], {"thread_id": "asking", "restart": True}),
                (app.invoke, [{"job": "done"}], {"thread_id": "another"}),
                (order, [app], {}),
                (app.send, ["asking", "topic", 1], {}),
                (app.cancel, ["asking"], {}),
                (app.schedules, [], {}),
                (app.unschedule, ["yearly"], {}),
            ]:
                with pytest.raises(EncryptionError, match=message):
                    call(*arguments, **options)
            with app.worker():
                until(lambda message=message: message in caplog.text)
            assert saver.threads() == rows
            assert [each.thread_id for each in saver.threads(labels=LABELS)] == ["asking"]
    assert raw_data(place, "") == before


def test_a_store_in_clear_is_refused_and_stays_usable(place):
    with place.open() as saver:
        desk(saver).invoke({"job": "ask"}, thread_id="asking")
        order(desk(saver))
    with place.open(keys=[OLD]) as saver:
        with pytest.raises(EncryptionError, match=r"'asking': a record is stored in clear.*rekey"):
            desk(saver).invoke(thread_id="asking", resume="yes")
        with pytest.raises(EncryptionError, match="in clear"):
            order(desk(saver))
    with place.open() as saver:
        assert desk(saver).invoke(thread_id="asking", resume="yes").interrupted


def test_a_saver_that_connected_before_the_encryption_cannot_write_over_it(file):
    with file.open() as clear, file.open(keys=[OLD]) as saver:
        saver.put("t", 0, {"n": 1})
        with pytest.raises(EncryptionError, match="no key was given"):
            clear.put("t", 1, {})
        assert saver.history("t") == [(0, {"n": 1})]


def test_a_key_that_was_rotated_out_starts_no_thread(file, rekey, monkeypatch):
    monkeypatch.setattr(keyring, "_FRESH_SECONDS", 0)
    with file.open(keys=[OLD]) as saver:
        saver.put("t", 0, {})
        rekey(file, NEW, OLD)
        with pytest.raises(EncryptionError, match="wrong key"):
            saver.put("another", 0, {})


def test_a_worker_leaves_the_threads_of_a_newer_key_and_does_the_others(file, caplog):
    def vanish(state):
        raise GeneratorExit

    with file.open(keys=[OLD]) as old, file.open(keys=[NEW, OLD]) as new:
        old.put("first", 0, {})
        queued = desk(new).submit({"job": "done"})
        graph = StateGraph().add_node("serve", vanish).add_edge(START, "serve")
        with suppress(GeneratorExit):
            graph.compile(new, name="desk").invoke({"job": "done"}, thread_id="left")
        before = new.history("left")
        with desk(old).worker():
            assert order(desk(old)).result(PATIENCE).status == "done"
            until(lambda: "'left'" in caplog.text and queued.thread_id in caplog.text)
        assert type(desk(old).recover_abandoned()["left"]) is EncryptionError
        assert new.history("left") == before
        assert [each.status for each in desk(new).recover_abandoned().values()] == ["done"]
    with file.open(keys=[NEW]) as saver:
        assert desk(saver).get_state(queued.thread_id).status == "queued"
        with pytest.raises(EncryptionError, match="wrong key: thread 'first'"):
            saver.get("first")


def test_any_change_to_a_record_is_damage_to_that_record_alone(file):
    with file.open(keys=[NEW, OLD]) as saver:
        for step in range(3):
            saver.put("t", step, {"n": step})
        [*_, (key, frame)] = sql(file, "SELECT key, frame FROM yaab_records")
        flips = [frame[:at] + bytes([b ^ 0x80]) + frame[at + 1 :] for at, b in enumerate(frame)]
        with closing(sqlite3.connect(*file.arguments, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            for damaged in [*flips, frame[:-1], frame[:30], frame + b"\0", b""]:
                connection.execute("UPDATE yaab_records SET frame=? WHERE key=?", (damaged, key))
                with pytest.raises(CorruptCheckpointError, match="fails authentication"):
                    saver.get("t")
        assert saver.storage.load("t", 0).snapshot() == {"n": 0}


def test_a_record_cannot_be_moved(file):
    with file.open(keys=[OLD]) as saver:
        for thread_id in "ab":
            for step in range(3):
                saver.put(thread_id, step, {"n": step})
        (a, b) = (key for (key,) in sql(file, "SELECT id << 32 FROM yaab_threads ORDER BY id"))
        sql(file, "DELETE FROM yaab_records WHERE key > ?", b)
        sql(file, "INSERT INTO yaab_records SELECT key + ?, frame FROM yaab_records", b - a)
        sql(file, "UPDATE yaab_threads SET head = (SELECT head FROM yaab_threads WHERE id = 1)")
        with pytest.raises(CorruptCheckpointError, match="fails authentication"):
            saver.get("b")
        moved = "UPDATE yaab_records SET frame = (SELECT frame FROM yaab_records WHERE key = ?)"
        sql(file, f"{moved} WHERE key = ?", a + 3, a + 2)
        with pytest.raises(CorruptCheckpointError, match="out of place"):
            saver.get("a")


def test_nor_can_a_message_an_event_or_a_schedule(file):
    with file.open(keys=[OLD]) as saver:
        app, ordered = desk(saver), plant(saver)
        [(log,)] = sql(file, "SELECT log FROM yaab_events ORDER BY rowid LIMIT 1")
        app.schedule("another", "0 0 29 2 *", {"job": WORD})
        later = "SELECT id FROM yaab_threads WHERE thread_id = 'later'"
        sql(file, f"UPDATE yaab_inbox SET thread = ({later}) WHERE kind = 'message'")
        for table in ("yaab_events", "yaab_cells"):
            others = "" if table == "yaab_events" else "WHERE family <> CAST('keyring' AS BLOB)"
            last = f"SELECT body FROM {table} {others} ORDER BY rowid DESC LIMIT 1"
            sql(file, f"UPDATE {table} SET body = ({last}) {others}")
        for read in [
            lambda: saver.storage.mailbox.peek("later").block(None),
            lambda: saver.storage.events.read(Page(ordered, log, 1)).block(None),
            app.schedules,
        ]:
            with pytest.raises(CorruptCheckpointError, match="fails authentication"):
                read()
