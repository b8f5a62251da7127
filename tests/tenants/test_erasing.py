import random
import signal
import sqlite3
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
import redis

from benchmarks import servers
from tests.graphs import chain
from tests.tenants.desk import ACME, ZETA, Held, desk, ids
from tests.waiting import PATIENCE
from yaab._storage.tenants import erasing
from yaab._storage.tenants.index import LabelIndex
from yaab.exceptions import (
    InvalidArgumentError,
    RunCancelledError,
    StorageError,
    ThreadBusyError,
    ThreadStateError,
)
from yaab.graph import MemorySaver, RedisSaver

PLANTED = "Zq7planted"
SECRET = {"tenant": f"{PLANTED}-label"}


def plant(saver, text, labels):
    """Threads with history, a question, a message, a request, a timer, events and a fork."""
    app = desk(saver)
    with app.worker():
        app.submit({"text": text}, thread_id=f"{text}-done", labels=labels).result(PATIENCE)
    app.invoke({"do": "ask", "text": text, "timeout": 600}, thread_id=f"{text}-ask", labels=labels)
    app.send(f"{text}-ask", text, text, key=text)
    app.submit({"text": text}, thread_id=f"{text}-ask", key=text)
    app.fork(f"{text}-done", to=f"{text}-fork")
    app.submit({"text": text}, thread_id=f"{text}-queued", labels=labels, delay=600)


def contents(place):
    """All that a backup of the store would hold."""
    if place.kind == "sqlite":
        path = Path(place.arguments[0])
        # Another process reads them, as closing a descriptor here would drop SQLite's locks.
        command = ["cat", *path.parent.glob(f"{path.name}*")]
    elif place.kind == "postgres":
        dump = servers.postgres_program().with_name("pg_dump")
        command = [dump, "--data-only", f"--table={place.options['table']}*", *place.arguments]
    else:
        with closing(redis.Redis.from_url(place.arguments[0])) as client:
            client.config_set("rdbcompression", "no")
            client.save()
            where = client.config_get("dir") | client.config_get("dbfilename")
        return Path(where["dir"], where["dbfilename"]).read_bytes()
    return subprocess.run(command, capture_output=True, check=True).stdout


def holds(place, text):
    found = contents(place)
    return text.encode() in found or text.encode().hex().encode() in found


def test_erasing_takes_just_the_threads_that_have_all_the_labels(any_saver):
    plant(any_saver, "a", {**ACME, "user": "ann"})
    plant(any_saver, "b", {**ACME, "user": "bob"})
    app = desk(any_saver)
    app.invoke({}, thread_id="plain")
    others = [thread for thread in any_saver.threads() if thread.thread_id[0] != "a"]
    assert any_saver.delete_threads(labels={**ZETA, "user": "ann"}) == 0
    assert any_saver.delete_threads(labels={**ACME, "user": "ann"}) == 4
    assert any_saver.threads() == others
    assert any_saver.threads(labels=ACME) == others[:-1]
    assert ids(any_saver.questions()) == ["b-ask"]

    # The id is free again, and inherits no label, key or message.
    app.invoke({"do": "receive"}, thread_id="a-ask", labels=ZETA)
    assert app.send("a-ask", "a", "new", key="a")
    assert len(any_saver.storage.mailbox.peek_many(["a-ask"])[0].entries) == 1
    assert any_saver.threads(labels={"user": "ann"}) == []


@pytest.mark.parametrize("labels", [{}, None])
def test_empty_labels_are_refused(labels):
    desk(saver := MemorySaver()).invoke({}, thread_id="t", labels=ACME)
    with pytest.raises(InvalidArgumentError, match="at least one label"):
        saver.delete_threads(labels=labels)
    assert ids(saver.threads()) == ["t"]


@pytest.mark.slow
def test_nothing_of_an_erased_tenant_is_left_in_a_backup(place):
    with place.open() as saver, place.open() as idle:
        plant(saver, PLANTED, SECRET)
        plant(saver, "Kept4ever", ZETA)
        idle.threads()
        assert holds(place, PLANTED)
        saver.delete_threads(labels=SECRET)
        assert not holds(place, PLANTED)
        assert holds(place, "Kept4ever")


@pytest.mark.slow
def test_no_copy_stays_in_pages_that_sqlite_has_rearranged(new_place):
    dice, place = random.Random(7), new_place("sqlite")
    with place.open() as saver:
        app = desk(saver)
        for step in range(900):
            number = dice.randrange(300)
            text, labels = (PLANTED, SECRET) if number % 2 else ("other", ZETA)
            thread_id, size = f"{zlib.crc32(bytes(number)):x}{text}", dice.randrange(1, 40)
            app.invoke({"text": f"{step}{text * size}"}, thread_id=thread_id, labels=labels)
        saver.delete_threads(labels=SECRET)
        assert not holds(place, PLANTED)


def test_erasing_says_so_if_a_reader_keeps_sqlites_log(new_place):
    place = new_place("sqlite")
    with place.open(timeout=0.1) as saver, closing(sqlite3.connect(saver.path)) as reader:
        desk(saver).invoke({"text": PLANTED}, thread_id="t", labels=ACME)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM yaab_records").fetchall()
        with pytest.raises(StorageError, match=r"are deleted, but.*call delete_threads again"):
            saver.delete_threads(labels=ACME)
        reader.rollback()
        assert saver.delete_threads(labels=ACME) == 0
        assert not holds(place, PLANTED)


def test_an_interrupted_erasure_can_be_made_again(saver, monkeypatch):
    for thread_id in "abcde":
        desk(saver).invoke({}, thread_id=thread_id, labels=ACME)
    erase = LabelIndex.erase

    def erase_and_stop(index, threads):
        erase(index, threads)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(erasing, "_BATCH", 2)
        patch.setattr(LabelIndex, "erase", erase_and_stop)
        saver.delete_threads(labels=ACME)
    assert ids(saver.threads(labels=ACME)) == ids(saver.threads()) == ["c", "d", "e"]
    assert saver.delete_threads(labels=ACME) == 3


def test_a_thread_that_has_gone_to_another_tenant_meanwhile_is_spared(saver):
    desk(saver).invoke({}, thread_id="t", labels=ZETA)
    assert saver.storage.labels.erase([("t", "tenant=acme"), ("gone", "a=b")]) == [False, True]
    assert ids(saver.threads()) == ["t"]


def test_a_node_that_awaits_is_cancelled(saver):
    held = Held(saver, is_async=True)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(held.app.invoke, {}, thread_id="t", labels=ACME)
        assert held.entered.wait(PATIENCE)
        assert saver.delete_threads(labels=ACME) == 1
        with pytest.raises(RunCancelledError):
            run.result(PATIENCE)
    assert held.cancelled.is_set()
    assert (saver.threads(), held.later) == ([], [])


def test_those_who_wait_for_an_erased_run_hear_of_it(saver):
    app = desk(saver)
    run = app.submit({}, labels=ACME)
    saver.delete_threads(labels=ACME)
    with pytest.raises(ThreadStateError):
        run.result(PATIENCE)


def work_until_let_go(parent, place):
    with place.open() as saver:
        held = Held(saver)
        with held.app.worker():
            assert held.entered.wait(PATIENCE)
            parent.check_in()
            held.go.set()
        return held.later


@pytest.mark.slow
@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_late_writes_of_another_process_are_dropped(place, spawn, monkeypatch, is_frozen):
    with place.open() as saver:
        app = Held(saver).app
        for _ in range(2):
            app.submit({"text": PLANTED}, thread_id=PLANTED, labels=SECRET)
        child = spawn(work_until_let_go, place)
        child.hear()
        if is_frozen:
            monkeypatch.setattr(erasing, "_PATIENCE_SECONDS", 0)
            freeze(child, place)
        assert saver.delete_threads(labels=SECRET) == 1
        child.signal(signal.SIGCONT)
        child.tell()
        assert child.hear() == []
        assert saver.threads() == []
        assert saver.storage.mailbox.lanes("desk").block(None) == []
        assert not holds(place, PLANTED)


def freeze(child, place):
    """Not while it holds SQLite's locks."""
    while True:
        child.freeze()
        with suppress(StorageError), place.open(timeout=0.2) as saver:
            return saver.storage.labels.scrub()
        child.signal(signal.SIGCONT)


def test_a_run_that_has_not_stored_its_steps_does_not_bring_its_thread_back(saver, monkeypatch):
    monkeypatch.setattr(erasing, "_stop_runs", lambda storage, rows: None)
    app = chain(erase=lambda state: saver.delete_threads(ACME) and None, then=lambda state: None)
    with pytest.raises(ThreadBusyError):
        app.compile(saver, durability="exit").invoke({}, thread_id="t", labels=ACME)
    assert saver.threads() == []


def test_expired_threads_leave_redis_index(redis_server, new_place):
    prefix = new_place("redis").options["prefix"]
    with (
        RedisSaver(redis_server.url, prefix=prefix, ttl_seconds=600) as saver,
        closing(redis.Redis.from_url(redis_server.url)) as client,
    ):
        for thread_id in "abc":
            desk(saver).invoke({}, thread_id=thread_id, labels=ACME)
        client.delete(*client.keys(f"{prefix}*thread:[ab]"))
        assert ids(saver.threads(labels=ACME, limit=1)) == ["c"]
        assert saver.delete_threads(labels=ACME) == 1
        entries = [
            e for index in client.keys(f"{prefix}*index") for e in client.zrange(index, 0, -1)
        ]
        assert [entry for entry in entries if b"acme" in entry] == []


@pytest.mark.parametrize("fails", [False, True])
def test_an_erased_runs_letters_do_not_reach_the_next_thread_with_its_id(saver, fails):
    held = Held(saver, fails_on=PLANTED if fails else None)
    for _ in range(2):
        held.app.submit({"text": PLANTED}, thread_id="t", labels=ACME)
    with held.app.worker(concurrency=1):
        assert held.entered.wait(PATIENCE)
        saver.delete_threads(labels=ACME)
        fresh = held.app.submit({"text": "fresh"}, thread_id="t", labels=ZETA)
        held.go.set()
        assert fresh.result(PATIENCE).state["log"] == ["fresh"]
    assert PLANTED not in repr(saver.history("t"))
    assert held.app.get_state("t").labels == ZETA
