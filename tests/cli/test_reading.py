import re
from datetime import datetime

import pytest

from tests.cli import shop
from tests.cli.commands import HOSTILE, at, is_plain
from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, siblings
from yaab.graph import Send


def kinds(outcome):
    return [(event["step"], event["event"]) for event in outcome.json]


def test_threads_are_listed_by_status_and_in_pages(yaab, orders):
    def listed(*options):
        return [row["thread_id"] for row in yaab("threads", *at(orders), "--json", *options).json]

    rows = yaab("threads", *at(orders), "--json").json
    assert [(row["status"], row["step"]) for row in rows] == [
        ("done", 7),
        ("failed", 4),
        ("paused", 2),
    ]
    assert datetime.fromisoformat(rows[0]["updated_at"]).tzinfo is not None
    assert listed("--status", "paused") == ["paused"]
    assert listed("--status", "abandoned") == []
    assert listed("--after", "done", "--limit", 1) == ["failed"]
    assert "there are more" in yaab("threads", *at(orders), "--limit", 2).err
    assert yaab("threads", *at(orders), "--limit", 3).err == ""


def test_all_goes_past_every_page(yaab, file):
    with file.open() as saver:
        for number in range(520):
            saver.put(f"{number:03}", 0, {})
    assert len(yaab("threads", *at(file), "--json").json) == 100
    assert yaab("threads", *at(file), "--all").out.count("\n") == 521
    assert yaab("verify", *at(file), "--json").json["threads"] == 520
    assert yaab("copy", *at(file), "new.db", "--json").json["copied"] == 520


def test_show_has_the_state_the_question_and_the_error(yaab, orders):
    paused = yaab("show", *at(orders), "paused", "--json").json
    assert (paused["status"], paused["next"]) == ("paused", ["approve"])
    assert [question["value"] for question in paused["interrupts"]] == ["Charge 129.90 EUR?"]
    assert paused["state"]["parcel"] == {"$type": "Parcel", "carrier": "post", "due": "2027-03-05"}
    assert "ConnectionError: the bank does not answer" in yaab("show", *at(orders), "failed").out
    early = yaab("show", *at(orders), "done", "--step", 1, "--json").json
    assert (early["step"], early["state"]["stage"]) == (1, "priced")
    assert "its newest is 7" in yaab("show", *at(orders), "done", "--step", 8, code=1).err


@pytest.mark.parametrize("command", ["show", "history", "diff", "view", "verify", "delete"])
def test_an_unknown_thread_is_an_error_that_spells_its_id(yaab, file, command, folder):
    file.open().close()
    outcome = yaab(command, *at(file), "user:bob@example.com", code=1)
    assert outcome.err == "yaab: there is no thread 'user:bob@example.com' in this store\n"
    assert not list(folder.glob("*.html"))


def test_history_tells_what_happened(yaab, orders):
    history = yaab("history", *at(orders), "done", "--json")
    assert kinds(history) == [
        *[(0, "started"), (1, "ran"), (2, "ran"), (2, "paused"), (3, "resumed")],
        *[(4, "ran"), (4, "failed"), (5, "continued"), (6, "ran"), (7, "ran")],
    ]
    assert history.json[4]["answers"] == [history.json[3]["interrupts"][0] | {"value": True}]
    fan_out = history.json[2]
    assert [task["node"] for task in fan_out["tasks"]] == ["check_stock", "check_fraud", "quote"]
    assert all(0 <= task["seconds"] <= fan_out["seconds"] for task in fan_out["tasks"])
    assert fan_out["retries"] == {"check_fraud": 2}
    assert {"path": "parcel.carrier", "old": "post", "new": "express"} in history.json[-1][
        "changes"
    ]
    last = yaab("history", *at(orders), "done", "--limit", 1).out.splitlines()[1:]
    assert re.fullmatch(r"7 .* ran +ship .* changed stage, parcel; done", "".join(last))


def test_history_knows_edits_forks_breakpoints_and_new_runs(yaab, file):
    with file.open() as saver:
        app = chain(a=Logs("a"), b=Logs("b")).compile(saver, interrupt_after=["a"])
        app.invoke({}, thread_id="t")
        app.update_state("t", {"note": 1})
        app.fork("t", to="fork")
        app.invoke(thread_id="t", resume=None)
        app.invoke({}, thread_id="t")
    assert [kind for _, kind in kinds(yaab("history", *at(file), "t", "--json"))] == [
        *["started", "ran", "paused", "edited", "resumed", "ran"],
        *["started", "ran", "paused"],
    ]
    assert [kind for _, kind in kinds(yaab("history", *at(file), "fork", "--json"))] == [
        "saved",
        "paused",
    ]


def test_history_counts_the_tasks_of_a_fan_out(yaab, file):
    graph = siblings(split=Logs("split")).add_node("work", Logs("work"))
    graph.add_conditional_edges("work", lambda state: "__end__")
    graph.add_node("fan", Logs("fan")).add_edge("__start__", "fan")
    graph.add_conditional_edges("fan", lambda state: [Send("work", {}) for _ in range(30)])
    with file.open() as saver:
        graph.compile(saver).invoke({}, thread_id="t")
    assert "work x30" in yaab("history", *at(file), "t").out


def test_a_subgraphs_question_and_its_siblings_show(yaab, file):
    inner = chain(first=Logs("first"), ask=Asks("inner?")).compile()
    with file.open() as saver:
        app = siblings(sub=inner, other=Logs("other")).compile(saver)
        app.invoke({}, thread_id="t")
        app.fork("t", to="answered")
        app.invoke(thread_id="answered", resume="fine")
    assert "answered 'fine'" in yaab("history", *at(file), "answered").out
    assert yaab("show", *at(file), "t", "--json").json["next"] == ["sub"]
    assert "asks 'inner?'" in yaab("history", *at(file), "t").out


def test_history_has_every_change_across_full_records(yaab, file):
    with file.open() as saver:
        counter(300).compile(saver).invoke({}, thread_id="t")
    events = yaab("history", *at(file), "t", "--json").json[1:]
    assert [event["changes"] for event in events] == [
        [{"path": "n", "old": n, "new": n + 1}] for n in range(300)
    ]


def test_diff_takes_two_steps_one_or_none(yaab, orders):
    def diff(*steps):
        return yaab("diff", *at(orders), "done", *steps).out.splitlines()

    assert diff() == [
        "step 6 -> step 7",
        "~ stage: 'paid' -> 'shipped'",
        "~ parcel.carrier: 'post' -> 'express'",
    ]
    assert diff(0) == ["nothing -> step 0", "+ log: []", "+ items: 2"]
    assert diff(3) == ["step 2 -> step 3: the state is the same"]
    assert "- total: Decimal(129.90)" in diff(1, 0)
    assert yaab("diff", *at(orders), "done", 4, 6, "--json").json == {
        "from": 4,
        "to": 6,
        "changes": [
            {"path": "log[1]", "new": "charged"},
            {"path": "stage", "old": "reviewed", "new": "paid"},
        ],
    }


def test_a_thread_can_be_read_while_it_runs(yaab, place):
    gate = Gate()
    with place.open() as saver:
        app = chain(first=Logs("first"), gate=gate).compile(saver)
        with gate.holding(app.invoke, {}, thread_id="t"):
            shown = yaab("show", *at(place), "t", "--json").json
            assert (shown["status"], shown["next"]) == ("running", ["gate"])
            assert kinds(yaab("history", *at(place), "t", "--json"))[-1] == (1, "ran")
            yaab("verify", *at(place))


@pytest.mark.parametrize(
    "snapshot",
    [{}, {"n": 1}, {"state": 5, "frontier": [1]}, {"status": 1, "questions": 2, "error": 3}],
)
def test_a_snapshot_that_is_no_graphs_is_read_too(yaab, file, snapshot):
    with file.open() as saver:
        saver.put("t", 0, {"state": {"a": 1}, "frontier": ["a"]})
        saver.put("t", 5, snapshot)
        saver.put("t", 6, {"state": {"a": 2}, "frontier": []})
    expected = snapshot.get("state", snapshot)
    assert yaab("show", *at(file), "t", "--step", 5, "--json").json["state"] == expected
    assert kinds(yaab("history", *at(file), "t", "--json")) == [(n, "saved") for n in (0, 5, 6)]
    assert yaab("diff", *at(file), "t", "--json").json["from"] == 5


def test_stored_text_cannot_act_on_a_terminal(yaab, file):
    def fail(state):
        raise Boom(HOSTILE)

    graph = chain(**{HOSTILE: Asks(HOSTILE), "fail": fail})
    with file.open() as saver:
        app = graph.compile(saver, name=HOSTILE)
        app.invoke({HOSTILE: {HOSTILE: shop.Parcel(HOSTILE, None)}}, thread_id=HOSTILE)
        with pytest.raises(Boom):
            app.invoke(thread_id=HOSTILE, resume=HOSTILE)
    for command, *rest in [
        ["threads"],
        ["show", HOSTILE],
        ["show", HOSTILE, "--step", 0],
        ["history", HOSTILE],
        ["diff", HOSTILE, 0],
        ["prune", "--keep-last", 1, "--dry-run"],
    ]:
        text = yaab(command, *at(file), *rest).out
        assert is_plain(text)
        assert r"\x1b[2J" in text
        assert is_plain(yaab(command, *at(file), *rest, "--json").out)
    assert yaab("show", *at(file), HOSTILE, "--json").json["state"]["log"] == [HOSTILE]
    assert is_plain(yaab("show", *at(file), f"{HOSTILE}?", code=1).err)


def test_an_error_is_shown_without_its_password_and_otherwise_whole(yaab, file):
    def fail(state):
        raise Boom("no postgresql://app:hunter2@db/x nor http://a:80/ for bob@example.com")

    with file.open() as saver, pytest.raises(Boom):
        chain(fail=fail).compile(saver).invoke({}, thread_id="t")
    for command, *options in [["show"], ["history"], ["history", "--json"], ["view", "-o", "-"]]:
        text = yaab(command, *at(file), "t", *options).out
        assert "postgresql://app:***@db/x nor http://a:80/ for bob@example.com" in text
        assert "hunter2" not in text
