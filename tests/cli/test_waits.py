"""The commands on a store, given threads with waits, messages and requests."""

import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel, SecretStr

from tests.background.helpers import let_pass, naps, reaches, receives
from tests.cli import desk as desk_module
from tests.cli.commands import HOSTILE, at, does, is_plain
from tests.cli.desk import DAY, Card
from tests.graphs import Asks, chain, noop, siblings
from tests.processes import run_python
from tests.waiting import PATIENCE
from yaab.graph import START, Limit, StateGraph


@pytest.fixture
def app(file):
    with file.open() as saver:
        yield desk_module.graph.compile(saver, name="desk")


@pytest.fixture
def told(yaab, file):
    """A thread's events, each with how its waits ended."""

    def tell(thread="t"):
        events = yaab("history", *at(file), thread, "--json").json
        return [
            " ".join([event["event"], *(each["outcome"] for each in event.get("endings", ()))])
            for event in events
        ]

    return tell


def test_history_tells_how_each_wait_ended(yaab, file, desk, app, told):
    desk("submit", does("sleep", "receive", "receive", "ask"), "--thread=t")
    desk("worker", "--once")
    for message in None, "hi", None, None:
        if message:
            app.send("t", "mail", message)
        else:
            let_pass(app, 2 * DAY)
        app.invoke(thread_id="t")
    assert told() == [
        *["queued", "started", "waiting", "woke slept", "waiting", "woke received"],
        *["waiting", "woke timed_out", "paused", "woke timed_out", "ran"],
    ]
    text = yaab("history", *at(file), "t").out
    for words in "sleeps until", "received 'hi' on 'mail'", "timed out on 'mail'", "'ok?' until":
        assert words in text
    assert "answered" not in text


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_message_that_came_first_is_told_with_its_step(file, told, durability):
    with file.open() as saver:
        graph = chain(ask=Asks("ok?"), take=receives("mail"), after=noop)
        app = graph.compile(saver, name="desk", durability=durability)
        app.invoke({}, thread_id="t")
        app.send("t", "mail", "early")
        app.invoke(thread_id="t", resume=True)
    assert told() == ["started", "paused", "resumed", "ran", "ran received", "ran"]


def test_a_timer_that_fires_beside_a_question_is_no_answer(yaab, file, told):
    with file.open() as saver:
        app = siblings(ask=Asks("ok?"), nap=naps(DAY)).compile(saver, name="desk")
        app.invoke({}, thread_id="t")
        let_pass(app, 2 * DAY)
        app.invoke(thread_id="t")
        app.submit(thread_id="t", resume=True)
        with app.worker():
            reaches(app, "t", "done")
    assert told() == ["started", "paused", "woke slept", "paused", "queued", "resumed", "ran"]


def test_a_wait_for_a_limit_is_no_timeout(yaab, file, told):
    graph = StateGraph().add_node("call", noop, limit=Limit("bank", rate=1, per=DAY))
    with file.open() as saver:
        app = graph.add_edge(START, "call").compile(saver, name="desk")
        app.invoke({}, thread_id="first")
        app.submit({}, thread_id="t")
        with app.worker():
            reaches(app, "t", "waiting")
        assert "call waits for the limit 'bank'\n" in yaab("show", *at(file), "t").out
        let_pass(app, 2 * DAY)
        app.invoke(thread_id="t")
    assert told() == ["queued", "started", "waiting", "woke", "ran"]


def test_history_tells_a_cancelled_run_from_a_dropped_request(yaab, file, app, told):
    app.invoke({"does": ["ask"]}, thread_id="t")
    app.cancel("t")
    app.invoke({}, thread_id="t")
    app.submit({}, thread_id="t")
    app.cancel("t")
    assert told() == [
        *["started", "paused", "cancelled closed", "started", "ran", "queued", "dropped"]
    ]
    cancelled = yaab("history", *at(file), "t", "--json").json[2]
    assert (cancelled["seconds"], cancelled["tasks"]) == (None, [])


def test_history_says_why_a_request_was_refused(yaab, file, app):
    class Stricter(BaseModel):
        amount: int

    app.submit({"amount": "many"}, thread_id="t")
    graph = StateGraph(Stricter).add_node("serve", noop).add_edge(START, "serve")
    with graph.compile(app.checkpointer, name="desk").worker():
        reaches(app, "t", "failed")
    queued, refused = yaab("history", *at(file), "t", "--json").json
    assert (queued["event"], refused["event"], refused["status"]) == ("queued", "refused", "failed")
    assert "amount" in refused["error"]


def test_the_inbox_is_shown_without_the_users_classes(yaab, file, app):
    [question] = app.invoke({"does": ["ask"]}, thread_id="t").interrupts
    card = Card(SecretStr("hunter2"))
    app.send("t", HOSTILE, card)
    app.submit({"card": card}, thread_id="t", delay=DAY)
    app.submit(thread_id="t", resume=HOSTILE)
    shown = yaab("show", *at(file), "t", "--json").json
    masked = {"$type": "Card", "number": "**********"}
    assert [(r["kind"], r.get("id"), r["value"]) for r in shown["requests"]] == [
        ("inputs", None, {"card": masked}),
        ("answer", question.id, HOSTILE),
    ]
    assert [(m["topic"], m["value"]) for m in shown["messages"]] == [(HOSTILE, masked)]
    assert shown["interrupts"][0]["deadline"] == app.get_state("t").wake_at.isoformat()
    assert "2 requests in the inbox; 1 message in" in yaab("threads", *at(file), "--waits").out

    text = run_python(f"""
import sys
from yaab.cli import main
main({["show", *at(file), "t"]!r})
print({{"pydantic", "tests.cli.desk", "yaab._run.step"}} & set(sys.modules))""")
    assert text.endswith("set()\n")
    assert text.count("number=SecretStr(**********)") == 2
    assert is_plain(text)


def test_they_are_copied_verified_pruned_and_deleted(yaab, file, app, place, on_desk):
    app.invoke({"does": ["receive"]}, thread_id="waiting")
    app.send("waiting", "mail", "hi")
    for thread in "queued", "cancelled", "deleted":
        app.submit({}, thread_id=thread)
    app.cancel("cancelled")
    assert yaab("copy", *at(file), *at(place, "--to-"), "--json").json["copied"] == 4
    assert yaab("copy", *at(file), *at(place, "--to-"), "--json").json["already_there"] == 4
    listed = yaab("threads", *at(place), "--waits", "--json").json
    assert [(row["status"], *list(row)[4:]) for row in listed] == [
        ("cancelled",),
        ("queued", "requests"),
        ("queued", "requests"),
        ("waiting", "waits", "messages"),
    ]
    pruned = yaab("prune", *at(place), "--older-than=2999-01-01", "--json").json
    assert pruned["deleted"] == ["cancelled"]
    yaab("delete", *at(place), "deleted")
    yaab("prune", *at(place), "--keep-last=1")
    assert on_desk(place)("worker", "--once").out.count(": done") == 2
    yaab("prune", *at(place), "--keep-last=1")
    assert yaab("verify", *at(place), "--json").json["threads"] == 2
    assert yaab("show", *at(place), "waiting", "--json").json["state"]["log"] == ["hi"]


def test_verify_finds_a_damaged_inbox(yaab, file, app):
    app.submit({}, thread_id="t")
    with closing(sqlite3.connect(*file.arguments, timeout=PATIENCE)) as database, database:
        database.execute("UPDATE yaab_inbox SET body = x'00'")
    assert "in the inbox, entry " in yaab("verify", *at(file), code=1).out
    assert "inbox of thread 't' is damaged" in yaab("show", *at(file), "t").err
