"""What yaab/_stores.py promises of a Database besides: batches, leases and the list of threads."""

from time import time

import pytest

from tests.operating.threads import DATABASES
from tests.redis.frames import database_of, frames, listed, stored, write
from tests.waiting import PATIENCE
from yaab._reference.frame import Kind, name_of, seal

HOUR_MS = 3_600_000


@pytest.fixture(params=DATABASES)
def database(request, open_kind):
    return database_of(open_kind(request.param))


def test_the_first_of_rival_writes_in_a_batch_wins_and_the_rest_of_it_lands(database):
    ours, theirs = frames(3), frames(2, mark="rival")
    batch = [write("t", ours[:2]), write("t", theirs), write("u", theirs), write("t", ours[2:])]
    assert database.commit(batch) == [True, False, True, True]
    assert (stored(database, "t"), stored(database, "u")) == (ours, theirs)


def test_a_repeated_commit_is_accepted_and_stored_once(database):
    log = frames(5)
    for batch in [write("t", log[:2]), write("u", log[:1])], [write("t", log[2:])]:
        assert database.commit(batch) == database.commit(batch) == [True] * len(batch)
    assert database.read([("t", None, False)])[0][:2] == (log, 1)


def test_a_refused_write_leaves_the_threads_row_alone(database):
    database.commit([write("t", frames(2), "paused")])
    assert database.commit([write("t", frames(1, mark="rival"), "running")]) == [False]
    assert [row[:4] for row in database.threads(None, None, 9)] == [("t", "paused", "", 2)]
    assert listed(database, "running") == []


def test_a_batch_of_reads_is_answered_in_order(database):
    log = frames(3)
    database.commit([write("t", log)])
    reads = [("t", 2, False), ("unknown", None, False), ("t", None, True), ("t", None, False)]
    assert [found and found[0] for found in database.read(reads)] == [log[:2], None, None, log]


def test_a_row_tells_the_last_write(database):
    log = frames(2)
    database.commit([write("t", log[:1])])
    database.commit([("t", (log[1],), "running", -(2**63), HOUR_MS, "owner", "shop", False)])
    [(*row, updated_us, lease_left_ms, graph, labels)] = database.threads("running", None, 9)
    assert (*row, graph, labels) == ("t", "running", "owner", -(2**63), "shop", None)
    assert updated_us / 1e6 == pytest.approx(time(), abs=PATIENCE)
    for left in lease_left_ms, database.read([("t", None, False)])[0][3]:
        assert left == pytest.approx(HOUR_MS, abs=PATIENCE * 1000)
    assert listed(database, "done") == []


def test_threads_are_listed_in_the_order_of_their_code_points(database):
    ids = ["", " ", "10", "9", "B", "a", "a\x01", "a ", "aa", "é", "\uffff", "🙂"]
    kinds = dict(zip(ids, ["done", "paused"] * 6, strict=True))
    database.commit([write(each, frames(1), kinds[each]) for each in reversed(ids)])
    for status in None, "done", "paused", "failed":
        wanted = [each for each in ids if status in (None, kinds[each])]
        assert listed(database, status) == wanted
        for after in *ids, "absent":
            assert listed(database, status, after, 2) == [i for i in wanted if i > after][:2]


def test_a_trim_leaves_the_row_alone_and_a_delete_removes_it(database):
    log = frames(2)
    database.commit([write("t", log)])
    [before] = database.threads(None, None, 9)
    assert database.trim("t", 2, name_of(log[1]), seal(Kind.BASE, name_of(log[1]), {}))
    assert [row[:5] for row in database.threads(None, None, 9)] == [before[:5]]
    database.delete("t", 0)
    assert listed(database) == listed(database, "done") == []


def test_a_disconnected_database_connects_again_by_itself(database):
    log = frames(1)
    database.commit([write("t", log)])
    database.disconnect()
    database.disconnect()
    assert stored(database, "t") == log
