"""Wake-ups through poolers, clusters, TLS, ACLs and outages."""

import logging
import re
from pathlib import Path

import pytest

from benchmarks import servers
from tests.postgres.servers import dsn_of, pgbouncer, sql
from tests.processes import run_python
from tests.proxy import Proxy
from tests.redis.servers import Authority, ask, redis_cluster, tls_port, url_of  # noqa: F401
from tests.signals.hearing import Ear, assert_reaches, hears, listening, pass_marker
from tests.stores import SERVED, Place
from tests.waiting import until
from yaab._storage.broadcast import listener

GAVE_UP = "cannot listen for wake-ups"


def postgres_at(dsn, table="signals"):
    return Place("postgres", "PostgresSaver", (dsn,), {"table": table})


def redis_at(url, **options):
    return Place("redis", "RedisSaver", (url,), options)


def place_at(kind, port):
    return postgres_at(dsn_of(port)) if kind == "postgres" else redis_at(url_of(port))


@pytest.mark.parametrize("kind", SERVED)
def test_the_listener_comes_back_after_a_restart(kind, stack, signals_at):
    server = stack.enter_context(getattr(servers, kind)())
    sender, receiver = (signals_at(place_at(kind, server.port)) for _ in range(2))
    assert_reaches(sender, receiver)
    ear = Ear(receiver, "work")
    server.stop()
    until(lambda: ear.count == 1)
    assert receiver.poll_seconds == 0.1
    server.start()
    until(lambda: ear.count == 2)
    assert_reaches(sender, receiver)


@pytest.mark.parametrize("kind", SERVED)
def test_a_connection_that_falls_silent_is_found_out(kind, request, stack, signals_at, monkeypatch):
    port = request.getfixturevalue(f"{kind}_server").port
    place_at(kind, port).open().close()  # Making the tables may take longer than the timeout below.
    proxy = stack.enter_context(Proxy(port))
    receiver = signals_at(place_at(kind, proxy.port), timeout=1)
    listening(receiver)
    monkeypatch.setattr(listener, "QUIET_SECONDS", 0)
    proxy.stall()
    until(lambda: not hears(receiver))
    monkeypatch.undo()
    proxy.resume()
    until(lambda: hears(receiver))


EXITS = """
from yaab.graph import RedisSaver
signals = RedisSaver({url!r}, timeout=3600).storage.signals
signals.subscribe("work", lambda: None)
signals.announce("work")
"""


def test_a_silent_server_does_not_hold_up_the_exit(redis_server):
    with Proxy(redis_server.port) as proxy:
        proxy.stall()
        run_python(EXITS.format(url=url_of(proxy.port)))
        assert proxy.holding.is_set()


def test_behind_a_transaction_pooler_it_polls_and_leaves_nothing_listening(
    postgres_server, stack, signals_at, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "yaab.savers")
    direct = signals_at(postgres_at(postgres_server.dsn, "pooled"))
    listening(direct)
    monkeypatch.setattr(listener, "PROBE_SECONDS", 0.2)
    dsn = dsn_of(stack.enter_context(pgbouncer(postgres_server)), user="postgres:open%20sesame")
    pooled = signals_at(postgres_at(dsn, "pooled"))
    ear = Ear(pooled, "work")
    until(lambda: GAVE_UP in caplog.text)
    assert (pooled.poll_seconds, ear.count) == (0.1, 0)
    ear.unsubscribe()
    until(lambda: sql(dsn, "SELECT pg_listening_channels();" * 4) == "")
    assert_reaches(pooled, direct)


def test_a_postgres_store_is_known_by_its_tables_and_not_by_their_spelling(
    postgres_server, signals_at
):
    dsn = postgres_server.dsn
    receiver = signals_at(postgres_at(dsn, "acme.spelt"))
    by_path = signals_at(postgres_at(f"{dsn}?options=-csearch_path%3Dacme", "spelt"))
    neighbour = signals_at(postgres_at(dsn, "spelt"))
    [ear], [theirs] = listening(receiver, "work"), listening(neighbour, "work")
    signals_at(postgres_at(dsn, "public.spelt")).announce("work")
    until(lambda: theirs.count)
    pass_marker(by_path, receiver)
    assert ear.count == 0


def test_the_databases_of_a_redis_server_do_not_wake_each_other(redis_server, signals_at):
    first, second = (redis_at(url_of(redis_server.port).replace("/0", db)) for db in ("/1", "/2"))
    receiver = signals_at(first)
    [ear], [theirs] = listening(receiver, "work"), listening(signals_at(second), "work")
    signals_at(second).announce("work")
    until(lambda: theirs.count)
    pass_marker(signals_at(first), receiver)
    assert ear.count == 0


def test_every_node_of_a_cluster_hears(redis_cluster, signals_at):  # noqa: F811
    everyone = [signals_at(redis_at(node.url, prefix="signals")) for node in redis_cluster.nodes]
    for number, receiver in enumerate(everyone):
        assert_reaches(everyone[number - 1], receiver)


def test_another_node_stands_in_for_the_one_in_the_url(redis_cluster, signals_at):  # noqa: F811
    with Proxy(redis_cluster.nodes[0].port) as proxy:
        receiver = signals_at(redis_at(url_of(proxy.port), prefix="standing in"))
        [ear] = listening(receiver, "work")
    until(lambda: ear.count >= 2)  # For the loss, and for the new connection.
    assert_reaches(signals_at(redis_at(redis_cluster.url, prefix="standing in")), receiver)


def test_tls_and_the_documented_acl_rules_suffice_and_fewer_rules_cost_only_time(
    tmp_path, stack, signals_at, caplog
):
    caplog.set_level(logging.INFO, "yaab.savers")
    authority = Authority(tmp_path)
    arguments = authority.server_arguments(authority.issue("server", "IP:127.0.0.1"))
    server = stack.enter_context(servers.redis(*arguments))
    page = (Path(__file__).parents[2] / "docs/redis.md").read_text()
    ask(server, *re.search(r"```text\n(ACL SETUSER.*?)```", page, re.DOTALL)[1].split())
    url = url_of(tls_port(server), "yaab:secret@", "rediss", ssl_ca_certs=authority.certificate)
    place = redis_at(url)
    sender, receiver = signals_at(place), signals_at(place)
    ears = listening(receiver, *map(str, range(5000)))  # Enough for several TLS records.
    for number in range(5000):
        sender.announce(str(number))
    until(lambda: all(ear.count for ear in ears))
    assert ask(server, "ACL", "LOG") == []

    ask(server, "ACL", "SETUSER", "yaab", "resetchannels")
    until(lambda: GAVE_UP in caplog.text)
    assert receiver.poll_seconds == 0.1
    with place.open() as saver:
        saver.storage.signals.announce("work")
        saver.put("t", 0, {"n": 1})
        assert saver.get("t") == (0, {"n": 1})
    ask(server, "ACL", "SETUSER", "yaab", "allchannels")
    assert_reaches(sender, receiver)
