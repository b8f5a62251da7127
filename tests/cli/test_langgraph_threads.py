"""The commands on the threads of LangGraphSaver."""

import json
import pickle
from contextlib import contextmanager
from datetime import date
from typing import TypedDict

import pytest

from tests.cli.commands import HOSTILE, SHOP, at, is_plain
from tests.langgraph_import.programs import (
    answer,
    contents,
    refund,
    refund_graph,
    serializer,
    start,
    their_saver,
    turn_log,
)
from tests.langgraph_saver.helpers import checkpointer_on, config, echo_graph, echoes, put
from tests.operating.damage import replace_record
from tests.processes import run_python


@contextmanager
def checkpointer_at(place):
    with place.open() as saver:
        yield checkpointer_on(saver, serde=serializer())


def fill(place):
    """The thread "done" has had one refund. "t" has too, and waits for approval of another."""
    with checkpointer_at(place) as checkpointer:
        refund(graph := refund_graph(checkpointer), "done")
        refund(graph)
        start(graph)
        return graph.get_state(config())


def finish(place):
    with checkpointer_at(place) as checkpointer:
        answer(graph := refund_graph(checkpointer))
        answer(graph)
        return graph.get_state(config()).values["log"]


def test_threads_and_show_agree_with_langgraph(yaab, place):
    theirs = fill(place)
    [interrupt] = theirs.interrupts
    asked = [{"id": interrupt.id, "node": "review", "value": "Pay 12.50?"}]
    listed = yaab("threads", *at(place), "--graph=langgraph", "--waits", "--json").json
    assert [(each["thread_id"], each["status"], each.get("interrupts")) for each in listed] == [
        ("done", "done", None),
        ("t", "paused", asked),
    ]
    shown = yaab("show", *at(place), "t", "--json").json
    assert shown["checkpoint_id"] == theirs.config["configurable"]["checkpoint_id"]
    assert (shown["status"], shown["next"], shown["interrupts"]) == ("paused", ["review"], asked)
    assert shown["state"].keys() == theirs.values.keys()
    assert shown["state"]["messages"] == [
        {"$type": type(message).__name__, "content": message.content, "id": message.id}
        for message in theirs.values["messages"]
    ]
    assert "  price: Price(amount=Decimal('12.50'))\n" in yaab("show", *at(place), "t").out


def test_history_diff_and_view_follow_the_checkpoints(yaab, file, folder):
    fill(file)
    events = yaab("history", *at(file), "done", "--json").json
    assert [(each["event"], sorted(task["node"] for task in each["tasks"])) for each in events] == [
        ("started", []),
        ("ran", ["__start__"]),
        ("ran", ["quote"]),
        ("paused", []),
        ("ran", ["audit", "check", "check", "check", "review"]),
        ("ran", ["pay"]),
    ]
    paying = {change["path"]: change["new"] for change in events[-1]["changes"]}
    assert paying.pop("messages[1]")["content"] == "Refunded."
    assert paying == {"paid": 1, "log": ["pay"]}
    changes = [
        c for each in yaab("history", *at(file), "t", "--json").json for c in each["changes"]
    ]
    assert [item for c in changes if c["path"] == "log" for item in c["new"]] == turn_log(2)[:7]

    difference = yaab("diff", *at(file), "done", "--json").json
    assert (difference["from"], difference["to"]) == (events[-2]["step"], events[-1]["step"])
    assert [each["path"] for each in difference["changes"]] == [
        *("log.writes[5]", "messages[1]", "paid")
    ]
    earlier = yaab("show", *at(file), "done", f"--step={events[-2]['step']}", "--json").json
    assert (earlier["checkpoint_id"], earlier["next"]) == (events[-2]["checkpoint_id"], ["pay"])
    assert "Pay 12.50?" in yaab("view", *at(file), "t", "-o", "-").out


def test_a_branch_is_compared_with_its_own_parent(yaab, file):
    with checkpointer_at(file) as checkpointer:
        for number, parent in (1, None), (2, 1), (3, 1):
            put(checkpointer, number, {"n": number}, parent)
    changes = [{"path": "n", "old": 1, "new": 3}]
    assert yaab("history", *at(file), "t", "--json").json[-1]["changes"] == changes
    assert yaab("diff", *at(file), "t", "--json").json["changes"] == changes


def test_an_imported_thread_keeps_its_times_and_its_question(yaab, file):
    from yaab.langgraph import import_threads

    with their_saver("SqliteSaver") as source, checkpointer_at(file) as checkpointer:
        put(source, 1, {"n": 1}, thread_id="old")
        start(refund_graph(source))
        import_threads(source, checkpointer)
    [event] = yaab("history", *at(file), "old", "--json").json
    assert event["created_at"].startswith("2026-01-01T00:00:00")
    [question] = yaab("show", *at(file), "t", "--json").json["interrupts"]
    assert question["value"] == "Pay 12.50?"


def test_a_failure_is_shown_and_a_join_is_next_only_once_it_is_complete(yaab, file):
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        n: int

    def fail(state):
        raise OSError("no postgresql://me:hunter2@db/x")

    builder = StateGraph(State).add_node(fail).add_edge(START, "a").add_edge(START, "b")
    for name in ("a", "b", "c"):
        builder.add_node(name, lambda state: None)
    builder.add_edge("b", "c").add_edge(["a", "c"], "fail")
    with checkpointer_at(file) as checkpointer, pytest.raises(OSError, match="hunter2"):
        # Otherwise LangGraph adds to the join's set while the checkpoint is being saved.
        builder.compile(checkpointer).invoke({"n": 1}, config(), durability="sync")
    shown = yaab("show", *at(file), "t", "--json").json
    assert shown["next"] == ["fail"]
    assert shown["error"] == "fail: OSError('no postgresql://me:***@db/x')"
    *_, last, failure = yaab("history", *at(file), "t", "--json").json
    assert [task["node"] for task in last["tasks"]] == ["c"]
    assert failure["error"] == shown["error"]


def test_values_are_shown_without_loading_them(yaab, file, monkeypatch):
    import numpy
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
    from pydantic import SecretStr

    values = {
        "array": numpy.zeros((2, 3), "<f4"),
        "day": date(2027, 3, 1),
        "keys": {1: b"x"},
        "pickled": range(3),
        "secrets": [SecretStr("hunter2")],
        HOSTILE: {HOSTILE},
    }
    with file.open() as saver:
        put(checkpointer_on(saver, serde=JsonPlusSerializer(pickle_fallback=True)), 1, values)
    monkeypatch.delattr(pickle, "loads")
    shown = yaab("show", *at(file), "t").out
    assert is_plain(shown)
    assert shown.splitlines()[-5:] == [
        "  array: ndarray(dtype='<f4', shape=[2, 3])",
        "  day: date(2027, 3, 1)",
        "  keys: {1: b'x'}",
        f"  pickled: Serialized(type='pickle', size={len(pickle.dumps(range(3)))})",
        "  secrets: [SecretStr(**********)]",
    ]
    assert "hunter2" not in yaab("history", *at(file), "t", "--json").out


def test_a_serializer_that_hides_everything_breaks_no_command(yaab, file):
    class Reversing:
        def dumps_typed(self, value):
            kind, data = serializer().dumps_typed(value)
            return f"{kind}+reversed", data[::-1]

        def loads_typed(self, stored):
            return serializer().loads_typed((stored[0].partition("+")[0], stored[1][::-1]))

    with file.open() as saver:
        start(refund_graph(checkpointer_on(saver, serde=Reversing())))
    for command in ("show", "history", "diff"):
        assert "12.50" not in yaab(command, *at(file), "t").out
    shown = yaab("show", *at(file), "t", "--json").json
    assert shown["state"]["price"]["type"] == "msgpack+reversed"
    assert len(shown["interrupts"]) == 1


def test_the_commands_need_no_langgraph(file):
    fill(file)
    code = f"""
import sys
sys.modules["langgraph"] = sys.modules["langchain_core"] = None
from yaab.cli import main
for command in "history", "prune --keep-last=1", "show --json":
    print("---")
    assert main([*command.split(), *{at(file)!r}, "t"]) == 0"""
    assert json.loads(run_python(code).rpartition("---")[2])["next"] == ["review"]


def test_a_copy_resumes_in_its_new_home(yaab, place, file):
    fill(file)
    yaab("prune", *at(file), "done", "--keep-last=1")
    assert yaab("copy", *at(file), *at(place, "--to-"), "--json").json["copied"] == 2
    assert yaab("copy", *at(file), *at(place, "--to-"), "--json").json["already_there"] == 2
    assert len(yaab("threads", *at(place), "--graph=langgraph", "--json").json) == 2
    with checkpointer_at(file) as original, checkpointer_at(place) as copy:
        for thread_id in ("done", "t"):
            assert contents(copy, thread_id) == contents(original, thread_id)
    assert finish(place) == turn_log(2)


@pytest.mark.parametrize("frequency", [3, 1000], ids=["with snapshots", "without"])
def test_pruning_keeps_what_delta_channels_replay(yaab, place, frequency):
    with checkpointer_at(place) as checkpointer:
        graph = echo_graph(checkpointer, frequency)
        for word in "abcd":
            graph.invoke({"log": [word]}, config())
        before = list(graph.get_state_history(config()))
        assert yaab("prune", *at(place), "--keep-last=2", "--dry-run", "--json").json["trimmed"]
        assert len(contents(checkpointer)) == len(before)
        assert yaab("prune", *at(place), "--keep-last=2", "--json").json["trimmed"] == ["t"]
        assert list(graph.get_state_history(config())) == before[:2]
        assert graph.invoke({"log": ["e"]}, config()) == {"log": echoes("abcde")}
    log = yaab("show", *at(place), "t", "--json").json["state"]["log"]
    assert [*log.get("snapshot", ()), *(word for [word] in log["writes"])] == echoes("abcde")
    assert "sound" in yaab("verify", *at(place)).out


def test_a_paused_thread_survives_every_prune_until_it_is_deleted(yaab, place):
    fill(place)
    assert yaab("prune", *at(place), "--older-than=0s", "--json").json["deleted"] == ["done"]
    yaab("prune", *at(place), "--keep-last=1")
    assert finish(place) == turn_log(2)
    yaab("delete", *at(place), "t")
    with checkpointer_at(place) as checkpointer:
        assert list(checkpointer.list(None)) == []


def test_damage_is_reported_and_not_copied(yaab, file, new_place):
    with checkpointer_at(file) as checkpointer:
        for thread_id in ("t", "sound"):
            start(refund_graph(checkpointer), thread_id)
    replace_record(file, 3, b"rubbish")
    [report] = yaab("verify", *at(file), "--json", code=1).json["damaged"]
    assert report["thread_id"] == "t"
    copied = yaab("copy", *at(file), *at(new_place("sqlite")), "--json", code=1).json
    assert (copied["copied"], len(copied["skipped"])) == (1, 1)
    for command in ("show", "history"):
        assert "thread 't'" in yaab(command, *at(file), "t", code=1).err
    yaab("delete", *at(file), "t")
    yaab("verify", *at(file))


def test_the_commands_that_run_our_graphs_leave_them_alone(yaab, file):
    fill(file)
    where = ["--name=shop", "--store", *at(file)]
    for command, *arguments in [
        ("resume", "t", "--answer=true"),
        ("resume", "done"),
        ("submit", "{}", "--thread=t"),
        ("send", "t", "topic", "1"),
        ("cancel", "t"),
        ("follow", "t"),
    ]:
        assert "LangGraph" in yaab(command, SHOP, *arguments, *where, code=1).err
    assert yaab("worker", SHOP, "--once", *where).out == ""
    assert yaab("check", SHOP, *where, "--json").json == {"threads": 0, "problems": []}
    assert yaab("questions", *at(file), "--json").json == []
    assert finish(file) == turn_log(2)
