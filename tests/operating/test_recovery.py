import asyncio
import logging
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks import servers
from tests.graphs import Asks, Boom, Gate, Logs, chain
from tests.operating.damage import replace_record
from tests.operating.threads import TOMORROW, Vanishes, abandon, leave, statuses
from tests.processes import die
from tests.savers.frozen import frozen_until_lapsed
from tests.savers.taps import Tap
from tests.waiting import until
from yaab._thread.lifecycle import MAX_RECOVERIES
from yaab.exceptions import StorageError, ThreadBusyError, ThreadStateError
from yaab.graph import MemorySaver, open_saver

pytestmark = pytest.mark.usefixtures("vanishing")


@pytest.fixture(params=["recover_abandoned", "arecover_abandoned"])
def recover(request):
    if request.param == "recover_abandoned":
        return lambda app, **options: app.recover_abandoned(**options)
    return lambda app, **options: asyncio.run(app.arecover_abandoned(**options))


def test_an_abandoned_thread_goes_on_from_its_last_step_with_the_given_deps(saver, recover, caplog):
    first = Logs("first")
    graph = chain(first=first, dies=Vanishes("dies"), last=lambda s, ctx: {"log": [ctx.deps]})
    app = graph.compile(saver)
    abandon(app, "t")
    assert recover(app, deps="deps")["t"].state["log"] == ["first", "dies", "deps"]
    assert first.calls == 1
    assert ("yaab.graph", logging.WARNING, "taking over thread 't' at step 1") in (
        caplog.record_tuples
    )
    assert recover(app) == {}


def test_threads_that_are_not_abandoned_are_left_alone(saver, recover):
    gate, node = Gate(), Logs("a")
    for status in "done", "failed", "paused":
        leave(saver, status)
    with gate.holding(chain(only=gate).compile(saver).invoke, {}, thread_id="running"):
        assert recover(chain(only=node).compile(saver, name="job")) == {}
    assert node.calls == 0


def test_each_graph_recovers_its_own_threads(saver):
    apps = {name: chain(only=Vanishes(name)).compile(saver, name=name) for name in ("a", "b", None)}
    for name, app in apps.items():
        abandon(app, str(name))
    for name, app in apps.items():
        outcomes = app.recover_abandoned()
        assert {t: result.state["log"] for t, result in outcomes.items()} == {str(name): [name]}


def test_a_named_graph_refuses_another_ones_thread(saver):
    ours, theirs = (chain(ask=Asks("ok?")).compile(saver, name=name) for name in ("ours", "theirs"))
    theirs.invoke({}, thread_id="t")
    for options in {"resume": True}, {"restart": True}, {}:
        with pytest.raises(ThreadStateError, match="belongs to the graph 'theirs'"):
            ours.invoke(thread_id="t", **options)
    assert theirs.invoke(thread_id="t", resume=True).state["log"] == [True]


def test_one_threads_failure_or_pause_does_not_hold_up_the_rest(saver, recover, monkeypatch):
    monkeypatch.setattr("yaab._storage.listing.PAGE", 2)

    def last(state, ctx):
        if ctx.thread_id == "a fails":
            raise Boom
        return ctx.interrupt("ok?") if ctx.thread_id == "b pauses" else None

    expected = {"a fails": "failed", "b pauses": "paused", "c": "done"}
    app = chain(dies=Vanishes("dies", failures=3), last=last).compile(saver)
    for thread_id in expected:
        abandon(app, thread_id)
    outcomes = recover(app)
    assert type(outcomes["a fails"]) is Boom
    assert outcomes["b pauses"].interrupted
    assert statuses(saver.threads()) == expected


def test_a_thread_waiting_on_a_lost_node_is_reported_and_kept_for_a_worker_that_has_it():
    saver = MemorySaver()
    leave(saver, "abandoned", "t")
    assert (
        type(chain(other=Logs("a")).compile(saver, name="job").recover_abandoned()["t"])
        is ThreadStateError
    )
    assert statuses(saver.threads()) == {"t": "abandoned"}


def test_a_damaged_thread_is_logged_and_passed_over(place, caplog):
    with place.open() as saver:
        for thread_id in "t", "u":
            leave(saver, "abandoned", thread_id)
        replace_record(place, 1, b"damaged")
        assert list(chain(only=Logs("a")).compile(saver, name="job").recover_abandoned()) == ["u"]
    assert "cannot recover thread 't'" in caplog.text


def test_of_many_workers_one_recovers_each_thread(saver, ledger):
    ids = [f"{number:02}" for number in range(20)]
    for thread_id in ids:
        leave(saver, "abandoned", thread_id)
    app = chain(only=lambda state, ctx: ledger.add(ctx.thread_id)).compile(saver, name="job")
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(app.recover_abandoned, range(4)))
    assert sorted(thread_id for share in shares for thread_id in share) == ids
    assert ledger.counts() == dict.fromkeys(ids, 1)


def work_on_poison(parent, place):
    app = chain(only=lambda state: die()).compile(place.open(), name="job")
    return app.recover_abandoned() if app.checkpointer.get("t") else app.invoke(thread_id="t")


def test_a_thread_that_keeps_killing_its_worker_is_marked_failed(place, spawn, caplog):
    for _ in range(1 + MAX_RECOVERIES):
        assert spawn(work_on_poison, place).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = chain(only=Logs("mended")).compile(saver, name="job")
        assert app.recover_abandoned() == {}
        assert statuses(saver.threads()) == {"t": "failed"}
        assert "killing its workers" in app.get_state("t").error
        assert "killing its workers" in caplog.text
        assert app.invoke(thread_id="t").state["log"] == ["mended"]


def test_a_thread_that_was_given_up_gets_as_many_chances_again(saver):
    node = Vanishes("a", failures=99)
    app = chain(only=node).compile(saver)
    for round_number in 1, 2:
        with pytest.raises(GeneratorExit):
            app.invoke(thread_id="t")
        for _ in range(MAX_RECOVERIES):
            with pytest.raises(GeneratorExit):
                app.recover_abandoned()
        assert app.recover_abandoned() == {}
        assert statuses(saver.threads()) == {"t": "failed"}
        assert node.calls == round_number * (1 + MAX_RECOVERIES)


def test_a_frozen_owner_is_listed_as_abandoned_and_recovered(spawn, place, ledger):
    owner = frozen_until_lapsed(spawn, place, ledger, 0.2)
    with place.open() as saver:
        assert saver.threads("running") == saver.prune(older_than=TOMORROW).deleted == []
        app = chain(slow=Logs("fresh"), pay=ledger.node("pay")).compile(saver, name="job")
        assert app.recover_abandoned()["t"].state["log"] == ["fresh", "pay"]
        saver.prune(keep_last=1)
        history = saver.history("t")
        owner.signal(signal.SIGCONT)
        owner.check_in()
        with pytest.raises(ThreadBusyError):
            owner.check_in()
        assert saver.history("t") == history
    assert ledger.counts() == {"pay": 1}


def test_a_thread_that_gets_further_each_time_is_never_given_up(saver):
    names = [str(number) for number in range(2 * MAX_RECOVERIES)]
    app = chain(**{name: Vanishes(name) for name in names}).compile(saver)
    abandon(app, "t")
    for _ in names[1:]:
        with pytest.raises(GeneratorExit):
            app.recover_abandoned()
    assert app.recover_abandoned()["t"].state["log"] == names


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_takeover_outlasts_a_restart_of_the_database_at_any_of_its_calls(kind, caplog):
    caplog.set_level(logging.INFO)
    durable = ("--appendonly", "yes", "--appendfsync", "always")
    with servers.postgres() if kind == "postgres" else servers.redis(*durable) as server:
        url = server.dsn if kind == "postgres" else server.url
        # Its calls: a look at the thread, the run's own read, the claim and the step.
        for calls_before in range(4):
            node = Vanishes("a")
            with open_saver(url) as saver:
                app = chain(only=node).compile(saver)
                abandon(app, "t")
                hooks = [[]] * calls_before + [[server.stop], [server.start]]
                Tap(saver, before=lambda hooks=hooks: hooks and [h() for h in hooks.pop(0)])
                assert app.recover_abandoned()["t"].state["log"] == ["a"]
            assert (node.calls, hooks) == (2, [])
    assert caplog.text.count("retrying for up to") == caplog.text.count("answers again") == 4


def test_a_takeover_waits_for_a_locked_sqlite_file(new_place, caplog):
    caplog.set_level(logging.INFO)
    place = new_place("sqlite")
    with place.open() as saver, ThreadPoolExecutor(1) as pool:
        leave(saver, "abandoned", "t")
        with closing(sqlite3.connect(*place.arguments)) as other:
            other.execute("BEGIN IMMEDIATE")
            recovery = pool.submit(
                chain(only=Logs("a")).compile(saver, name="job").recover_abandoned
            )
            until(lambda: "retrying for up to" in caplog.text)
        assert recovery.result()["t"].state["log"] == ["a"]
    assert "answers again" in caplog.text


def test_a_store_that_fails_ends_the_recovery(place):
    with place.open() as saver:
        for thread_id in "t", "u":  # The first run ends, and the saver is closed for the second.
            leave(saver, "abandoned", thread_id)
        with pytest.raises(StorageError, match="closed"):
            chain(only=lambda state: saver.close()).compile(saver, name="job").recover_abandoned()
