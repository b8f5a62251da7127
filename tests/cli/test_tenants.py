import re

import pytest

from tests.cli.commands import HOSTILE, at, does, is_plain
from tests.tenants.desk import ACME, ZETA, ids
from tests.tenants.desk import desk as desk_on


@pytest.fixture
def store(file):
    with file.open() as saver:
        app = desk_on(saver)
        for thread_id, labels in ("b", ACME), ("z", ZETA), ("c", ACME), ("a", ACME):
            app.invoke({"do": "ask", "text": thread_id}, thread_id=thread_id, labels=labels)
        desk_on(saver, "other").invoke({}, thread_id="plain")
    return at(file)[0]


def listed(outcome):
    return "".join(item["thread_id"] for item in outcome.json)


def next_page(outcome):
    return re.search("--after '(.*)'", outcome.err)[1]


def test_threads_are_filtered_ordered_and_paged(yaab, store):
    newest = ("threads", store, "--label", "tenant=acme", "--order=newest", "--json")
    first = yaab(*newest, "--limit=2")
    assert (listed(first), first.json[0]["labels"]) == ("ac", ACME)
    yaab("delete", store, "c")
    assert listed(yaab(*newest, "--after", next_page(first))) == "b"
    assert listed(yaab("threads", store, "--order=oldest", "--all", "--json")) == "bzaplain"
    assert listed(yaab("threads", store, "--graph=other", "--json")) == "plain"
    assert re.search(r"THREAD +LABELS\n.* a +tenant=acme\n", yaab("threads", store).out)
    assert re.search(r"labels: +tenant=zeta\n", yaab("show", store, "z").out)


def test_questions_are_listed_without_the_graph(yaab, store):
    first = yaab("questions", store, "--label=tenant=acme", "--limit=2", "--json")
    assert [(each["value"], each["node"]) for each in first.json] == [("a", "act"), ("b", "act")]
    assert listed(yaab("questions", store, "--after", next_page(first), "--json")) == "cz"
    assert yaab("questions", store, "--graph=other", "--json").json == []
    lines = yaab("questions", store, "--all").out.splitlines()
    assert len(lines) == 5
    assert lines[1].split()[2:] == ["-", "a", first.json[0]["id"], "act", "'a'"]


def test_submit_and_resume_give_labels(yaab, desk, file):
    desk("submit", does("ask"), "--thread=t", "--label", f"note={HOSTILE}=")
    desk("worker", "--once")
    assert "never changes" in desk("resume", "t", "--answer=1", "--label=note=x", code=1).err
    desk("resume", "t", "--answer=1", "--label=user=")
    assert yaab("threads", *at(file), "--json").json[0]["labels"] == {
        "note": f"{HOSTILE}=",
        "user": "",
    }
    assert is_plain(yaab("threads", *at(file)).out + yaab("show", *at(file), "t").out)


def test_delete_and_prune_take_labels_in_place_of_ids(yaab, store):
    assert "or --label" in yaab("delete", store, code=2).err
    assert "not both" in yaab("delete", store, "z", "--label=tenant=acme", code=2).err
    assert "NAME=VALUE" in yaab("delete", store, "--label=acme", code=2).err
    assert "one value" in yaab("delete", store, "--label=a=1", "--label=a=2", code=2).err
    pruned = yaab("prune", store, "--label=tenant=none", "--older-than=0s", "--json")
    assert pruned.json["deleted"] == []
    assert yaab("delete", store, "--label=tenant=acme", "--json").json == {"deleted": [*"abc"]}
    assert listed(yaab("threads", store, "--json")) == "plainz"


def test_a_copy_keeps_labels_and_brings_later_ones(yaab, store, file, place):
    target = at(place, "--to-")
    assert yaab("copy", store, *target, "--label=tenant=acme", "--json").json["copied"] == 3
    with file.open() as saver:
        desk_on(saver).invoke(thread_id="a", resume=1, labels={"user": "ann"})
    yaab("copy", store, *target)
    with place.open() as saver:
        assert ids(saver.questions(ACME)) == ["b", "c"]
        assert ids(saver.threads("done", labels={"user": "ann"})) == ["a"]
        assert ids(saver.threads(labels=ZETA)) == ["z"]
