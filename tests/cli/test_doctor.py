"""`yaab doctor STORE`."""

import re

from benchmarks import servers
from tests.cli.commands import at
from tests.redis.servers import ask, url_of


def test_it_reports_a_stores_schema(yaab, place):
    with place.open() as saver:
        saver.put("t", 0, {})
    store = yaab("doctor", *at(place), "--json").json["store"]
    assert (store["kind"].lower(), store["schema"]) == (place.kind, store["latest_schema"])
    assert "up to date" in yaab("doctor", *at(place)).out


def test_it_reports_how_a_redis_server_can_lose_writes_and_makes_nothing(yaab):
    with servers.redis("--maxmemory-policy", "volatile-lru") as server:
        report = yaab("doctor", server.url).out
        assert re.search(r"can lose acknowledged writes: .*AOF.*appendonly yes", report)
        assert re.search(r"can lose acknowledged writes: .*volatile-lru.*noeviction", report)
        ask(server, "CONFIG", "SET", "appendonly", "yes", "maxmemory-policy", "noeviction")
        assert "no risk found" in yaab("doctor", server.url).out
        ask(server, "ACL", "SETUSER", "app", "on", ">hunter2", "~*", "+@all", "-info")
        report = yaab("doctor", url_of(server.port, "app:hunter2@")).out
        assert ("may not read" in report, "hunter2" in report) == (True, False)
        assert ask(server, "DBSIZE") == 0
    assert "cannot connect" in yaab("doctor", server.url, "--timeout=0.1", code=1).err


def test_it_reports_a_postgres_server_that_does_not_wait_for_its_disk(yaab, postgres_server):
    dsn = f"{postgres_server.dsn}?options=-csynchronous_commit%3Doff"
    for _ in range(2):
        store = yaab("doctor", dsn, "--table=never_made", "--json").json["store"]
        assert store["schema"] == 0
        assert any("synchronous_commit is off" in risk for risk in store["risks"])


def test_it_makes_no_file(yaab, folder):
    assert "no such file" in yaab("doctor", "postgres.db", code=1).err
    assert list(folder.iterdir()) == []
