"""Connections break and servers crash at random points of many runs that share their commits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks import servers
from tests.processes import Ledger
from tests.proxy import Proxy
from tests.redis.servers import cluster
from tests.savers.taps import Tap
from tests.torture.orders import Orders
from tests.torture.sizes import size
from yaab.graph import PostgresSaver, RedisSaver

RUNS = 4


def outlast(saver, mishap, chance, times, random, tally, folder):
    """No call fails, and no work is done twice, with `mishap()` before some calls to the store."""
    ledgers = [Ledger(folder / f"ledger{number}") for number in range(RUNS)]
    unbroken = Orders(ledgers[0]).unbroken()

    def now_and_then():
        if tally["mishaps"] < times and random.random() < chance:
            tally["mishaps"] += 1
            mishap()

    def run(orders, number):
        assert orders.finish(orders.compile(saver), str(number)) == unbroken, orders
        counts = orders.ledger.counts()
        assert {counts[entry] for entry in counts if entry.startswith("ran")} == {1}, orders
        orders.audit()

    Tap(saver, before=now_and_then)
    with ThreadPoolExecutor(RUNS) as pool:
        while tally["mishaps"] < times:
            variants = [Orders.any(random, ledger) for ledger in ledgers]
            list(pool.map(run, variants, range(tally["runs"], tally["runs"] + RUNS)))
            tally["runs"] += RUNS


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_runs_outlast_cuts_before_and_after_commits(
    request, new_place, random, tally, tmp_path, kind
):
    place, port = new_place(kind), request.getfixturevalue(f"{kind}_server").port
    with Proxy(port) as proxy:
        place.arguments = (place.arguments[0].replace(f":{port}/", f":{proxy.port}/"),)
        faults = [proxy.cut_request, proxy.lose_reply]
        with place.open() as saver:
            times = size(15, 500)
            outlast(saver, lambda: random.choice(faults)(), 0.1, times, random, tally, tmp_path)
        assert proxy.connections > times / 2


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_runs_outlast_crashes_of_the_server(random, tally, tmp_path, kind):
    with ExitStack() as stack:
        if kind == "postgres":
            server = stack.enter_context(servers.postgres())
            saver = stack.enter_context(PostgresSaver(server.dsn, timeout=120))
        else:
            durable = servers.redis("--appendonly", "yes", "--appendfsync", "always")
            server = stack.enter_context(durable)
            saver = stack.enter_context(RedisSaver(server.url, timeout=120))
        operator = stack.enter_context(ThreadPoolExecutor(1))

        def crash():
            server.stop(crash=True)
            server.start()

        outlast(saver, lambda: operator.submit(crash), 0.02, size(1, 20), random, tally, tmp_path)


def test_runs_outlast_moving_slots(random, tally, tmp_path):
    with (
        cluster() as nodes,
        RedisSaver(nodes.url, timeout=120) as saver,
        ThreadPoolExecutor(1) as operator,
    ):
        moves = []

        def move_a_busy_slot():
            for key in nodes.keys(f"*thread:{tally['runs']}"):
                with nodes.migrating(nodes.slot_of(key)) as move:
                    move(key)
                tally["slots moved"] += 1

        def mishap():
            moves.append(operator.submit(move_a_busy_slot))

        outlast(saver, mishap, 0.02, size(2, 40), random, tally, tmp_path)
        for move in moves:
            move.result()
