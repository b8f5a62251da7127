"""Redis Cluster."""

import asyncio
import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio

from benchmarks.servers import HOST
from tests.graphs import counter, states
from tests.redis.frames import database_of, frames, listed, stored, write
from tests.redis.servers import ask, cluster, url_of
from tests.waiting import PATIENCE, until
from yaab._reference.frame import Kind, name_of, seal
from yaab.exceptions import StorageError

ODD = ["", "{", "}", "{}", "{a}", "{a}b", "a{b}", "}{", "*", ":", "a:b", "%7B", "é😀", "}thread:x"]


@pytest.fixture
def saver(connect, redis_cluster):
    return connect(redis_cluster.url)


def errors(node, code):
    for line in ask(node, "INFO", "errorstats").decode().splitlines():
        if line.startswith(f"errorstat_{code}:"):
            return int(line.partition("=")[2])
    return 0


def test_upstreams_keys_are_found_on_every_node(connect, redis_cluster, prefix):
    ids = sorted({*ODD, *map(str, range(4000))})
    with redis.RedisCluster.from_url(redis_cluster.url) as client:
        writes = client.pipeline()
        for key in [f"{prefix}ab:other", *(f"{prefix}[a]*:{thread_id}" for thread_id in ids)]:
            writes.hset(key, 0, "blob")
        writes.execute()
    saver = connect(redis_cluster.url, prefix=f"{prefix}[a]*")
    assert database_of(saver).upstream_ids() == ids


def test_odd_ids_and_prefixes_work_and_stay_apart(connect, redis_cluster, prefix):
    savers = {ending: connect(redis_cluster.url, prefix=prefix + ending) for ending in ODD}
    for ending, saver in savers.items():
        for thread_id in ODD:
            saver.put(thread_id, 1, {"who": [ending, thread_id]})
    for ending, saver in savers.items():
        assert listed(database_of(saver), "done") == sorted(ODD)
        for thread_id in ODD:
            assert saver.history(thread_id) == [(1, {"who": [ending, thread_id]})]
            saver.delete_thread(thread_id)
    assert [key[-8:] for key in redis_cluster.keys(f"{prefix}*")] == [b"{schema}"] * len(ODD)


def test_concurrent_runs_spread_over_the_nodes_with_few_redirects(saver, redis_cluster, prefix):
    app = counter(5).compile(saver)
    saver.get("first"), saver.get("second"), saver.get("third")
    moved = sum(errors(node, "MOVED") for node in redis_cluster.nodes)

    async def run_all():
        return await asyncio.gather(*(app.ainvoke({}, thread_id=str(n)) for n in range(300)))

    assert {result.state["n"] for result in asyncio.run(run_all())} == {5}
    assert all(len(ask(node, "KEYS", f"{prefix}*thread:*")) > 60 for node in redis_cluster.nodes)
    assert sum(errors(node, "MOVED") for node in redis_cluster.nodes) == moved


def test_writes_to_one_thread_keep_their_order_through_redirects(saver, redis_cluster):
    for node in redis_cluster.nodes:
        ask(node, "SCRIPT", "FLUSH")
    chain, rival = frames(2), frames(1, mark="rival")
    turns = [chain[:1], rival, chain[1:]]
    batch = [write(str(number), turn) for number in range(30) for turn in turns]
    assert database_of(saver).commit(batch) == [True, False, True] * 30


def test_pages_merge_the_nodes_in_order(saver):
    database, ids = database_of(saver), sorted(str(number) for number in range(1000))
    database.commit([write(name, frames(1), "done" if int(name) % 7 else "paused") for name in ids])
    for status, expected in (None, ids), ("paused", [name for name in ids if int(name) % 7 == 0]):
        found = listed(database, status, limit=37)
        while page := listed(database, status, found[-1], 37):
            found += page
        assert found == expected


def test_trim_and_delete_reach_each_node_and_upstreams_key(saver, redis_cluster, prefix):
    database, chain = database_of(saver), frames(4)
    base = seal(Kind.BASE, name_of(chain[2]), {})
    for thread_id in [*ODD, *"abcdef"]:
        key = f"{prefix}:{thread_id}"
        owner = redis_cluster.owner_of(redis_cluster.slot_of(key))
        ask(owner, "HSET", key, 7, base64.b64encode(b"old"))
        assert database.read([(thread_id, None, False)]) == [([b"old"], 7, 0, 0)]
        database.commit([write(thread_id, chain)])
        assert not database.trim(thread_id, 3, name_of(chain[1]), base)
        assert database.trim(thread_id, 3, name_of(chain[2]), base)
        assert stored(database, thread_id) == [base, chain[3]]
        assert database.read([(thread_id, 2, False)])[0][0] == []
        assert not database.delete(thread_id, name_of(chain[2]))
        assert ask(owner, "EXISTS", key)
        assert database.delete(thread_id, name_of(chain[3]))
    assert redis_cluster.keys(f"{prefix}*") == [f"{prefix}{{schema}}".encode()]


@pytest.mark.parametrize("ttl_seconds", [None, 10**9])
@pytest.mark.parametrize("first", ["index", "thread:t"])
def test_a_run_goes_on_while_its_slot_migrates(connect, redis_cluster, prefix, first, ttl_seconds):
    saver = connect(redis_cluster.url, ttl_seconds=ttl_seconds)
    # The saver uses its own database in the background, to look for cancels.
    database = database_of(connect(redis_cluster.url, ttl_seconds=ttl_seconds))

    def migrate():
        [key] = redis_cluster.keys(f"{prefix}*{first}")
        with redis_cluster.migrating(redis_cluster.slot_of(key)) as move:
            yield
            move(key)
            yield
            [row] = database.threads("running", None, 9)
            assert database.renew([("t", row[2], 60_000)]) == [True]
            yield
            move(*set(redis_cluster.keys(f"{prefix}{{[0-9]*")) - {key})
            yield

    stages = migrate()
    app = counter(7, lambda state: next(stages, None)).compile(saver)
    assert app.invoke({}, thread_id="t").state["n"] == 7
    assert [state["n"] for state in states(saver, "t")] == list(range(8))
    assert listed(database, "done") == ["t"]


def test_a_change_of_status_waits_until_thread_and_index_are_together(saver, redis_cluster, prefix):
    saver.put("t", 1, {})
    [key] = redis_cluster.keys(f"{prefix}*thread:t")
    slot = redis_cluster.slot_of(key)
    source = redis_cluster.owner_of(slot)
    redirected = errors(source, "ASK")
    with ThreadPoolExecutor(1) as pool:
        with redis_cluster.migrating(slot) as move:
            move(key)
            pausing = pool.submit(saver.put, "t", 2, {"frontier": ["a"]})
            until(lambda: errors(source, "ASK") > redirected + 1)
            assert not pausing.done()
        pausing.result(PATIENCE)
    assert listed(database_of(saver), "paused") == ["t"]
    assert listed(database_of(saver), "done") == []


def test_a_slot_that_is_being_migrated_holds_up_only_its_own_threads(
    connect, redis_cluster, prefix
):
    database, chain = database_of(connect(redis_cluster.url)), frames(2)
    database.commit([write("t", chain[:1])])
    [key] = redis_cluster.keys(f"{prefix}*thread:t")
    batch = [write("a", chain), write("t", chain[1:], "paused"), write("z", chain)]
    with redis_cluster.migrating(redis_cluster.slot_of(key)) as move:
        move(key)
        assert database.commit(batch) == [True, None, True]
    assert database.commit(batch) == [True] * 3
    assert listed(database, "paused") == ["t"]


def test_a_user_who_may_not_see_the_map_follows_redirects(connect, redis_cluster, prefix):
    for node in redis_cluster.nodes:
        ask(node, "ACL", "SETUSER", prefix, "on", ">secret", "~*", "+@all", "-cluster")
    saver = connect(url_of(redis_cluster.nodes[0].port, f"{prefix}:secret@"))
    for thread_id in ODD:
        saver.put(thread_id, 1, {})
    assert listed(database_of(saver)) == sorted(ODD)


def test_a_cluster_client_lends_its_nodes(connect, saver, redis_cluster):
    saver.put("t", 1, {})
    port = redis_cluster.nodes[1].port
    with redis.RedisCluster(HOST, port) as blocking:
        for client in blocking, redis.asyncio.RedisCluster(HOST, port):
            assert connect(redis_cluster.url, client=client).get("t") == (1, {})


def test_a_cluster_has_only_database_0(connect, redis_cluster):
    with pytest.raises(StorageError, match=r"not allowed in cluster mode|out of range"):
        connect(redis_cluster.url.replace("/0", "/1")).get("t")


def test_the_loss_of_the_node_in_the_url_is_survived(connect):
    with cluster(lambda: ("--repl-diskless-sync-delay", "0")) as made:
        seed, replica = made.nodes[0], made.add_node()
        until(lambda: seed.id in ask(replica, "CLUSTER", "NODES"))
        ask(replica, "CLUSTER", "REPLICATE", seed.id)
        made.settle()
        saver, ids = connect(made.url), sorted(str(number) for number in range(30))
        for thread_id in ids:
            saver.put(thread_id, 1, {})
        until(lambda: ask(replica, "DBSIZE") == ask(seed, "DBSIZE"))

        seed.stop(crash=True)
        ask(replica, "CLUSTER", "FAILOVER", "TAKEOVER")
        for thread_id in ids:
            saver.put(thread_id, 2, {})
        assert all(saver.history(thread_id) == [(1, {}), (2, {})] for thread_id in ids)

        ask(replica, "CLUSTER", "DELSLOTS", 0)
        until(lambda: b"cluster_state:fail" in ask(replica, "CLUSTER", "INFO"))
        impatient = connect(replica.url, timeout=0.5)
        with pytest.raises(StorageError, match=r"CLUSTERDOWN.*gave up"):
            impatient.get("t")
