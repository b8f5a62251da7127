"""A process dies in the middle of a workflow."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import servers
from tests.graphs import Logs, chain
from tests.processes import die
from tests.stores import Place
from tests.waiting import forever, until
from tests.workflows.shapes import mapped, nested


def batch(ledger, is_async, hangs):
    """200 items. If it `hangs`, that is in each from the hundredth on."""

    def work(n):
        return signal.pause() if hangs and n >= 100 else ledger.node(n)(n)

    async def awork(n):
        await (forever() if hangs and n >= 100 else asyncio.sleep(0))
        return work(n)

    return mapped(awork if is_async else work, range(200))


def hang_half_way(parent, place, ledger, is_async):
    batch(ledger, is_async, True).compile(place.open()).invoke({}, thread_id="t", max_concurrency=8)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_kill_after_100_of_200_sends_leaves_100_to_do(is_async, spawn, place, ledger):
    child = spawn(hang_half_way, place, ledger, is_async)
    with place.open() as saver:
        app = batch(ledger, is_async, False).compile(saver)
        until(lambda: saver.get("t") and len(app.get_state("t").next) == 100)
        child.kill()
        assert app.invoke(thread_id="t", max_concurrency=8).state["log"] == list(range(200))
    assert set(ledger.counts().values()) == {1}


def deep(ledger, third):
    return nested(chain(a=ledger.node("a"), b=ledger.node("b"), c=third), 3)


def die_deep_inside(parent, place, ledger):
    deep(ledger, lambda s: die()).compile(place.open(), name="job").invoke({}, thread_id="t")


def test_a_subgraphs_finished_steps_outlive_a_kill(spawn, place, ledger, engine):
    assert spawn(die_deep_inside, place, ledger).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = deep(ledger, Logs("c")).compile(saver, engine=engine)
        assert app.invoke(thread_id="t").state["log"] == ["a", "b", "c"]
    assert ledger.counts() == {"a": 1, "b": 1}


@pytest.mark.slow
def test_a_takeover_outlasts_a_restart_of_the_database(spawn, ledger):
    with servers.postgres() as server, ThreadPoolExecutor(1) as pool:

        def restart(state):
            server.stop()
            pool.submit(server.start)
            return {"log": ["c"]}

        place = Place("postgres", "PostgresSaver", (server.dsn,))
        assert spawn(die_deep_inside, place, ledger).exit_code() == -signal.SIGKILL
        with place.open() as saver:
            app = deep(ledger, restart).compile(saver, name="job")
            assert app.recover_abandoned()["t"].state["log"] == ["a", "b", "c"]
            assert app.get_state("t").status == "done"
