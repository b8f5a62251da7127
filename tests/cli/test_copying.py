from itertools import product

import pytest

from tests.cli import shop
from tests.cli.commands import SHOP, at
from tests.graphs import Gate, Logs, chain, counter
from tests.operating.damage import replace_record
from tests.redis.servers import ask
from tests.stores import DURABLE
from tests.upstream import programs
from tests.upstream.dumps import DUMPS, restore
from yaab.cli import copying


@pytest.fixture
def copy(yaab):
    def run(source, target, *rest, code=0):
        (store, *options), (to, *to_options) = at(source), at(target, "--to-")
        return yaab("copy", store, to, *rest, *options, *to_options, "--json", code=code)

    return run


def history(place, thread_id):
    with place.open() as saver:
        return saver.history(thread_id)


@pytest.mark.parametrize(("origin", "home"), list(product(DURABLE, DURABLE)))
def test_threads_arrive_whole_and_go_on(yaab, copy, new_place, origin, home):
    source, target = shop.fill(new_place(origin)), new_place(home)
    assert copy(source, target).json == {"copied": 3, "already_there": 0, "skipped": []}
    for thread_id in ("paused", "failed", "done"):
        assert history(target, thread_id) == history(source, thread_id)
    rows = yaab("threads", *at(target), "--json").json
    assert [row["status"] for row in rows] == ["done", "failed", "paused"]
    resumed = yaab("resume", SHOP, "paused", "--answer=true", "--json", "--store", *at(target))
    assert resumed.json["state"]["log"] == ["in stock", "charged"]
    assert copy(source, target).json == {"copied": 0, "already_there": 3, "skipped": []}
    assert yaab("show", *at(source), "paused", "--json").json["status"] == "paused"


def test_a_second_copy_adds_the_newer_steps(yaab, copy, file, place):
    copy(shop.fill(file), place)
    yaab("resume", SHOP, "failed", "--store", *at(file))
    assert copy(file, place).json == {"copied": 1, "already_there": 2, "skipped": []}
    assert history(place, "failed") == history(file, "failed")


def test_a_pruned_thread_is_copied_and_goes_on(yaab, copy, file, place):
    yaab("prune", *at(shop.fill(file)), "--keep-last=1")
    assert copy(file, place).json["copied"] == 3
    assert copy(file, place).json["already_there"] == 3
    yaab("resume", SHOP, "paused", "--answer=true", "--store", *at(place))
    yaab("verify", *at(place))
    assert [step for step, _ in history(place, "paused")] == [2, 3, 4, 5, 6]


def test_steps_that_were_put_out_of_order_are_found_in_the_copy(yaab, copy, file, place):
    with file.open() as saver:
        for steps in (range(20), [3]):
            for step in steps:
                saver.put("t", step, {"round": len(steps)})
            copy(file, place)
    assert yaab("show", *at(place), "t", "--step=3", "--json").json["state"] == {"round": 1}


def test_a_long_thread_arrives_in_several_commits(copy, file, place, monkeypatch):
    monkeypatch.setattr(copying, "_COMMIT_BYTES", 500)
    with file.open() as saver:
        counter(100).compile(saver).invoke({}, thread_id="t")
    assert copy(file, place).json["copied"] == 1
    assert history(place, "t") == history(file, "t")
    with place.open() as saver:
        assert [(thread.status, thread.step) for thread in saver.threads()] == [("done", 100)]


def test_another_thread_with_the_same_id_is_not_overwritten(copy, file, place):
    with place.open() as saver:
        saver.put("done", 0, {"mine": True})
    report = copy(shop.fill(file), place, code=1).json
    assert (report["copied"], [entry["thread_id"] for entry in report["skipped"]]) == (2, ["done"])
    assert history(place, "done") == [(0, {"mine": True})]


def test_a_damaged_thread_is_skipped(copy, file, place):
    with place.open() as saver:
        counter(5).compile(saver).invoke({}, thread_id="t")
    replace_record(shop.fill(place), 2, b"junk")
    report = copy(place, file, code=1).json
    assert report["copied"] == 3
    assert [entry["thread_id"] for entry in report["skipped"]] == ["t"]
    assert history(file, "t") == []


def test_a_mistyped_id_makes_no_target(copy, file, new_place, folder):
    shop.fill(file)
    before = set(folder.iterdir())
    assert "no thread 'dnoe'" in copy(file, new_place("sqlite"), "paused", "dnoe", code=1).err
    assert set(folder.iterdir()) == before


def test_a_running_thread_arrives_abandoned_with_a_warning(copy, file, place):
    gate = Gate()
    with file.open() as saver, place.open() as target:
        app = chain(first=Logs("first"), gate=gate).compile(saver)
        with gate.holding(app.invoke, {}, thread_id="t"):
            assert "is being run" in copy(file, place).err
        assert [thread.status for thread in target.threads()] == ["abandoned"]


def test_a_copy_expires_only_if_it_is_asked_to(copy, file, new_place, redis_server):
    def seconds_left(place):
        keys = ask(redis_server, "KEYS", f"{place.options['prefix']}*thread:*")
        return [ask(redis_server, "TTL", key) for key in keys]

    expiring, lasting = new_place("redis"), new_place("redis")
    copy(shop.fill(file), expiring, "--to-ttl=2h")
    copy(expiring, lasting)
    assert [6000 < seconds <= 7200 for seconds in seconds_left(expiring)] == [True] * 3
    assert seconds_left(lasting) == [-1] * 3


def test_upstreams_threads_are_converted(copy, place, file):
    restore(place, DUMPS["upstream"])
    ids = sorted({row[0] for row in DUMPS["upstream"]["sqlite"]["rows"]} - {"not finite"})
    assert copy(place, file).json["copied"] >= len(ids)
    assert copy(place, file).json["copied"] == 0
    assert [history(file, name) for name in ids] == [history(place, name) for name in ids]
    with file.open() as saver:
        result = programs.diamond().compile(saver).invoke(thread_id="diamond", resume="yes")
    assert result.state["log"] == ["draft", "check", "yes", "paid yes"]


def test_a_thread_that_went_on_from_upstreams_is_copied_with_a_warning(copy, file, place):
    restore(file, DUMPS["upstream"])
    with file.open() as saver:
        programs.approval().compile(saver).invoke(thread_id="paused", resume="yes")
    assert "without the steps that upstream stored" in copy(file, place, "paused").err
    assert history(place, "paused") == history(file, "paused")[1:]
