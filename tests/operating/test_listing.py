import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.graphs import Asks, Gate, Logs, chain
from tests.operating.threads import DATABASES, leave, statuses
from tests.waiting import PATIENCE
from yaab.exceptions import InvalidArgumentError
from yaab.graph import MemorySaver


def test_each_thread_is_listed_under_its_status(saver):
    gate, at_rest = Gate(), ["abandoned", "done", "failed", "paused"]
    for status in at_rest:
        leave(saver, status)
    with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="running"):
        assert statuses(saver.threads()) == {status: status for status in [*at_rest, "running"]}
        for status in *at_rest, "running":
            assert statuses(saver.threads(status, limit=1)) == {status: status}


def test_a_listing_follows_a_thread_from_its_pause_to_its_deletion(saver):
    app = chain(ask=Asks("ok?")).compile(saver)
    assert saver.threads() == []
    app.invoke({}, thread_id="t")
    [paused] = saver.threads("paused")
    app.invoke(thread_id="t", resume=True)
    [done] = asyncio.run(saver.athreads("done"))
    assert saver.threads("paused") == []
    assert paused.step < done.step == app.get_state("t").step
    assert abs(datetime.now(UTC) - done.updated_at) < timedelta(seconds=PATIENCE)
    asyncio.run(saver.adelete_thread("t"))
    assert saver.threads() == saver.threads("done") == []


def test_pages_cover_every_thread_once_while_earlier_ones_are_deleted(saver):
    ids, seen = [f"{number:02}" for number in range(20)], []
    for thread_id in reversed(ids):
        saver.put(thread_id, 0, {})
    while page := saver.threads(limit=7, after=seen[-1] if seen else None):
        seen += statuses(page)
        saver.delete_thread(seen[-1])
    assert seen == ids


def test_a_limit_may_be_zero_or_span_many_of_the_stores_pages(saver, monkeypatch):
    monkeypatch.setattr("yaab._storage.listing.PAGE", 2)
    for number in range(7):
        saver.put(str(number), 0, {})
    assert [len(saver.threads(limit=limit)) for limit in (0, 5, 10**30)] == [0, 5, 7]


def test_a_run_that_ends_while_it_is_being_listed_is_not_called_abandoned(saver, monkeypatch):
    gate, read_rows = Gate(), saver.storage.rows
    with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t") as run:

        def read_and_let_it_end(*arguments):
            rows = read_rows(*arguments)
            gate.opened.set()
            run.result()
            return rows

        monkeypatch.setattr(saver.storage, "rows", read_and_let_it_end)
        assert saver.threads("abandoned") == []


@pytest.mark.parametrize("kind", ["memory", "reference memory"])
@pytest.mark.parametrize(("added", "passing"), [(3, 3), (1200, 0), (3, 1200)])
def test_memory_lists_what_changed_since_it_was_last_asked(open_kind, kind, added, passing):
    saver = open_kind(kind)
    saver.put("changes", 0, {})
    saver.put("goes", 0, {})
    assert len(saver.threads()) == 2
    saver.put("changes", 1, {"frontier": ["a"]})
    saver.delete_thread("goes")
    for number in range(added + passing):
        saver.put(str(number), 0, {})
        if number >= added:
            saver.delete_thread(str(number))
    assert list(statuses(saver.threads("done", 9999))) == sorted(map(str, range(added)))
    assert statuses(saver.threads(after="a")) == {"changes": "paused"}


@pytest.mark.parametrize(
    "bad", [{"status": "crashed"}, {"limit": -1}, {"limit": "5"}, {"after": 1.5}, {"after": "\0"}]
)
def test_a_bad_argument_is_refused(bad):
    with pytest.raises(InvalidArgumentError):
        MemorySaver().threads(**bad)


@pytest.mark.parametrize("kind", DATABASES)
@pytest.mark.parametrize(
    ("name", "kept"), [("shop", "shop"), (None, None), ("\ud800", None)], ids=ascii
)
def test_a_run_and_a_fork_put_the_graphs_name_in_the_row(open_kind, kind, name, kept):
    saver = open_kind(kind)
    app = chain(a=Logs("a"), b=Logs("b")).compile(saver, name=name)
    app.invoke({}, thread_id="t")
    app.update_state("t", {"n": 1})
    app.fork("t", 1, to="u")
    assert [row[6] for row in saver.storage.rows(None, None, 10)] == [kept, kept]


@pytest.mark.parametrize("kind", DATABASES)
def test_only_a_new_run_of_an_unnamed_graph_takes_the_name_from_the_row(open_kind, kind):
    saver, graph = open_kind(kind), chain(ask=Asks("?"))
    graph.compile(saver, name="shop").invoke({}, thread_id="t")
    graph.compile(saver).invoke(thread_id="t", resume="yes")
    assert saver.storage.rows(None, None, 1)[0][6] == "shop"
    graph.compile(saver).invoke({}, thread_id="t")
    assert saver.storage.rows(None, None, 1)[0][6] is None
