"""The commands on threads that were cancelled or handed over."""

from tests.cli.commands import at
from tests.operating.threads import stop
from tests.redis.servers import ask


def test_they_are_copied_verified_listed_pruned_and_deleted(yaab, file, place):
    with file.open() as saver:
        stop(saver, KeyboardInterrupt, "cancelled")
        stop(saver, SystemExit, "abandoned")
    assert yaab("copy", *at(file), *at(place, "--to-")).err == ""
    assert yaab("verify", *at(place), "--json").json["threads"] == 2
    for status in "cancelled", "abandoned":
        [row] = yaab("threads", *at(place), "--status", status, "--json").json
        assert (row["thread_id"], row["status"]) == (status, status)
    assert yaab("threads", *at(place), "--status=queued", "--json").json == []
    pruned = yaab("prune", *at(place), "--older-than=2999-01-01", "--json").json
    assert pruned["deleted"] == ["cancelled"]
    yaab("delete", *at(place), "abandoned")
    assert yaab("threads", *at(place), "--json").json == []


def test_they_keep_their_ttl(new_place, redis_server):
    place = new_place("redis")
    with place.open(ttl_seconds=3600) as saver:
        stop(saver, KeyboardInterrupt, "cancelled")
        stop(saver, SystemExit, "abandoned")
    keys = ask(redis_server, "KEYS", f"{place.options['prefix']}*thread:*")
    assert [3000 < ask(redis_server, "TTL", key) <= 3600 for key in keys] == [True, True]
