"""Four workers run refunds while they are killed at random, and their server crashes once."""

import asyncio
import logging
import re
import signal
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from itertools import accumulate
from random import Random

import pytest

from benchmarks import servers
from tests.processes import Child
from tests.stores import DURABLE, Place
from tests.torture.refunds import BANK, TENANT, Client, compile_refunds
from tests.torture.sizes import size
from tests.waiting import PATIENCE

RUNS, KILLS, CLIENTS_AT_ONCE = size(30, 5000), size(3, 200), size(15, 150)
WORKERS = 4
#: A worker that is starved of CPU for this long counts as frozen, and may exceed a limit.
LEASE_SECONDS = 2
_TICKET = re.compile(r"ticket-[0-9a-f]{32}")


def work(parent, place, ledger):
    logging.getLogger("yaab.graph").setLevel("ERROR")
    with place.open() as saver:
        compile_refunds(saver, ledger).worker().run()


class Fleet:
    def __init__(self, place, ledger):
        self._arguments = work, place, ledger
        self._workers = [Child(*self._arguments) for _ in range(WORKERS)]
        #: By pid, a time at which the worker was still alive.
        self.killed_at = {}

    def replace(self, index):
        with closing(self._workers.pop(index)) as worker:
            self.killed_at[worker.pid] = time.monotonic()
            worker.kill()
            assert worker.exit_code() == -signal.SIGKILL, worker.hear()
        self._workers.append(Child(*self._arguments))

    def close(self):
        for worker in self._workers:
            worker.close()


@pytest.fixture(params=DURABLE)
def store(request, new_place):
    """A place, and the server that it has to itself, if it has one."""
    options = {"lease_seconds": LEASE_SECONDS, "timeout": 2 * PATIENCE}
    with ExitStack() as stack:
        if request.param == "postgres":
            server = stack.enter_context(servers.postgres())
            yield Place("postgres", "PostgresSaver", (server.dsn,), options), server
        elif request.param == "redis":
            durable = servers.redis("--appendonly", "yes", "--appendfsync", "always")
            server = stack.enter_context(durable)
            yield Place("redis", "RedisSaver", (server.url,), options), server
        else:
            yield Place("sqlite", "SQLiteSaver", new_place("sqlite").arguments, options), None


def test_kills_and_a_crash_lose_nothing_and_repeat_nothing(store, ledger, random, tally):
    place, server = store
    with place.open() as saver, closing(Fleet(place, ledger)) as fleet:
        app, clients = compile_refunds(saver, ledger), []
        while tally["runs"] < RUNS:
            clients.append(Client(app, f"refund-{len(clients)}", Random(random.random()), tally))
            tally["runs"] += clients[-1].runs

        def kill():
            fleet.replace(random.randrange(WORKERS))
            tally["kills"] += 1

        def crash():
            server.stop(crash=True)
            server.start()
            tally["crashes of the server"] += 1

        mishaps = [kill] * KILLS
        if server is not None:
            mishaps.insert(KILLS // 2, crash)
        asyncio.run(serve(clients, mishaps, random, tally))

        assert (
            sum(tally[f"runs {how}"] for how in ("done", "cancelled", "given up")) == tally["runs"]
        )
        assert tally["runs given up"] <= KILLS // 40
        assert tally["kills"] == KILLS
        statuses = {row.status for row in saver.threads(limit=RUNS)}
        assert statuses <= {"done", "cancelled", "failed"}
        lines = [line.split() for line in ledger.entries()]
        audit_effects(saver, clients, lines, tally)
        for limit in TENANT, BANK:
            most = tally[f"at once under {limit.name}"] = most_at_once(
                limit, lines, fleet.killed_at
            )
            assert 0 < most <= limit.concurrency


async def serve(clients, mishaps, random, tally):
    """The mishaps are spread over the threads, so that they hit runs at work on any machine."""
    waiting, due = iter(clients), asyncio.Semaphore(0)
    marks = {int((n + 0.5) * len(clients) / len(mishaps)) for n in range(len(mishaps))}

    async def attend():
        for client in waiting:
            tally["threads"] += 1
            if tally["threads"] in marks:
                due.release()
            try:
                await asyncio.wait_for(client.see_through(), 4 * PATIENCE)
            except Exception as error:
                error.add_note(repr(client))
                raise

    async def meddle():
        for mishap in mishaps:
            await due.acquire()
            await asyncio.sleep(random.uniform(0.05, 0.25))
            await asyncio.to_thread(mishap)

    async with asyncio.TaskGroup() as group:
        group.create_task(meddle())
        for _ in range(CLIENTS_AT_ONCE):
            group.create_task(attend())


def audit_effects(saver, clients, lines, tally):
    """An effect may come again only if no record of the thread has its earlier ticket."""
    effects = defaultdict(lambda: defaultdict(list))
    for _, thread_id, number, node, ticket in (line for line in lines if line[0] == "effect"):
        effects[thread_id][int(number), node].append(ticket)
    for client in clients:
        frames, own = saver.storage.read_whole(client.thread_id)[0], effects[client.thread_id]
        recorded = set(_TICKET.findall(b"".join(frames).decode("latin-1")))
        for *earlier, _ in own.values():
            assert recorded.isdisjoint(earlier), client
            tally["effects cut short"] += len(earlier)
        for number, state in client.states.items():
            last = [own[number, node][-1] for node in ("reserve", "rest", "pay")]
            assert state["tickets"] == last, client
            assert recorded.issuperset(last), client


def most_at_once(limit, lines, killed_at):
    spans = defaultdict(dict)
    for edge, _, pid, span, at in (line for line in lines if line[1] == limit.name):
        spans[int(pid), span][edge] = float(at)
    changes = []
    for (pid, _), span in spans.items():
        if (left := span.get("leave") or killed_at[pid]) > span["enter"]:
            changes += [(span["enter"], 1), (left, -1)]
    return max(accumulate(change for _, change in sorted(changes)))
