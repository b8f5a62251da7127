"""Limits and schedules among real processes, some of which are killed."""

import asyncio
import os
import time
from datetime import timedelta

import pytest

from tests.background.helpers import let_pass
from tests.limits.helpers import ONE, TWO, Held, limited, line, most_in_a_window
from tests.processes import die, release_together
from tests.waiting import PATIENCE, forever, until
from yaab._storage.cells import Cell, Cells, family_named
from yaab._storage.shares import gate
from yaab._storage.shares.gate import LIMITS, Ticket
from yaab.graph import Limit

pytestmark = pytest.mark.slow

FLEETS = ["sqlite", "postgres", "clustered redis"]
BOTH = Limit("both", concurrency=2, rate=10, per=0.1)


def noting(ledger):
    async def node(state):
        ledger.add(f"in {os.getpid()} {time.time()}")
        await asyncio.sleep(0.005)
        ledger.add("out")

    return node


def serve(parent, place, ledger, node_limit):
    gate.STARTING_MS = PATIENCE * 1000
    with place.open() as saver:
        app = limited(noting(ledger), node_limit).compile(saver, name="job")
        parent.check_in()
        with app.worker():
            parent.hear()


@pytest.mark.parametrize(
    ("kind", "run_limit", "node_limit"),
    [*((kind, None, BOTH) for kind in FLEETS), ("pooled postgres", TWO, None), ("redis", TWO, TWO)],
)
def test_workers_share_a_limit_and_none_starves(
    any_place, spawn, ledger, kind, run_limit, node_limit
):
    place = any_place(kind)
    with place.open() as saver:
        app = limited(noting(ledger), node_limit).compile(saver, name="job")
        workers = [spawn(serve, place, ledger, node_limit) for _ in range(2)]
        release_together(workers)
        runs, deadline = [], time.monotonic() + PATIENCE
        while len({entry.split()[1] for entry in ledger.entries() if entry != "out"}) < 2:
            assert time.monotonic() < deadline
            runs += [app.submit({}, limit=run_limit) for _ in range(30)]
            assert {run.result(PATIENCE).status for run in runs[-30:]} == {"done"}
    at_work, starts = 0, []
    for word, *rest in map(str.split, ledger.entries()):
        at_work += 1 if word == "in" else -1
        starts += map(float, rest[1:])
        assert at_work <= 2
    assert len(starts) == len(runs)
    assert node_limit is not BOTH or most_in_a_window(starts, BOTH.per) <= BOTH.rate


def hang(parent, place):
    async def node(state):
        parent.tell()
        await forever()

    with place.open(lease_seconds=0.3) as saver:
        line(work=node).compile(saver, name="job").worker().run()


@pytest.mark.parametrize("kind", FLEETS)
def test_a_killed_workers_share_comes_back_and_its_run_takes_one_again(any_place, spawn, kind):
    place, starts = any_place(kind), []
    with place.open(lease_seconds=0.3) as saver:
        app = line(work=lambda state: starts.append(state["n"])).compile(saver, name="job")
        first, child = app.submit({"n": 1}, limit=ONE), spawn(hang, place)
        child.hear()
        second = app.submit({"n": 2}, limit=ONE)
        child.kill()
        with Held(saver, ONE), app.worker():
            assert app.submit({"n": 3}).result(PATIENCE).status == "done"
            assert app.get_state(first.thread_id).status == "abandoned"
        assert starts == [3]
        with app.worker():
            assert first.result(PATIENCE).status == second.result(PATIENCE).status == "done"
    assert sorted(starts) == [1, 2, 3]


def test_a_share_outlasts_its_lease_while_its_holder_lives(new_place):
    place = new_place("sqlite")
    with place.open(lease_seconds=0.3) as ours, place.open(lease_seconds=0.3) as theirs:
        with Held(theirs, ONE):
            ticket = ours.storage.shares.request(Ticket(ONE, lambda: None))
            time.sleep(0.8)
            assert not ticket.is_granted
        until(lambda: ticket.is_granted)
        ours.storage.shares.release(ticket)
    with place.open() as saver:  # Closing gave everything back.
        assert saver.storage.cells.scan(LIMITS) == []


@pytest.mark.parametrize(
    "kind", ["memory", "sqlite", "reference sqlite", "pooled postgres", "redis", "clustered redis"]
)
def test_cells_change_only_from_the_expected_version(any_place, kind):
    family = family_named("a {family}")
    a, b, other = Cell(family, "é'{}".encode()), Cell(family, b"b"), Cell(LIMITS, b"b")
    with any_place(kind).open() as saver:
        cells = saver.storage.cells
        assert (cells.read([a]), cells.scan(family)) == ([a], [])
        swaps = [a.becoming(b"\0\xff", 20), b.becoming(b"1", 10), other.becoming(b"2", 5)]
        a1, b1, _ = stored = [swap.new for swap in swaps]
        assert cells.swap(swaps) == cells.swap(swaps) == cells.read([a, b, other]) == stored
        assert cells.swap([a.becoming(b"late"), b.becoming(b"")]) == [a1, b1]
        assert cells.scan(family) == [b1, a1]
        assert cells.scan(family, 10) == cells.scan(family, 20, 1) == [b1]
        a2, gone = cells.swap([a1.becoming(b"3", 7), b1.becoming(b"")])
        assert (a2.body, gone, cells.scan(family)) == (b"3", b, [a2])
        assert cells.swap([b1.becoming(b"4")]) == [b]


def tick(parent, place, ledger, dies):
    if dies:  # When the tick is submitted, and the schedule is yet to be moved on.
        Cells.swap = lambda *_: die()
    with place.open(lease_seconds=0.3) as saver:
        app = line(work=lambda state, ctx: ledger.add(ctx.thread_id)).compile(saver, name="job")
        let_pass(app, timedelta(days=800))
        parent.check_in()
        with app.worker():
            parent.hear()


@pytest.mark.parametrize("kind", FLEETS)
def test_a_tick_starts_once_among_workers_that_race_and_die(any_place, spawn, ledger, kind):
    place = any_place(kind)
    with place.open() as saver:
        app = line(work=lambda state: None).compile(saver, name="job")
        for number in range(10):
            app.schedule(f"yearly {number}", "@yearly")
        first = app.schedules()[0].next_at
        release_together([doomed := spawn(tick, place, ledger, True)])
        assert doomed.exit_code() == -9
        release_together(workers := [spawn(tick, place, ledger, False) for _ in range(2)])
        until(lambda: all(each.next_at > first for each in app.schedules()))
        until(lambda: len(ledger.entries()) >= 10)
        for worker in workers:
            worker.check_in()
        last = app.schedules()[0].next_at.year - 1
    assert sorted(ledger.entries()) == [f"job/yearly {n}/{last}-01-01T00:00:00Z" for n in range(10)]
