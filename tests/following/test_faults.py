import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import pytest

from benchmarks import servers
from tests.background.helpers import DAY, let_pass
from tests.following.helpers import brief, page_of, says, with_cursors
from tests.graphs import Logs, chain, siblings, unwired
from tests.postgres.servers import dsn_of
from tests.processes import die
from tests.proxy import Proxy
from tests.redis.servers import url_of
from tests.stores import SERVED
from tests.waiting import PATIENCE, forever, until
from yaab._storage import connection
from yaab._storage.event_store import Chunk
from yaab.exceptions import StorageError

UPDATES = ["a", "sub/x", "sub/y", "sub", "quiet", "loud", "then"]
TOKENS = [["a1", "a2"], ["loud1", "loud2"], ["then"], ["x1", "x2"]]


def story(saver, name, durability="sync"):
    """It has a lone node, siblings, a subgraph and a slow router."""
    inner = unwired(x=says("x1", "x2"), y=Logs("y")).set_entry_point("x").set_finish_point("y")
    inner.add_conditional_edges("x", lambda state: time.sleep(0.01) or "y")
    nodes = {"sub": inner.compile(), "quiet": Logs("quiet"), "loud": says("loud1", "loud2")}
    graph = chain(a=says("a1", "a2"))
    for node, fn in nodes.items():
        graph.add_node(node, fn).add_edge("a", node).add_edge(node, "then")
    graph.add_node("then", says("then")).set_finish_point("then")
    return graph.compile(saver, name=name, durability=durability)


def dies_after_a_write(parent, place, name, durability, number):
    """Returns True if the run takes fewer writes than that."""
    call, writes = connection.call, count(1)

    def counted(database, operation, arguments):
        results = call(database, operation, arguments)
        is_write = operation == "commit" or (
            operation == "perform" and type(arguments[0][1]) is Chunk
        )
        if is_write and next(writes) == number:
            die()
        return results

    connection.call = counted
    with place.open() as saver:
        app = story(saver, name, durability)
        with app.worker():
            return app.submit({}, thread_id=name, key="once").result(PATIENCE).status == "done"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "durability", "stride"),
    [("sqlite", "sync", 2), ("sqlite", "exit", 5), ("postgres", "sync", 3), ("redis", "async", 3)],
)
def test_wherever_its_worker_is_killed_there_is_no_gap_and_no_repeat(
    new_place, spawn, kind, durability, stride
):
    place = new_place(kind)
    with place.open() as saver, ThreadPoolExecutor(40) as pool, ExitStack() as workers:
        followed = {}
        for number in count(1, 1 if "YAAB_TORTURE_SEED" in os.environ else stride):
            app = story(saver, name := f"story {number}", durability)
            app.submit({}, thread_id=name, key="once")
            followed[name] = app, pool.submit(list, app.follow(name))
            has_survived = (
                spawn(dies_after_a_write, place, name, durability, number).exit_code() == 0
            )
            workers.enter_context(app.worker())
            if has_survived:
                break
        assert number > 4
        for name, (app, following) in followed.items():
            events = following.result(PATIENCE)
            assert Counter(e.node for e in events if e.kind == "update") == Counter(UPDATES), name
            assert sorted(page_of(events).values()) == TOKENS, name
            assert events[-1].data.status == "done"
            assert with_cursors(app.follow(name)) == with_cursors(events)


def talker(saver, node):
    return chain(a=Logs("a"), talk=node).compile(saver, name="job")


def freezes(parent, place):
    def talk(state, ctx):
        ctx.emit("before")
        parent.hear()
        saver.storage.connection.hold()  # Frozen in a write, it would lock SQLite for all.
        signal.raise_signal(signal.SIGSTOP)  # After os.kill, this OS thread would run on a little.
        saver.storage.connection.release()
        ctx.emit("late")

    with place.open(lease_seconds=1) as saver, talker(saver, talk).worker():
        until(saver.storage.connection.runs.__len__)
        until(lambda: not saver.storage.connection.runs)


@pytest.mark.slow
def test_what_a_frozen_worker_emits_after_a_takeover_does_not_land(place, spawn):
    has_thawed = threading.Event()

    def talk(state, ctx):
        ctx.emit("anew")
        assert has_thawed.wait(PATIENCE)

    with place.open() as saver:
        app = talker(saver, talk)
        events = app.follow(app.submit({}, thread_id="t").thread_id)
        frozen = spawn(freezes, place)
        assert brief([next(events), next(events)]) == ["update a", "before"]
        frozen.tell()
        until(lambda: app.get_state("t").status == "abandoned")
        with app.worker():
            assert brief([next(events), next(events)]) == ["reset talk", "anew"]
            frozen.signal(signal.SIGCONT)
            frozen.hear()
            has_thawed.set()
            assert brief(events) == ["update talk", "result"]
        assert "late" not in brief(app.follow("t"))


def test_a_run_that_is_handed_over_goes_on_with_a_reset(saver):
    async def hangs(state, ctx):
        ctx.emit("first")
        await forever()

    app = siblings(hangs=hangs, quick=says("quick")).compile(saver, name="job")
    with app.worker(grace=0):
        events = app.follow(app.submit({}).thread_id)
        assert brief(next(events) for _ in range(3)) == ["first", "quick", "update quick"]
    with siblings(hangs=says("second"), quick=says("again")).compile(saver, name="job").worker():
        assert brief(events) == ["reset hangs", "second", "update hangs", "result"]


@pytest.mark.parametrize("kind", SERVED)
def test_a_chunk_whose_reply_is_lost_is_stored_once(kind, new_place, request):
    with Proxy(request.getfixturevalue(f"{kind}_server").port) as proxy:
        place = new_place(kind)
        place.arguments = ((dsn_of if kind == "postgres" else url_of)(proxy.port),)
        with place.open() as saver:
            app = talker(saver, says("one", "needle", "three"))
            lost = proxy.lose_reply(b"needle")
            with app.worker():
                events = brief(app.follow(app.submit({}).thread_id))
    assert lost.is_set()
    assert events == ["update a", "one", "needle", "three", "update talk", "result"]


@pytest.mark.parametrize("kind", SERVED)
def test_tokens_go_on_through_a_crash_of_the_server(kind, new_place):
    is_down = threading.Event()

    def talk(state, ctx):
        for number in range(100):
            ctx.emit(number)
            assert number < 50 or is_down.wait(PATIENCE)

    durable = ("--appendonly", "yes", "--appendfsync", "always")
    with servers.postgres() if kind == "postgres" else servers.redis(*durable) as server:
        place = new_place(kind)
        place.arguments = (server.dsn if kind == "postgres" else server.url,)
        with place.open() as saver, (app := talker(saver, talk)).worker():
            events = app.follow(app.submit({}).thread_id, kinds="custom")
            first = next(events)
            server.stop(crash=True)
            is_down.set()
            server.start()
            assert brief([first, *events]) == list(range(100))


def test_an_outage_of_the_log_hands_the_run_over(new_place, monkeypatch):
    call, outages = connection.call, [StorageError("the line is down")]
    outages[0].transient = True

    def failing(database, operation, arguments):
        if outages and operation == "perform" and type(arguments[0][1]) is Chunk:
            raise outages[0]
        return call(database, operation, arguments)

    monkeypatch.setattr(connection, "call", failing)
    place = new_place("sqlite")
    # A read through the same saver would wait out its pauses, and could time out too.
    with place.open(timeout=0.1) as saver, place.open() as observer:
        app = chain(a=says("a"), b=says("b")).compile(saver, name="job")
        app.submit({}, thread_id="t")
        with app.worker():
            until(lambda: observer.threads("abandoned") or (observer.get("t") or [0])[0] > 1)
        outages.clear()
        with app.worker():
            until(lambda: let_pass(app, DAY / 1000) or app.get_state("t").status == "done")
        events = list(app.follow("t"))
    assert [event.node for event in events if event.kind == "update"] == ["a", "b"]
    assert sorted(page_of(events).values()) == [["a"], ["b"]]
