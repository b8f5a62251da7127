"""`yaab check` lists what the new code could not continue."""

from tests.cli.commands import at
from tests.deploys.shops import SECOND, Cents, Dollars, pay, payment
from tests.graphs import Asks, chain, noop

HERE = "tests.cli.test_checking"


def migrating():
    return payment(Cents).compile(name="shop", **SECOND)


def renaming():
    return payment(Cents).compile(name="shop")


def chatting():
    return payment(Cents, noop).compile(name="shop", multi_turn=True)


def fill(saver):
    app = payment(Dollars).compile(saver, name="shop")
    app.invoke({"amount": 5}, thread_id="paused")
    app.submit({"amount": 5}, thread_id="queued")
    app.schedule("daily", "0 0 * * *", {"amount": 5})
    payment(Dollars, noop).compile(saver, name="shop").invoke({}, thread_id="done")
    chain(ask=Asks("?")).compile(saver, name="other").invoke({}, thread_id="another graph's")


def subjects(outcome):
    return sorted(each.get("thread_id") or each["schedule"] for each in outcome.json["problems"])


def test_it_lists_what_would_not_go_on_and_writes_nothing(yaab, place):
    with place.open() as saver:
        fill(saver)
        before = saver.threads()
        store = "--store", *at(place)
        assert yaab("check", f"{HERE}:migrating", *store).out == "2 threads checked, 0 problems\n"
        refused = yaab("check", f"{HERE}:renaming", *store, "--json", code=1)
        assert subjects(refused) == ["daily", "paused", "queued"]
        assert "done" in subjects(yaab("check", f"{HERE}:chatting", *store, "--json", code=1))
        assert saver.threads() == before


def test_it_finds_a_node_that_is_gone_and_a_newer_thread(yaab, file):
    with file.open() as saver:
        chain({}, old=Asks("?")).compile(saver, name="shop").invoke({}, thread_id="gone")
        payment(Cents).compile(saver, name="shop", version=3).invoke({}, thread_id="newer")
    printed = yaab("check", f"{HERE}:migrating", "--store", *at(file), code=1).out
    assert "thread 'gone' would not go on\n  thread 'gone' is waiting on node 'old'" in printed
    assert "is at version 3, and this code is only at version 2" in printed


def test_it_checks_the_threads_from_before_the_graph_had_a_name(yaab, file):
    with file.open() as saver:
        chain({}, old=Asks("?"), pay=pay).compile(saver).invoke({}, thread_id="ours")
        saver.put("bare", 0, {"state": {}, "frontier": ["old"], "retries": {}})
        chain(ask=Asks("?")).compile(saver).invoke({}, thread_id="another graph's")
    refused = yaab("check", f"{HERE}:migrating", "--store", *at(file), "--json", code=1)
    assert subjects(refused) == ["bare", "ours"]
