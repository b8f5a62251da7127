"""Keys are rotated again and again beside a busy worker, and `yaab rekey` is killed at random."""

import os
import time
from contextlib import ExitStack
from itertools import count

import pytest

from tests.cli.commands import at
from tests.encryption.planting import OLD, check_what_was_planted, plant
from tests.postgres.servers import dsn_of, pgbouncer
from tests.redis.servers import cluster
from tests.stores import DURABLE
from tests.torture.sizes import size
from tests.waiting import PATIENCE
from yaab.cli import main
from yaab.graph import END, START, Channel, Limit, StateGraph

STEPS = 12


@pytest.fixture(params=size(["sqlite"], [*DURABLE, "pgbouncer", "cluster"]))
def store(request, new_place):
    with ExitStack() as stack:
        kind = request.param
        place = new_place({"pgbouncer": "postgres", "cluster": "redis"}.get(kind, kind))
        if kind == "pgbouncer":
            port = stack.enter_context(pgbouncer(request.getfixturevalue("postgres_server")))
            place.arguments = (dsn_of(port, user="postgres:open%20sesame"),)
        elif kind == "cluster":
            place.arguments = (stack.enter_context(cluster()).url,)
        yield place


def rekey(parent, place, keys):
    os.environ["YAAB_KEYS"] = ",".join(key.hex() for key in keys)
    parent.tell()
    return main(["rekey", *at(place)])


def finish_rekeying(spawn, place, keys):
    child = spawn(rekey, place, keys)
    child.hear()
    assert child.hear() == 0


def counter(saver):
    def work(state, ctx):
        ctx.emit(step := len(state["log"]))
        return {"log": [ctx.receive("go") if step == STEPS // 2 else step]}

    graph = StateGraph(channels={"log": Channel("append", [])}).add_node(work)
    graph.add_conditional_edges("work", lambda state: END if len(state["log"]) == STEPS else "work")
    return graph.add_edge(START, "work").compile(saver, name="counter")


def test_no_run_is_disturbed_and_nothing_is_lost(store, spawn, random, caplog):
    numbers, limit = count(), Limit("tenant", concurrency=3)
    keys, runs, waiting = [OLD], {}, []
    with store.open() as saver:
        ordered = plant(saver)
    finish_rekeying(spawn, store, keys)

    def submit(app, number):
        return app.submit({}, key=str(number), limit=limit).thread_id

    for _ in range(size(1, 8)):
        keys = [random.randbytes(32), keys[0]]
        with store.open(keys=keys) as saver, (app := counter(saver)).worker():
            for _ in range(size(2, 6)):
                child = spawn(rekey, store, keys)
                child.hear()
                for number in waiting:
                    assert app.send(runs[number], "go", STEPS // 2, key="once")
                waiting = [next(numbers) for _ in range(4)]
                runs |= {number: submit(app, number) for number in waiting}
                app.schedule("rare", "0 0 29 2 *", {"log": waiting})
                time.sleep(random.uniform(0, 0.3))
                child.kill()
            saver.prune(runs[0], keep_last=1)
            finish_rekeying(spawn, store, keys)

    with store.open(keys=keys[:1]) as saver, (app := counter(saver)).worker():
        for number, thread_id in runs.items():
            assert submit(app, number) == thread_id
            assert app.send(thread_id, "go", STEPS // 2, key="once") == (number in waiting)
            result = app.submit({}, key=str(number)).result(PATIENCE) if number else None
            assert result is None or result.state["log"] == list(range(STEPS))
        for thread_id in list(runs.values())[1:]:
            emitted = [event.data for event in app.follow(thread_id, kinds=["custom"])]
            assert list(dict.fromkeys(emitted)) == list(range(STEPS))
        assert len(app.schedules()) == 1
        check_what_was_planted(saver, ordered)
    errors = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert errors == ["thread 'failed' failed with ValueError"]
