"""What is kept in Redis, and what happens when it expires, fills up or is damaged."""

import base64
import os
from datetime import timedelta

import pytest

from tests.graphs import counter
from tests.redis.frames import database_of, frames, listed, stored, write
from tests.redis.servers import admin, ask, url_of
from tests.waiting import until
from yaab._native_redis import bucket_number
from yaab._reference.frame import Kind, name_of, seal
from yaab.exceptions import CorruptCheckpointError, StorageError


@pytest.fixture
def saver(connect, redis_server):
    return connect(redis_server.url)


@pytest.fixture
def keys(redis_server, prefix):
    """All but the store's one lasting key, which holds its schema version."""
    return lambda pattern="*": [
        key for key in ask(redis_server, "KEYS", prefix + pattern) if not key.endswith(b"{schema}")
    ]


def test_the_keys_and_fields_are_the_documented_ones(connect, start):
    server, chain = start(), frames(2)
    database_of(connect(server.url, prefix="yaab:checkpoint")).commit([write("order-7", chain)])
    index, thread, schema = sorted(ask(server, "KEYS", "*"))
    assert (schema, ask(server, "HKEYS", schema)) == (b"yaab:checkpoint{schema}", [b"version"])
    assert (index, thread) == (b"yaab:checkpoint{29}index", b"yaab:checkpoint{29}thread:order-7")
    assert ask(server, "ZRANGE", index, 0, -1) == [b"*\0order-7", b"done\0order-7"]
    assert ask(server, "HMGET", thread, 1, 2, "count", "status") == [*chain, b"2", b"done"]


def test_prefixes_that_spell_each_others_keys_stay_apart(connect, redis_server, prefix, keys):
    inner = connect(redis_server.url, prefix=f"{prefix}:in")
    inner.put("t", 1, {})
    outer = connect(redis_server.url)
    for key in keys():
        thread_id = key.decode().removeprefix(f"{prefix}:")
        assert outer.get(thread_id) is None
        outer.delete_thread(thread_id)
    assert len(keys()) == 2
    assert inner.get("t") == (1, {})


def test_upstreams_blob_comes_decoded_unless_it_is_no_base64(saver, redis_server, prefix):
    blobs = {-1: b"a", 2: b"ab", 10: b"\0\xff\xfe"}
    damaged = {11: b"!!!!", 12: b"YQ=", 13: b"Y=Q=", 14: b"", 15: b"YQ=Q"}
    for step, text in ({n: base64.b64encode(blob) for n, blob in blobs.items()} | damaged).items():
        ask(redis_server, "HSET", f"{prefix}:t", step, text)
    expected = blobs | damaged
    found = database_of(saver).read([("t", step, True) for step in [*expected, 9, -2]])
    assert found == [*(([blob], n, 0, 0) for n, blob in expected.items()), ([b"ab"], 2, 0, 0), None]


def test_the_newest_state_is_read_without_the_history(connect, saver, proxy):
    for step in range(100):
        saver.put("t", step, {"noise": os.urandom(10_000)})
    assert connect(url_of(proxy.port)).get("t")[0] == 99
    assert proxy.downloaded < 50_000


def test_a_write_of_100_000_frames_is_one_short_request(connect, start):
    server = start("--slowlog-log-slower-than", "0")
    database, chain = database_of(connect(server.url)), frames(100_000)
    assert database.commit([write("t", chain)]) == [True]
    assert stored(database, "t") == chain
    # The log shortens a request to 32 words.
    requests = [entry[3] for entry in ask(server, "SLOWLOG", "GET", 100)]
    assert 0 < max(len(words) for words in requests if words[0].startswith(b"EVAL")) < 32


def test_a_stored_write_is_recognised_behind_later_ones(saver):
    database, first = database_of(saver), frames(2)
    second = frames(3, first[-1])
    third, rival = frames(50, second[-1]), frames(1, first[-1], "rival")
    batch = [write("t", chain) for chain in (first, second, rival, third)]
    assert database.commit(batch) == [True, True, False, True]
    assert database.commit(batch) == [True, True, False, True]
    assert stored(database, "t") == first + second + third


def test_a_page_is_found_without_reading_the_whole_index(connect, saver, proxy):
    ids, chain = [f"{number:05}" for number in range(20_000)], frames(1)
    database_of(saver).commit([write(name, chain) for name in ids])
    database_of(saver).commit([write("waits", chain, "paused")])
    database = database_of(connect(url_of(proxy.port)))
    assert listed(database, after="09999", limit=10) == ids[10_000:10_010]
    assert listed(database, "paused") == ["waits"]
    assert proxy.downloaded < 15_000
    assert listed(database_of(saver), "done") == ids


def test_each_write_renews_the_ttl_and_the_index_outlives_it(connect, redis_server, keys):
    saver = connect(redis_server.url, ttl_seconds=timedelta(hours=1))
    saver.put("t", 1, {})
    index, thread = sorted(keys())
    ask(redis_server, "EXPIRE", thread, 100)
    saver.put("t", 2, {})
    assert 3500 < ask(redis_server, "TTL", thread) <= 3600 < ask(redis_server, "TTL", index)


def test_nothing_is_left_after_the_ttl(connect, redis_server, keys):
    saver = connect(redis_server.url, ttl_seconds=0.3)
    assert counter(3).compile(saver).invoke({}, thread_id="t").state["n"] == 3
    until(lambda: not keys())
    assert saver.history("t") == []
    saver.put("t", 1, {})
    assert saver.history("t") == [(1, {})]


def test_a_thread_does_not_expire_during_a_long_node(connect, redis_server, keys):
    def outlast_a_renewal(state):
        [key] = keys("*thread:t")
        row = ask(redis_server, "HGET", key, "row")
        until(lambda: ask(redis_server, "HGET", key, "row") != row)

    saver = connect(redis_server.url, ttl_seconds=3, lease_seconds=1000)
    assert counter(1, outlast_a_renewal).compile(saver).invoke({}, thread_id="t").state["n"] == 1


def test_a_saver_without_a_ttl_makes_a_thread_last(connect, saver, redis_server, keys):
    expiring = connect(redis_server.url, ttl_seconds=100)
    expiring.put("t", 1, {})
    saver.put("t", 2, {})
    assert [ask(redis_server, "TTL", key) for key in keys()] == [-1, -1]
    expiring.put("t", 3, {})
    assert [ask(redis_server, "TTL", key) > 0 for key in sorted(keys())] == [False, True]


def count_entries(server, indexes):
    with admin(server) as client:
        return sum(client.zcard(index) for index in indexes)


def test_listing_skips_and_removes_the_entries_of_expired_threads(saver, redis_server, keys):
    database = database_of(saver)
    database.commit([write(f"gone-{number}", frames(1)) for number in range(3000)])
    ask(redis_server, "DEL", *keys("*thread:*"))
    database.commit([write("gone-1", frames(1), "paused"), write("here", frames(1))])
    assert listed(database, "done", limit=1) == ["here"]
    assert listed(database) == ["gone-1", "here"]
    assert count_entries(redis_server, keys("*index")) == 4


def test_entries_of_expired_threads_do_not_pile_up_unlisted(connect, redis_server, keys):
    database = database_of(connect(redis_server.url, ttl_seconds=1000))
    for generation in range(20):
        ids = [f"{generation}-{number}" for number in range(1000)]
        database.commit([write(name, frames(1, mark=name)) for name in ids])
        ask(redis_server, "DEL", *keys("*thread:*"))
    assert count_entries(redis_server, keys("*index")) < 2 * 20 * 1000 / 5


def test_a_full_server_refuses_a_write_whole_and_can_be_pruned(connect, start):
    server, chain = start(), frames(3)
    database = database_of(connect(server.url))
    database.commit([write("t", chain, "running"), write("other", chain)])
    ask(server, "CONFIG", "SET", "maxmemory", 1)
    more = frames(3, chain[-1])
    for refused in write("t", more, "running"), write("t", more), write("new", chain):
        with pytest.raises(StorageError, match="OOM") as caught:
            database.commit([refused])
        assert not caught.value.transient
    assert stored(database, "t") == chain
    assert listed(database, "running") == ["t"]
    assert listed(database) == ["other", "t"]

    base = seal(Kind.BASE, name_of(chain[-1]), {})
    assert database.trim("t", 3, name_of(chain[-1]), base)
    assert database.delete("other", 0)
    ask(server, "CONFIG", "SET", "maxmemory", 0)
    assert database.commit([write("t", more)]) == [True]
    assert stored(database, "t") == [base, *more]


def test_a_write_that_fills_the_server_is_stored_whole(connect, start):
    server = start("--maxmemory", "8mb")
    database, chain = database_of(connect(server.url)), frames(70_000)
    assert database.commit([write("t", chain[:1])]) == [True]
    assert database.commit([write("t", chain[1:], "paused")]) == [True]
    assert stored(database, "t") == chain
    assert listed(database, "paused") == ["t"]


@pytest.mark.parametrize("field", ["head", "count", "row", "1", "2", "3"])
@pytest.mark.parametrize("damage", [None, b"", b"1", b"-5", b"9" * 30, b"nan", bytes(8)])
def test_a_damaged_or_missing_field_is_reported(saver, redis_server, keys, field, damage):
    for step in range(3):
        saver.put("t", step, {"same": "x" * 1000, "step": step})
    [key] = keys("*thread:t")
    ask(redis_server, *(("HDEL", key, field) if damage is None else ("HSET", key, field, damage)))
    for read in saver.get, saver.history:
        with pytest.raises(CorruptCheckpointError):
            read("t")
    assert listed(database_of(saver)) == ["t"]
    saver.delete_thread("t")
    assert keys() == []


@pytest.mark.parametrize("damage", [("HDEL", "head"), ("HSET", "count", "nan"), ("SET", "text")])
def test_a_damaged_thread_is_not_written_over(saver, redis_server, keys, damage):
    saver.put("t", 1, {})
    [key] = keys("*thread:t")
    ask(redis_server, damage[0], key, *damage[1:])
    with pytest.raises(CorruptCheckpointError):
        saver.put("t", 2, {})
    saver.put("u", 1, {})
    assert "u" in listed(database_of(saver))
    saver.delete_thread("t")
    assert saver.get("t") is None


def test_a_renewal_renews_the_ttl_of_the_thread_and_its_index(connect, redis_server, keys):
    database = database_of(connect(redis_server.url, ttl_seconds=3600))
    database.commit([write("t", frames(1), "running", owner="me")])
    index, thread = sorted(keys())
    for key in index, thread:
        ask(redis_server, "EXPIRE", key, 100)
    assert database.renew([("t", "me", 1000)]) == [True]
    assert 3500 < ask(redis_server, "TTL", thread) <= 3600 < ask(redis_server, "TTL", index)


def test_a_damaged_thread_does_not_stop_the_renewal_of_others(saver, redis_server, keys):
    database = database_of(saver)
    database.commit([write(name, frames(1), "running", owner="me") for name in "abc"])
    ask(redis_server, "SET", *keys("*thread:a"), "text")
    ask(redis_server, "HSET", *keys("*thread:b"), "row", "nan")
    assert database.renew([(name, "me", 1000) for name in "abc"]) == [False, False, True]


def test_a_page_is_whole_when_its_threads_share_a_bucket(saver):
    ids = [name for name in map("{:05}".format, range(20_000)) if bucket_number(name) in (3, 4)]
    database = database_of(saver)
    database.commit([write(name, frames(1)) for name in ids])
    for limit in 1, 2, 3, 100, len(ids), len(ids) + 1:
        assert listed(database, limit=limit) == ids[:limit]
        assert listed(database, "done", ids[6], limit) == ids[7 : 7 + limit]


def test_an_entry_that_is_not_text_does_not_keep_a_listing_going(saver, redis_server, keys):
    saver.put("t", 1, {})
    ask(redis_server, "ZADD", *keys("*index"), 0, b"*\0\xff", 0, b"*\0\xfe")
    assert listed(database_of(saver), limit=2) == listed(database_of(saver)) == ["t"]


def test_connecting_asks_for_the_clock_and_the_version_in_one_trip(connect, saver, proxy):
    saver.put("t", 1, {})
    database = database_of(connect(url_of(proxy.port)))
    requests = []
    proxy._take_trap = requests.append
    database.connect()
    assert [(b"TIME" in data, b"{schema}" in data) for data in requests] == [(True, True)]
