import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter

import pytest

from tests.graphs import Boom
from tests.tenants.desk import ACME, ZETA, Held, all_pages, desk, ids
from tests.waiting import PATIENCE
from yaab.exceptions import InvalidArgumentError
from yaab.graph import MemorySaver

STATUSES = {"ask": "paused", "fail": "failed", "end": "done"}


def test_every_filter_and_order_agrees_with_what_was_written(any_saver):
    dice, apps = random.Random(1), {name: desk(any_saver, name) for name in "ab"}
    written = {}
    for number in [*dice.sample(range(24), 24), *dice.sample(range(24), 6)]:
        thread_id, do = f"é {number}" if number % 5 else str(number), dice.choice([*STATUSES])
        labels = [ACME, ACME, ZETA, {}][number % 4] | ({"vip": ""} if number % 3 else {})
        graph = "ab"[number % 7 > 4]
        with suppress(Boom):
            apps[graph].invoke({"do": do}, thread_id=thread_id, labels=labels, restart=True)
        written.pop(thread_id, None)
        written[thread_id] = STATUSES[do], labels, graph
    any_saver.questions(ACME)  # It moves the failed threads to another shelf.

    for status, labels, graph in [
        *((None, each, None) for each in (None, {}, ACME, {"vip": "", **ACME}, {"no": "such"})),
        *((each, ACME, None) for each in (*STATUSES.values(), "queued")),
        *((None, ACME, "b"), ("paused", None, "a")),
    ]:
        oldest = [
            thread_id
            for thread_id, found in written.items()
            if status in (None, found[0])
            and (labels or {}).items() <= found[1].items()
            and graph in (None, found[2])
        ]
        for order, expected in ("id", sorted(oldest)), ("oldest", oldest), ("newest", oldest[::-1]):
            options = {"status": status, "labels": labels, "graph": graph, "order": order}
            assert ids(all_pages(any_saver.threads, 5, **options)) == expected, options


@pytest.mark.parametrize("order", ["id", "newest", "oldest"])
def test_paging_survives_the_deletion_of_the_thread_that_it_names(saver, order):
    app = desk(saver)
    for thread_id in "dbface":
        app.invoke({}, thread_id=thread_id, labels=ACME)
    expected, found = ids(saver.threads(labels=ACME, order=order)), []
    after = None
    for name in [attrgetter("cursor"), attrgetter("thread_id"), lambda thread: thread] * 2:
        [thread] = saver.threads(None, 1, after, labels=ACME, order=order)
        found.append(thread.thread_id)
        saver.delete_thread(thread.thread_id) if len(found) < 4 else None
        after = name(thread)
    assert found == expected
    assert saver.threads(after=after, labels=ACME, order=order) == []


def test_a_place_stays_when_its_thread_is_written_to_and_an_unknown_id_has_none():
    app = desk(saver := MemorySaver())
    for thread_id in "abcd":
        app.invoke({}, thread_id=thread_id, labels=ACME)
    page = saver.threads(labels=ACME, order="newest", limit=2)
    app.invoke({}, thread_id="c")
    for after in (page[-1], page[-1].cursor):
        assert ids(saver.threads(after=after, labels=ACME, order="newest")) == ["b", "a"]
    assert ids(saver.threads(after="d", labels=ACME, order="newest")) == ["b", "a"]
    with pytest.raises(InvalidArgumentError, match="give after= the cursor"):
        saver.threads(after="gone", labels=ACME, order="newest")


def test_a_running_thread_has_its_place_among_the_others(saver):
    app, held = desk(saver), Held(saver)
    app.invoke({}, thread_id="c", labels=ACME)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(held.app.invoke, {}, thread_id="a", labels=ACME)
        assert held.entered.wait(PATIENCE)
        app.invoke({}, thread_id="b", labels=ACME)
        for order, expected in {"id": "abc", "newest": "bac", "oldest": "cab"}.items():
            assert ids(all_pages(saver.threads, 1, labels=ACME, order=order)) == list(expected)
        assert ids(saver.threads("running", labels=ACME, order="newest")) == ["a"]
        assert saver.threads("abandoned", labels=ACME) == []
        held.go.set()
        run.result()
    assert ids(saver.threads("done", labels=ACME, order="newest")) == ["a", "b", "c"]


def test_long_pages_come_whole(saver):
    snapshot = {"state": {}, "status": "done", "started": 0, "labels": ACME}
    names = [f"{number:03}" for number in range(150)]
    for name in names:
        saver.put(name, 0, snapshot)
    assert ids(all_pages(saver.threads, 70, labels=ACME)) == names
    assert ids(all_pages(saver.threads, 70, labels=ACME, order="newest")) == names[::-1]
    assert saver.delete_threads(labels=ACME) == 150


def test_the_async_forms_give_the_same(saver):
    desk(saver).invoke({"do": "ask"}, thread_id="t", labels=ACME)

    async def main():
        options = {"labels": ACME, "graph": "desk"}
        assert ids(await saver.athreads(order="newest", **options)) == ["t"]
        assert ids(await saver.aquestions(**options)) == ["t"]
        assert await saver.adelete_threads(labels=ACME) == 1

    asyncio.run(main())


def test_bad_arguments_are_refused():
    desk(saver := MemorySaver()).invoke({"do": "ask"}, thread_id="t")
    for options, problem in [
        ({"order": "latest"}, "'newest' or 'oldest'"),
        ({"graph": 7}, "name of a graph"),
        ({"after": saver.questions()[0].cursor}, "cursor of another list"),
    ]:
        with pytest.raises(InvalidArgumentError, match=problem):
            saver.threads(**options)
    assert saver.threads(limit=0, labels=ACME) == saver.questions(limit=0) == []
