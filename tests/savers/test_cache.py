"""A saver keeps the threads that it ran last. Nobody can tell, but for the reads that it saves."""

import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, make_dataclass

import pytest
from pydantic import BaseModel, model_validator

from tests.entry_points import ENTRY_POINTS
from tests.graphs import Asks, Boom, Gate, chain
from tests.savers.taps import Tap
from tests.upstream.dumps import DUMPS, restore, write_rows
from yaab._storage import cache
from yaab.exceptions import InvalidArgumentError, ThreadBusyError, ThreadStateError
from yaab.graph import START, SQLiteSaver, StateGraph, register_type

KEYS = [bytes(32)]


@dataclass
class Note:
    words: list


def chat(saver, node=lambda state: None, **options):
    return chain(reply=node).compile(saver, multi_turn=True, **options)


def say(app, entry, thread_id="t", call=ENTRY_POINTS[0], **options):
    return call(app, {"log": [entry]}, thread_id=thread_id, **options).state["log"]


def is_cached(saver, thread_id="t"):
    entry = saver.storage.cache.get(thread_id)
    return entry is not None and entry.is_warm()


@pytest.fixture
def sqlite(path):
    with SQLiteSaver(path) as saver:
        yield saver


@pytest.fixture
def other(path):
    with SQLiteSaver(path) as saver:
        yield saver


def test_a_turn_changes_no_result_and_no_result_changes_a_turn(sqlite, engine):
    def edit_in_place(state):
        state["log"][0].words.append(len(state["log"]))

    app = chat(sqlite, edit_in_place, engine=engine)
    first = say(app, Note([]))
    second = say(app, "b")
    assert (first, second) == ([Note([1])], [Note([1, 2]), "b"])

    second[0].words.clear()
    second.append("never said")
    del second
    part = say(app, "c")[0].words
    assert say(app, "d") == [Note([1, 2, 3, 4]), "b", "c", "d"]
    assert part == [1, 2, 3]
    assert app.get_state("t").state["log"] == [Note([1, 2, 3, 4]), "b", "c", "d"]


def test_a_reference_that_a_node_has_kept_does_not_reach_the_next_turn(sqlite):
    kept = []

    def node(state):
        for words in kept:
            words.append("late")
        kept.append(state["log"][0].words)

    app = chat(sqlite, node)
    say(app, Note([]))
    assert say(app, "b") == [Note([]), "b"]


def test_changing_a_question_changes_nothing_of_the_thread(sqlite):
    app = chain(ask=Asks({"pay": [1]})).compile(sqlite)
    app.invoke({}, thread_id="t").interrupt_value["pay"].append(2)
    assert app.invoke(thread_id="t", resume="yes").state == {"log": ["yes"]}


@pytest.mark.parametrize("accident", [Boom, KeyboardInterrupt])
def test_a_run_that_breaks_off_leaves_only_what_it_has_stored(sqlite, accident):
    def node(state):
        if state["log"][-1] == "bad":
            state["log"][0].words.append("unsaved")
            raise accident

    app = chat(sqlite, node)
    say(app, Note([]))
    with pytest.raises(accident):
        say(app, "bad")
    assert say(app, "c") == [Note([]), "bad", "c"]


@pytest.mark.parametrize("keys", [None, KEYS], ids=["clear", "encrypted"])
def test_two_savers_take_turns_in_every_way(place, keys):
    with place.open(keys=keys) as one, place.open(keys=keys) as two:
        apps, ran = {}, []
        for name, saver in ("1", one), ("2", two):
            apps[name] = chat(saver, lambda state: ran.append(state["log"][-1]))
        for turn, name in enumerate("1121221212121111222112"):
            assert say(apps[name], turn, call=ENTRY_POINTS[turn % 4]) == list(range(turn + 1))
        assert ran == list(range(turn + 1))


def test_a_refusal_rests_on_the_store(sqlite, other):
    here, there = (chain(ask=Asks("?")).compile(saver) for saver in (sqlite, other))
    here.invoke({"n": 1}, thread_id="t")
    there.invoke(thread_id="t", resume="first")
    assert here.invoke({"n": 2}, thread_id="t").interrupted  # It was paused when last seen here.

    there.invoke(thread_id="t", resume="second")
    with pytest.raises(ThreadStateError, match="is done"):
        here.invoke(thread_id="t", resume="late")

    here.invoke({"n": 3}, thread_id="u")
    here.invoke(thread_id="u", resume="third")
    there.invoke({"n": 4}, thread_id="u")
    assert here.invoke(thread_id="u", resume="fourth").state == {"n": 4, "log": ["fourth"]}


def test_a_retry_reports_what_the_store_has(sqlite, other):
    here, there = (chain(ask=Asks("?", "??")).compile(saver) for saver in (sqlite, other))
    here.invoke({"n": 1}, thread_id="t")
    there.invoke(thread_id="t", resume="first")
    assert here.invoke({"n": 1}, thread_id="t").interrupt_value == "??"


def test_a_thread_that_another_is_running_is_busy(sqlite, other):
    app, gate = chat(sqlite), Gate()
    say(app, "a")
    with gate.holding(say, chat(other, gate), "b"), pytest.raises(ThreadBusyError, match="being"):
        say(app, "c")
    assert say(app, "d") == ["a", "b", "gate", "d"]


def test_the_limits_of_a_run_that_is_gone_do_not_carry_over(sqlite, other):
    here, there = (chain(ask=Asks("?")).compile(saver) for saver in (sqlite, other))
    here.invoke({}, thread_id="t", max_concurrency=1)
    there.invoke({}, thread_id="t", restart=True)
    here.invoke(thread_id="t", resume=True)
    assert "max_concurrency" not in sqlite.get("t")[1]["limits"]


def delete(parent, place):
    with place.open() as saver:
        saver.delete_threads({"user": "ann"})
        say(chat(saver), "new", "again")


def test_what_another_process_has_erased_does_not_come_back(place, spawn):
    with place.open() as saver:
        app = chat(saver)
        for thread_id in "t", "again":
            say(app, "secret", thread_id, labels={"user": "ann"})
        spawn(delete, place).hear()
        assert say(app, "b", labels={"user": "ann"}) == ["b"]
        assert say(app, "b", "again") == ["new", "b"]
        assert [each.thread_id for each in saver.threads(labels={"user": "ann"})] == ["t"]


@pytest.mark.parametrize(
    "remove",
    [
        lambda saver: saver.delete_thread("t"),
        lambda saver: saver.delete_threads({"user": "ann"}),
        lambda saver: saver.prune(older_than=0),
    ],
)
def test_no_saver_of_the_process_keeps_a_deleted_thread(sqlite, other, remove):
    note = weakref.ref(say(chat(sqlite), Note(["secret"]), labels={"user": "ann"})[0])
    gc.collect()
    assert note() is not None
    remove(other)
    assert note() is None


def test_a_thread_that_is_deleted_as_its_run_ends_is_not_kept(sqlite, other):
    def delete_if_done():
        if other.threads("done"):
            other.delete_thread("t")

    Tap(sqlite, after=delete_if_done)
    say(chat(sqlite), "a")
    assert not is_cached(sqlite)


def test_edits_and_pruning_are_seen(place):
    with place.open() as saver, place.open() as other:
        app, expected = chat(saver), []
        for number, editor in enumerate([saver, other, saver, other]):
            expected += [number]
            assert say(app, number) == expected
            if number < 2:
                expected += ["edit"]
                chat(editor).update_state("t", {"log": ["edit"]})
            editor.prune("t", keep_last=1)
        assert say(app, "last") == chat(other).get_state("t").state["log"] == [*expected, "last"]


def test_a_new_thread_does_not_hide_one_of_upstreams(place):
    restore(place, DUMPS["upstream"])
    with place.open() as saver:
        app = chat(saver)
        say(app, "a")
        blob = b'YAAB\x01{"state": {"log": ["old"]}, "frontier": [], "retries": {}}'
        write_rows(place, [("theirs", 3, blob)])
        assert say(app, "b", "theirs") == ["old", "b"]


def test_graphs_of_other_names_and_versions_share_a_saver(sqlite):
    say(chat(sqlite, name="one"), "a")
    with pytest.raises(ThreadStateError, match="belongs to the graph 'one'"):
        say(chat(sqlite, name="two"), "b")
    assert say(chat(sqlite, name="one", engine="python"), "c") == ["a", "c"]
    shout = {1: lambda state: {"log": [entry.upper() for entry in state["log"]]}}
    assert say(chat(sqlite, name="one", version=2, migrations=shout), "d") == ["A", "C", "d"]
    with pytest.raises(ThreadStateError, match="version"):
        say(chat(sqlite, name="one"), "e")


def test_a_class_that_is_defined_anew_is_the_one_that_is_loaded(sqlite, monkeypatch):
    def define():
        cls = make_dataclass("Redefined", ["n"], namespace={"__module__": __name__})
        cls.__module__ = __name__
        monkeypatch.setattr(sys.modules[__name__], "Redefined", cls, raising=False)
        return register_type(cls)

    app = chat(sqlite)
    say(app, define()(1))
    newer = define()
    assert type(say(app, "b")[0]) is newer


class Price(BaseModel):
    cents: int

    @model_validator(mode="before")
    @classmethod
    def from_euros(cls, data):
        data["cents"] *= 100
        return data


class Order(BaseModel):
    price: Price | None = None
    items: list[int] = []


def test_a_wrong_guess_spoils_no_inputs(sqlite, other):
    graph = StateGraph(Order).add_node("n", lambda state: None).add_edge(START, "n")
    here, there = graph.compile(sqlite), graph.compile(other)
    here.invoke({}, thread_id="t")
    there.invoke({}, thread_id="t")
    assert here.invoke({"price": {"cents": 2}}, thread_id="t").state["price"].cents == 200
    there.invoke({}, thread_id="t")
    assert here.invoke({"items": iter([1, 2])}, thread_id="t").state["items"] == [1, 2]


def test_a_forked_child_and_its_parent_both_go_on(sqlite):
    app = chat(sqlite)
    say(app, "a")
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(say(app, "child") != ["a", "child"])
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert say(app, "parent") == ["a", "child", "parent"]


def test_callers_that_race_for_one_thread_lose_no_turn(sqlite):
    app, taken = chat(sqlite), []

    def talk(name):
        for turn in range(40):
            with suppress(ThreadBusyError):
                entry = f"{name}{turn}"
                assert say(app, entry)[-1] == entry
                taken.append(entry)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(talk, "abc"))
    assert sorted(app.get_state("t").state["log"]) == sorted(taken)


def test_the_cache_is_bounded(path, monkeypatch):
    with SQLiteSaver(path, cache_bytes=35_000) as saver:
        app = chat(saver)
        for thread_id in "abcbd":
            say(app, "x" * 10_000 * (not is_cached(saver, thread_id)), thread_id)
        say(app, "x" * 40_000, "e")
        assert [each for each in "abcde" if is_cached(saver, each)] == ["b", "c", "d"]

        monkeypatch.setattr(cache, "MAX_THREADS", 2)
        say(app, "x", "d")
        assert [each for each in "abcde" if is_cached(saver, each)] == ["d"]

        monkeypatch.setattr(cache, "MAX_SECONDS", 0)
        say(app, "x", "a")
        assert not is_cached(saver, "d")


def test_a_saver_keeps_nothing_if_told_so_or_closed(sqlite, path):
    with SQLiteSaver(path, cache_bytes=0) as saver:
        say(chat(saver), "a")
        assert not is_cached(saver)
    say(chat(sqlite), "b")
    sqlite.close()
    assert not is_cached(sqlite)
    with pytest.raises(InvalidArgumentError, match="cache_bytes is an int of at least 0"):
        SQLiteSaver(path, cache_bytes=-1)
