"""`yaab rekey` encrypts a store or rotates its keys, wherever it is stopped and whatever runs."""

import os
import sqlite3
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from signal import SIGKILL
from threading import Event

import pytest

from tests.cli.commands import at
from tests.encryption.planting import (
    DIGESTS,
    NEW,
    OLD,
    OTHER,
    WORD,
    check_what_was_planted,
    desk,
    found_in,
    leaks_of,
    plant,
)
from tests.golden import dumps as golden
from tests.golden import values  # noqa: F401  It registers the classes of what was stored.
from tests.golden.orders import World, build
from tests.processes import die
from tests.torture.sizes import size
from tests.upstream import dumps as upstream
from tests.values.exact import exact
from tests.waiting import PATIENCE
from yaab._storage.backends.database import VersionedDatabase
from yaab._storage.encryption import rekeying
from yaab.cli import main
from yaab.exceptions import CorruptCheckpointError, EncryptionError
from yaab.graph import END, START, StateGraph

pytestmark = pytest.mark.slow

NOTHING_TO_DO = {"encrypted": 0, "rotated": 0, "skipped": []}


def rekey_and_die(parent, place, keys, writes):
    """It is killed just after that many writes, each of a few things."""
    os.environ["YAAB_KEYS"] = ",".join(key.hex() for key in keys)
    perform, done = VersionedDatabase.perform, count(1)

    def performing(database, requests):
        results = perform(database, requests)
        if requests[0][0].writes and next(done) == writes:
            die()
        return results

    VersionedDatabase.perform, rekeying._BATCH_BYTES = performing, 1000
    os._exit(main(["rekey", *at(place)]))


def rekey_through_kills(spawn, place, keys, after_each):
    """Returns how often it was killed."""
    kills = 0
    while code := spawn(rekey_and_die, place, keys, 2 + size(7, 1) * kills).exit_code():
        assert code == -SIGKILL
        kills += 1
        after_each()
    return kills


def histories_in(saver):
    return {thread.thread_id: saver.history(thread.thread_id) for thread in saver.threads()}


def test_a_store_is_encrypted_and_then_rotated_through_kills(place, spawn, rekey):
    with place.open() as saver:
        ordered = plant(saver)
        saver.put("deleted", 0, {"text": WORD * 1000})
        saver.delete_thread("deleted")
        before, rows = histories_in(saver), saver.threads()
    assert leaks_of(place) == [WORD.encode(), *DIGESTS]

    def each_thread_is_whole_or_in_clear():
        with place.open(keys=[OLD]) as saver:
            for thread_id, history in before.items():
                try:
                    found = saver.history(thread_id)
                except EncryptionError as error:
                    found = history if "in clear" in str(error) else None
                assert found == history

    def each_thread_is_whole():
        with place.open(keys=[NEW, OLD]) as saver:
            assert histories_in(saver) == before

    assert rekey_through_kills(spawn, place, [OLD], each_thread_is_whole_or_in_clear) > 1
    assert leaks_of(place) == []
    assert rekey_through_kills(spawn, place, [NEW, OLD], each_thread_is_whole) > 0
    assert rekey(place, NEW) == NOTHING_TO_DO
    with place.open(keys=[OLD]) as saver, pytest.raises(EncryptionError, match="wrong key"):
        saver.put("another", 0, {})
    with place.open(keys=[NEW]) as saver:
        assert (histories_in(saver), saver.threads()) == (before, rows)
        check_what_was_planted(saver, ordered)
    assert leaks_of(place) == []


def test_an_idle_connection_leaves_no_text_in_the_file_or_its_log(new_place, rekey):
    place = new_place("sqlite")
    with place.open() as saver:
        saver.put("deleted", 0, {"text": WORD * 1000})
        with closing(sqlite3.connect(*place.arguments)) as file, file:
            file.executescript("PRAGMA secure_delete = OFF; DELETE FROM yaab_records")
            file.execute("DELETE FROM yaab_threads")
        assert leaks_of(place) == [WORD.encode()]
        assert rekey(place, OLD) == NOTHING_TO_DO
        assert leaks_of(place) == []


def counter(saver, node):
    graph = StateGraph().add_node("count", node).add_edge(START, "count")
    graph.add_conditional_edges("count", lambda state: END if state["is_done"] else "count")
    return graph.compile(saver)


@pytest.fixture
def live_run():
    """Starts a run that takes steps until it is told to end, and returns what tells it."""
    began, may_end = Event(), Event()

    def node(state):
        if state["n"] == 60:
            began.set()
        return {"n": state["n"] + 1, "is_done": may_end.wait(0.002 * began.is_set())}

    def start(saver):
        app = counter(saver, node)
        result = pool.submit(app.invoke, {"n": 0}, thread_id="live", max_supersteps=10**9)
        assert began.wait(PATIENCE)
        return lambda: may_end.set() or result.result(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        yield start
        may_end.set()


def test_keys_are_rotated_beside_a_live_run(place, live_run, rekey):
    with place.open(keys=[OLD]) as saver:
        for step in range(3):
            saver.put("live", step, {"state": {"n": 0}})
    with place.open(keys=[NEW, OLD]) as saver:
        finish = live_run(saver)
        assert rekey(place, NEW, OLD) == NOTHING_TO_DO | {"rotated": 1}
        steps = finish().steps
    with place.open(keys=[NEW]) as saver:
        counts = [snapshot["state"]["n"] for _, snapshot in saver.history("live")]
    assert counts == [0, 0, 0, *range(steps + 1)]


def test_a_run_that_has_only_the_old_key_goes_on_and_is_reported(new_place, rekey, monkeypatch):
    place, flush, steps = new_place("sqlite"), rekeying.Rekeyer.cells, count()
    with place.open(keys=[OLD]) as saver:

        def between_passes(rekeyer):
            saver.put("busy", next(steps), {})
            flush(rekeyer)

        saver.put("busy", next(steps), {})
        with monkeypatch.context() as patch:
            patch.setattr(rekeying.Rekeyer, "cells", between_passes)
            [skipped] = rekey(place, NEW, OLD, code=1)["skipped"]
    assert "still writes to it without the newest key" in skipped["reason"]
    assert rekey(place, NEW, OLD) == NOTHING_TO_DO


def test_a_store_is_not_encrypted_under_a_live_run(new_place, live_run, yaab, use_keys):
    place = new_place("sqlite")
    use_keys(OLD)
    with place.open() as saver:
        finish = live_run(saver)
        assert "'live' is being run without keys" in yaab("rekey", *at(place), code=1).err
        assert finish().status == "done"
    with place.open() as saver:
        saver.put("another", 0, {})


def test_a_thread_under_a_key_that_is_missing_is_reported_and_kept(new_place, rekey):
    place = new_place("sqlite")
    for thread_id, keys in {"old": [OLD], "other": [OTHER, OLD]}.items():
        with place.open(keys=keys) as saver:
            saver.put(thread_id, 0, {"id": thread_id})
    report = rekey(place, NEW, OLD, code=1)
    assert (report["rotated"], [each["thread_id"] for each in report["skipped"]]) == (1, ["other"])
    with place.open(keys=[OTHER]) as saver:
        assert saver.get("other") == (0, {"id": "other"})


def test_threads_outlive_the_loss_of_the_keyring(new_place, rekey):
    place = new_place("sqlite")
    with place.open(keys=[OLD]) as saver:
        desk(saver).invoke({"job": "ask"}, thread_id="asking")
    rekey(place, NEW, OLD)
    with closing(sqlite3.connect(*place.arguments)) as file, file:
        file.execute("DELETE FROM yaab_cells")
    with place.open(keys=[NEW]) as saver:
        with pytest.raises(CorruptCheckpointError):
            saver.get("asking")
        rekey(place, NEW)
        assert desk(saver).invoke(thread_id="asking", resume="yes").interrupted


def test_what_release_0_5_stored_is_encrypted(place, rekey):
    golden.restore(place, golden.folder_of(2))
    with place.open() as saver:
        before = histories_in(saver)
    assert found_in(place, b"did plan")
    assert rekey(place, OLD)["encrypted"] == len(before)
    assert not found_in(place, b"did plan")
    with place.open(keys=[OLD]) as saver:
        assert exact(histories_in(saver)) == exact(before)
        result = build(saver, "native").invoke(thread_id="failed in a send", deps=World())
    assert (result.status, result.state["total"]) == ("done", 100)


def test_what_upstream_stored_is_encrypted_and_rotated(place, rekey, yaab, use_keys):
    upstream.restore(place, upstream.DUMPS["upstream"])
    blob = b'YAAB\x01{"text": "%b"}' % WORD.encode()
    upstream.write_rows(place, [("theirs", 0, blob), ("both", 0, blob), ("both", 1, blob)])
    with place.open() as saver:
        saver.put("both", 2, {"text": WORD})
        before = {name: saver.history(name) for name, _, _ in upstream.upstream_rows(place)}
    with place.open(keys=[OLD]) as saver, pytest.raises(EncryptionError, match="in clear"):
        saver.get("theirs")
    assert rekey(place, OLD)["encrypted"] == rekey(place, NEW, OLD)["rotated"] == len(before)
    assert found_in(place, WORD.encode(), b64encode(blob)) == []
    with place.open(keys=[NEW]) as saver:
        assert {name: saver.history(name) for name in before} == before
    with place.open() as saver, pytest.raises(EncryptionError, match="no key was given"):
        saver.get("theirs")
    use_keys()
    assert ("encrypted" in yaab("threads", *at(place)).out) == (place.kind != "redis")
