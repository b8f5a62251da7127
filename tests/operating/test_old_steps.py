import asyncio
import random
from types import SimpleNamespace

import pytest

from tests.graphs import Asks, Boom, Logs, chain, counter, siblings
from tests.operating.threads import long_thread, rewrite_page, steps_of
from tests.savers.taps import Tap
from yaab.exceptions import ThreadStateError
from yaab.graph import END, Channel, MemorySaver, StateGraph


def put(saver, step, mark):
    saver.put("t", step, {"state": {"mark": mark}, "frontier": [], "retries": {}})


def with_notes(saver, steps, notes_at, also=rewrite_page):
    """Step s has n == s, and `notes_at(s)` notes after its record."""

    def count(state, ctx):
        for number in range(notes_at(state["n"])):
            ctx.once(str(number), int)
        return {"n": 1, **also(state)}

    graph = StateGraph(channels={"n": Channel("add", 0)}).add_node("count", count)
    graph.add_conditional_edges("count", lambda state: END if state["n"] == steps else "count")
    app = graph.set_entry_point("count").compile(saver)
    app.invoke({}, thread_id="t")
    return app


def test_every_step_is_found_among_notes(saver):
    app = with_notes(saver, 40, lambda step: 25 if step in (0, 17) else step % 3)
    views = list(app.history("t"))
    assert steps_of(views) == [view.state["n"] for view in views] == list(range(40, -1, -1))
    assert [app.get_state("t", step) for step in steps_of(views)] == views
    assert [snapshot["state"] for _, snapshot in saver.history("t")][::-1] == [
        view.state for view in views
    ]


@pytest.mark.parametrize("pruned", [0, 40])
@pytest.mark.parametrize(("notes", "most"), [(0, 3), (3, 5)])
def test_an_old_step_takes_few_reads(new_place, notes, most, pruned):
    with new_place("sqlite").open() as saver:
        app, reads = with_notes(saver, 300, lambda step: notes), []
        saver.prune(keep_last=301 - pruned)
        Tap(saver, before=lambda: reads.append(1))
        for step in range(pruned, 300, 7):
            reads.clear()
            assert app.get_state("t", step).state["n"] == step
            assert len(reads) <= most


def test_an_early_step_of_a_chat_is_loaded_without_the_later_ones(monkeypatch):
    saver, numbers = MemorySaver(), []
    app = counter(200, lambda state: {"log": [rewrite_page(state)]}).compile(saver)
    app.invoke({}, thread_id="t")
    store = saver.storage.store
    tap = SimpleNamespace(read=lambda t, last=None: numbers.append(last) or store.read(t, last))
    monkeypatch.setattr(saver.storage, "store", tap)
    assert len(app.get_state("t", 10).state["log"]) == 10
    assert numbers == [12]


@pytest.mark.parametrize("notes", [0, 1])
def test_history_reads_on_demand_and_many_steps_at_a_time(new_place, notes):
    with new_place("sqlite").open() as saver:
        app, reads = with_notes(saver, 100, lambda step: notes, also=lambda state: {}), []
        Tap(saver, before=lambda: reads.append(1))
        history = app.history("t")
        assert reads == []
        assert (next(history).step, reads) == (100, [1])
        assert steps_of(history) == list(range(99, -1, -1))
        assert len(reads) <= 20


def test_a_step_shows_how_it_ended(saver):
    app = siblings(ask=Asks("ok?"), then=Logs("then", failures=1)).compile(saver)
    app.invoke({}, thread_id="t")
    with pytest.raises(Boom):
        app.invoke(thread_id="t", resume=True)
    app.invoke(thread_id="t")
    views = list(app.history("t"))[::-1]
    assert [view.status for view in views] == ["paused", "running", "failed", "running", "done"]
    assert [snapshot["status"] for _, snapshot in saver.history("t")] == [v.status for v in views]
    assert app.get_state("t", 0).interrupts[0].value == "ok?"
    assert "Boom" in app.get_state("t", 2).error


def test_limit_and_before_pick_a_window(saver):
    app = long_thread(saver)

    async def window():
        return [view async for view in app.ahistory("t", 2, 9)], await app.aget_state("t", 8)

    assert steps_of(app.history("t", limit=3, before=20)) == [19, 18, 17]
    assert steps_of(app.history("t", limit=1, before=999)) == [30]
    assert steps_of(app.history("t", before=2)) == [1, 0]
    for empty in {"limit": 0}, {"before": 0}, {"before": -(2**63)}:
        assert list(app.history("t", **empty)) == []
    assert list(app.history("unknown")) == []
    assert asyncio.run(window()) == (list(app.history("t", 2, 9)), app.get_state("t", 8))


def test_steps_put_with_gaps_are_found_and_the_gaps_are_not(saver):
    steps, app = [-(2**63), -5, 0, 1, 7, 1000, 2**63 - 1], counter(1).compile(saver)
    for step in steps:
        put(saver, step, step)
    assert [app.get_state("t", step).state["mark"] for step in steps] == steps
    assert steps_of(app.history("t", before=7)) == [1, 0, -5, -(2**63)]
    for step in -6, 2, 999, 1001:
        with pytest.raises(ThreadStateError, match="has no step"):
            app.get_state("t", step)


def test_a_step_put_again_replaces_the_old_one_and_hides_those_that_followed_it():
    saver = MemorySaver()
    app = counter(1).compile(saver)
    for mark, step in enumerate([0, 1, 2, 3, 4, 5, 2, 6]):
        put(saver, step, mark)
    views = list(app.history("t"))
    assert {view.step: view.state["mark"] for view in views} == {6: 7, 2: 6, 1: 1, 0: 0}
    assert [app.get_state("t", view.step) for view in views] == views


def test_steps_put_in_any_order_load_as_history_shows_them(saver):
    app, dice = counter(1).compile(saver), random.Random(0)
    for _ in range(15):
        saver.delete_thread("t")
        latest, step = {}, 0
        for mark in range(12):
            step += dice.choice([-4, 0, 1, 1, 1, 1, 1, 1, 2, 5])
            put(saver, step, mark)
            latest[step] = mark
        history = {step: snapshot["state"]["mark"] for step, snapshot in saver.history("t")}
        assert history == latest
        for view in app.history("t"):
            assert app.get_state("t", view.step) == view
            assert view.state["mark"] == latest[view.step]


def test_steps_put_in_any_order_between_prunes_load_as_history_shows_them(saver):
    app, dice = counter(1).compile(saver), random.Random(0)
    step = 0
    for mark in range(120):
        step += dice.choice([-4, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 5])
        put(saver, step, mark)
        if dice.random() < 0.3:
            saver.prune(keep_last=dice.randint(1, 8))
        views = list(app.history("t"))
        assert views[0].state["mark"] == mark
        assert [app.get_state("t", view.step) for view in views] == views


def test_a_step_that_is_put_again_during_a_prune_is_found(new_place, monkeypatch):
    with new_place("sqlite").open() as saver:
        app, trim = counter(1).compile(saver), saver.storage.store.trim
        for step in range(31):
            put(saver, step, "first")

        def go_back_first(store, *arguments):
            monkeypatch.undo()
            put(saver, 15, "again")
            return trim(*arguments)

        monkeypatch.setattr(type(saver.storage.store), "trim", go_back_first)
        saver.prune(keep_last=20)
        assert steps_of(app.history("t")) == [15, 14, 13, 12, 11]
        assert app.get_state("t", 15).state == {"mark": "again"}


def test_a_run_from_a_step_put_again_replaces_the_steps_after_it():
    saver = MemorySaver()
    app = long_thread(saver)
    for step in random.Random(0).choices(range(25), k=5):
        snapshot = dict(saver.history("t"))[step]
        snapshot["state"]["rewound to"] = step
        saver.put("t", step, {})  # A graph's thread would refuse to go back.
        saver.put("t", step, snapshot)
        app.invoke(thread_id="t")
        views = list(app.history("t"))
        assert [app.get_state("t", view.step) for view in views] == views
        assert views[0].state["rewound to"] == step


def test_a_half_read_history_blocks_nothing_and_sees_no_later_step(saver):
    app = long_thread(saver)
    history = app.history("t")
    assert next(history).step == 30
    app.invoke({}, thread_id="t")
    chain(other=Logs("a")).compile(saver).invoke({}, thread_id="other")
    assert steps_of(history) == list(range(29, -1, -1))


@pytest.mark.parametrize("reused_for", [None, 2, 45])
def test_a_half_read_history_ends_when_its_thread_is_deleted(saver, reused_for):
    app = long_thread(saver)
    expected, history = list(app.history("t")), app.history("t")
    seen = [next(history)]
    saver.delete_thread("t")
    if reused_for:
        long_thread(saver, reused_for)
    seen += history
    assert seen == expected[: len(seen)] != expected


@pytest.mark.parametrize("kept", [1, 12])
def test_a_half_read_history_ends_where_its_thread_is_pruned(saver, kept):
    app = long_thread(saver)
    expected, history = list(app.history("t")), app.history("t")
    seen = [next(history)]
    saver.prune(keep_last=kept)
    seen += history
    assert seen == expected[: max(kept, len(seen))] != expected
