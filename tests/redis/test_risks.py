"""Servers that can lose what they have acknowledged."""

import asyncio

import pytest

from tests.graphs import counter
from tests.redis.frames import database_of, frames, listed, write
from tests.redis.servers import ask, url_of


def reports(caplog):
    return [each.getMessage() for each in caplog.records if "can lose" in each.getMessage()]


@pytest.mark.parametrize(
    ("appendonly", "policy", "named"),
    [
        ("yes", "noeviction", []),
        ("no", "noeviction", ["AOF"]),
        ("yes", "allkeys-lru", ["allkeys-lru"]),
        ("no", "volatile-lru", ["AOF", "volatile-lru"]),
    ],
)
def test_they_are_reported_once_to_those_who_write(
    connect, start, caplog, appendonly, policy, named
):
    server = start("--appendonly", appendonly, "--maxmemory-policy", policy, "--requirepass", "pw!")
    url = url_of(server.port, ":pw!@")
    saver = connect(url)
    assert saver.get("t") is None
    assert reports(caplog) == []
    asyncio.run(counter(2).compile(saver).ainvoke({}, thread_id="t"))
    database_of(saver).disconnect()
    saver.put("u", 0, {})
    connect(url).put("v", 0, {})
    assert len(reports(caplog)) == bool(named)
    assert all(word in reports(caplog)[0] for word in named)
    assert ("AOF" in caplog.text, "pw!" in caplog.text) == ("AOF" in named, False)


def test_the_report_comes_also_to_a_saver_that_has_read_first(connect, start, caplog):
    server = start("--appendonly", "yes")
    connect(server.url).put("t", 0, {})
    ask(server, "CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    asyncio.run(counter(2).compile(connect(server.url)).ainvoke({}, thread_id="u"))
    assert len(reports(caplog)) == 1


def test_every_node_of_a_cluster_is_asked(connect, redis_cluster):
    database = database_of(connect(redis_cluster.url))
    for node in redis_cluster.nodes:
        ask(node, "CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
        try:
            assert ["volatile-ttl" in risk for risk in database.risks()] == [False, True]
        finally:
            ask(node, "CONFIG", "SET", "maxmemory-policy", "noeviction")


def test_a_user_who_may_not_ask_can_still_write(connect, redis_server, prefix, caplog):
    ask(redis_server, "ACL", "SETUSER", prefix, "on", ">secret", "~*", "+@all", "-info")
    saver = connect(url_of(redis_server.port, f"{prefix}:secret@"))
    saver.put("t", 0, {})
    assert (saver.get("t"), database_of(saver).risks(), reports(caplog)) == ((0, {}), None, [])


@pytest.mark.parametrize("ttl_seconds", [None, 10**6])
def test_an_evicted_index_comes_back_with_each_threads_next_write_or_renewal(
    connect, redis_server, prefix, ttl_seconds
):
    database = database_of(connect(redis_server.url, ttl_seconds=ttl_seconds))
    ids, chain = [f"{number:03}" for number in range(200)], frames(2)
    database.commit([write(each, chain[:1], "running", owner="me") for each in ids])
    ask(redis_server, "DEL", *ask(redis_server, "KEYS", f"{prefix}*index"))
    assert listed(database) == []
    database.renew([(each, "me", 1000) for each in ids[:100]])
    database.commit([write(each, chain[1:], "running") for each in ids[100:]])
    assert listed(database) == listed(database, "running") == ids
    lives = {ask(redis_server, "TTL", key) for key in ask(redis_server, "KEYS", f"{prefix}*index")}
    assert lives == {-1} if ttl_seconds is None else min(lives) > ttl_seconds
