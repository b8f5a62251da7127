"""A long chain is fetched by its range, which the `full` field only hints at."""

import pytest

from tests.redis.frames import database_of, frames, stored, write
from tests.redis.servers import ask, url_of
from tests.waiting import PATIENCE
from yaab._reference.frame import Kind, name_of, seal


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def database(connect, server):
    return database_of(connect(server.url))


def key_of(server):
    [key] = ask(server, "KEYS", "*thread:t")
    return key


def two_chains(length):
    first = frames(length)
    full = seal(Kind.FULL, name_of(first[-1]), {})
    return first, [full, *frames(length - 1, full)]


@pytest.mark.parametrize("length", [33, 2999, 3000, 3001, 7000])
def test_the_newest_chain_does_not_pass_through_a_script(database, server, length):
    older, newer = two_chains(length)
    database.commit([write("t", older + newer)])
    ask(server, "CONFIG", "RESETSTAT")
    [segment] = database.read([("t", None, False)])
    assert segment[:3] == (newer, length + 1, name_of(newer[-1]))
    assert b"cmdstat_hget:" not in ask(server, "INFO", "commandstats")


def test_reads_of_every_kind_share_a_batch(database):
    older, newer = two_chains(100)
    for frame in older + newer:
        database.commit([write("t", [frame])])
    lasts = {200: newer, 70: older[:70], 170: newer[:70], 101: newer[:1], 999: newer}
    reads = [read for last in lasts for read in [("t", last, False), ("unknown", None, False)]]
    found = [segment and segment[0] for segment in database.read(reads)]
    assert found == [each for chain in lasts.values() for each in (chain, None)]


@pytest.mark.parametrize("hint", [None, 1, 60, 120, 999, 0, -5, "", "nan", "9" * 30])
def test_a_wrong_hint_changes_no_result(database, server, hint):
    older, newer = two_chains(100)
    database.commit([write("t", older + newer)])
    key = key_of(server)
    ask(server, *(("HDEL", key, "full") if hint is None else ("HSET", key, "full", hint)))
    assert stored(database, "t") == newer


def test_a_gap_ends_the_chain(database, server):
    log = frames(100)
    database.commit([write("t", log)])
    ask(server, "HDEL", key_of(server), 40)
    assert stored(database, "t") == log[40:]


def test_a_pruned_chain_starts_at_its_base(database, server):
    log = frames(100)
    base = seal(Kind.BASE, name_of(log[49]), {})
    database.commit([write("t", log)])
    assert database.trim("t", 50, name_of(log[49]), base)
    assert stored(database, "t") == [base, *log[50:]]
    assert ask(server, "HGET", key_of(server), "full") == b"50"


@pytest.mark.parametrize("change", ["append", "replace", "delete"])
def test_a_thread_that_changes_between_the_two_requests_is_read_as_it_is_now(
    connect, redis_server, proxy, change
):
    writer, reader = (database_of(connect(url_of(at.port))) for at in (redis_server, proxy))
    log = frames(100)
    writer.commit([write("t", log)])
    assert stored(reader, "t") == log
    now = {"append": log + frames(1, log[-1]), "replace": frames(100, mark="new"), "delete": None}

    def rewrite():
        writer.delete("t", 0)
        if now[change]:
            writer.commit([write("t", now[change])])

    sprung = proxy.before_request(b"HMGET", rewrite)
    [segment] = reader.read([("t", None, False)])
    assert sprung.wait(PATIENCE)
    assert (segment and segment[0]) == now[change]
    assert segment is None or segment[2] == name_of(now[change][-1])


def test_a_cluster_gives_long_chains_too(connect, redis_cluster):
    logs = {f"t{number}": frames(50, mark=number) for number in range(20)}
    database_of(connect(redis_cluster.url)).commit([write(*item) for item in logs.items()])
    reads = [(thread_id, None, False) for thread_id in [*logs, "unknown"]]
    found = database_of(connect(redis_cluster.url)).read(reads)
    assert [segment and segment[0] for segment in found] == [*logs.values(), None]
