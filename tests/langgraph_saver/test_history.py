"""Branches, delta channels, and removing or copying checkpoints."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.langgraph_saver.helpers import (
    approval_graph,
    checkpointer_on,
    config,
    count_reads,
    echo_graph,
    echoes,
    id_of,
    put,
    stored_bytes,
    values_in,
)
from tests.operating.damage import replace_record
from tests.operating.threads import TOMORROW
from yaab._storage.langgraph_threads import layout, rewriting
from yaab.exceptions import CorruptCheckpointError

FREQUENCIES = pytest.mark.parametrize("frequency", [None, 3, 1000])


def say(graph, words, thread_id="t"):
    for word in words:
        state = graph.invoke({"log": [word]}, config(thread_id, run_id=word))
    return state["log"]


def log_of(graph, thread_id="t"):
    return graph.get_state(config(thread_id)).values["log"]


def ids_in(checkpointer, *place):
    return [int(each.checkpoint["id"]) for each in checkpointer.list(config(*place))]


@FREQUENCIES
def test_a_branch_leaves_the_other_as_it_was(on_sqlite, frequency):
    graph = echo_graph(on_sqlite, frequency)
    say(graph, "ab")
    fork = graph.get_state(config()).config
    say(graph, "cd")
    trunk = graph.get_state(config()).config
    assert graph.invoke({"log": ["x"]}, fork)["log"] == echoes("abx")
    assert say(graph, "y") == echoes("abxy")
    assert graph.get_state(trunk).values["log"] == echoes("abcd")
    assert graph.invoke({"log": ["e"]}, trunk)["log"] == echoes("abcde")


@FREQUENCIES
def test_a_channel_keeps_its_value_through_copying_and_pruning(checkpointer, frequency):
    graph = echo_graph(checkpointer, frequency)
    say(graph, "abcde")
    checkpointer.copy_thread("t", "copy")
    for words in ("abcdef", "abcdefg"):
        checkpointer.prune(["t"])
        assert len(list(graph.get_state_history(config()))) == 1
        assert say(graph, words[-1]) == echoes(words)
    checkpointer.copy_thread("t", "pruned copy")
    assert say(graph, "h", "pruned copy") == echoes("abcdefgh")
    assert say(graph, "x", "copy") == echoes("abcdex")
    assert len(list(graph.get_state_history(config("copy")))) == 6 * 3


@FREQUENCIES
def test_deleting_runs_leaves_the_states_of_the_others(on_sqlite, frequency):
    graph = echo_graph(on_sqlite, frequency)
    say(graph, "abcde")
    on_sqlite.saver.put("not LangGraph's", 0, {})
    history = [(each.metadata["run_id"], each.values) for each in graph.get_state_history(config())]
    on_sqlite.delete_for_runs(["a", "c", "e"])
    kept = [(each.metadata["run_id"], each.values) for each in graph.get_state_history(config())]
    assert kept == [each for each in history if each[0] in "bd"]
    assert say(graph, "f") == echoes("abcdf")


@FREQUENCIES
def test_the_savers_own_prune_counts_checkpoints(on_sqlite, frequency):
    graph, saver = echo_graph(on_sqlite, frequency), on_sqlite.saver
    say(graph, "abcde")
    history = list(graph.get_state_history(config()))
    assert saver.prune(keep_last=4, older_than=timedelta(days=1)).trimmed == []
    assert saver.prune(keep_last=4, dry_run=True).trimmed == ["t"]
    assert list(graph.get_state_history(config())) == history
    assert saver.prune(keep_last=4).trimmed == ["t"]
    assert list(graph.get_state_history(config())) == history[:4]
    assert saver.prune(keep_last=4).trimmed == []


def test_a_copied_checkpoint_keeps_its_age(on_sqlite):
    for number in range(1, 4):
        put(on_sqlite, number, {}, number - 1)
    cutoff = datetime.now(UTC)
    on_sqlite.copy_thread("t", "copy")
    assert on_sqlite.saver.prune("copy", keep_last=1, older_than=cutoff).trimmed == ["copy"]
    assert ids_in(on_sqlite, "copy") == [3]


def test_a_thread_with_an_open_question_does_not_expire(checkpointer):
    from langgraph.types import Command

    graph = approval_graph(checkpointer)
    for thread_id in ("open", "answered"):
        graph.invoke({"amount": 100}, config(thread_id))
    graph.invoke(Command(resume=True), config("answered"))
    checkpointer.prune(["open", "answered"])
    assert checkpointer.saver.prune(older_than=TOMORROW).deleted == ["answered"]
    assert graph.invoke(Command(resume=True), config("open")) == {"amount": 100, "approved": True}


def test_a_delta_channel_is_read_from_the_store_only_once(local, monkeypatch):
    with local.open() as one, local.open() as other:
        say(echo_graph(checkpointer_on(one), 50), words := list(map(str, range(45))))
        graph = echo_graph(reader := checkpointer_on(other), 50)
        assert log_of(graph) == echoes(words)
        reads = count_reads(reader, monkeypatch)
        assert say(graph, "ab") == echoes([*words, *"ab"])
        assert sum(reads) == 0


def test_pruning_frees_the_space_even_after_it_was_cut_short(checkpointer, monkeypatch):
    for number in range(1, 6):
        put(checkpointer, number, {"page": str(number) * 10_000}, number - 1)
    with monkeypatch.context() as patch:
        patch.setattr(rewriting, "_trim", lambda *arguments: None)
        checkpointer.prune(["t"])
    assert ids_in(checkpointer) == [5]
    assert stored_bytes(checkpointer) > 50_000
    checkpointer.prune(["t"])
    assert stored_bytes(checkpointer) < 11_000
    assert values_in(checkpointer) == {"page": "5" * 10_000}


def test_a_listing_goes_on_past_a_prune(on_sqlite):
    for number in range(1, 200):
        put(on_sqlite, number, {"page": str(number) * 1000}, number - 1)
    listing = on_sqlite.list(config())
    assert next(listing).checkpoint["id"] == id_of(199)
    on_sqlite.saver.prune(keep_last=150)
    assert [int(each.checkpoint["id"]) for each in listing] == list(range(198, 49, -1))


def test_all_threads_are_listed_newest_first(checkpointer):
    checkpointer.saver.put("not LangGraph's", 0, {})
    for number, thread_id in enumerate("abcabba"):
        put(checkpointer, number, {}, thread_id=thread_id, namespace="x" * (number % 2))
    places = [each.config["configurable"] for each in checkpointer.list(None)]
    assert "".join(place["thread_id"] for place in places) == "abbacba"
    assert [int(place["checkpoint_id"]) for place in places] == [6, 5, 4, 3, 2, 1, 0]


def test_subgraphs_beyond_the_slots_still_load(on_sqlite):
    names = [f"graph {number}:task" for number in range(layout._MAX_SLOTS + 5)]
    for number, name in enumerate(["", *names]):
        put(on_sqlite, number, {"name": name}, namespace=name)
    assert [values_in(on_sqlite, "t", name)["name"] for name in ["", *names]] == ["", *names]


def test_a_missing_record_is_damage_and_never_an_empty_channel(local, monkeypatch):
    monkeypatch.setattr(layout, "_CHAIN_SLACK", 0)
    with local.open() as saver:
        say(echo_graph(checkpointer_on(saver), 1000), "abcdefgh")
    replace_record(local, 3, None)
    with local.open() as saver:
        checkpointer = checkpointer_on(saver)
        with pytest.raises(CorruptCheckpointError, match="thread 't'"):
            log_of(echo_graph(checkpointer, 1000))
        checkpointer.delete_thread("t")
        assert saver.threads() == []
