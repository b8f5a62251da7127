"""Workers that share a store and are killed at random: `python -m benchmarks.fleet`.

Each time a task starts, it writes a ticket of its own to a file, and returns it as its result. So
the file tells what ran, and the store's raw records tell which of those runs were recorded.
"""

import argparse
import logging
import multiprocessing
import os
import random
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import pairwise
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from benchmarks import servers
from yaab._storage.saver import Saver
from yaab.exceptions import ThreadBusyError
from yaab.graph import START, Channel, CompiledGraph, GraphContext, StateGraph, open_saver

#: How long each takes. `quick` is recorded on its own while its sibling `slow` still runs.
TASKS = {"plan": 0.002, "quick": 0.0, "slow": 0.015, "merge": 0.002, "send": 0.002}
_TICKET = re.compile(r"ticket-[a-z]+-[0-9a-f]{32}")
_POLL_SECONDS = 0.02
_STALL_SECONDS = 120


@dataclass
class Report:
    threads: int
    kills: int
    seconds: float
    #: Threads that are done, with one result from each task.
    finished: int = 0
    #: Threads that `recover_abandoned` carried on.
    recovered: int = 0
    #: Runs of a task that a kill cut short before they were recorded.
    cut_short: int = 0
    #: Tasks that ran again although the store had their result.
    repeated: int = 0

    def __str__(self) -> str:
        return (
            f"{self.finished:,} of {self.threads:,} threads finished in {self.seconds:.1f} s; "
            f"{self.kills} workers killed, {self.recovered} threads recovered, "
            f"{self.cut_short} tasks in flight ran again, {self.repeated} recorded tasks ran again"
        )


def run_fleet(
    url: str, threads: int = 2000, workers: int = 4, kills: int = 100, **options: Any
) -> Report:
    """`url` and `options` name an empty store."""
    context = multiprocessing.get_context("forkserver")
    thread_ids = [f"job-{number}" for number in range(threads)]
    with TemporaryDirectory() as folder, open_saver(url, **options) as saver:
        tickets = Path(folder, "tickets")
        tickets.touch()

        def start(place: int) -> BaseProcess:
            arguments = url, options, tickets, thread_ids[place::workers]
            worker = context.Process(target=_work, args=arguments, daemon=True)
            worker.start()
            return worker

        started = time.monotonic()
        fleet = [start(place) for place in range(workers)]
        wait = partial(_wait, fleet)
        try:
            for kill in range(kills):
                share = (kill + random.uniform(0.5, 1)) / (kills + 1)
                wait(partial(_has_lines, tickets, share * threads * len(TASKS)))
                place = random.randrange(workers)
                _kill(fleet[place])
                fleet[place] = start(place)
            wait(partial(_has_lines, tickets, threads * len(TASKS)))
            wait(lambda: sum(len(saver.threads(s, threads)) for s in ("done", "failed")) == threads)
        finally:
            for worker in fleet:
                _kill(worker)
        report = Report(threads, kills, time.monotonic() - started)
        _audit(report, saver, tickets)
        return report


def _work(url: str, options: dict[str, Any], tickets: Path, thread_ids: list[str]) -> None:
    # The report counts the takeovers, so they need not be logged.
    logging.getLogger("yaab.graph").setLevel("ERROR")
    saver = open_saver(url, **options)
    app = _compile(saver, os.open(tickets, os.O_WRONLY | os.O_APPEND))
    known = {thread.thread_id for thread in saver.threads(limit=sys.maxsize)}
    for thread_id in (thread_id for thread_id in thread_ids if thread_id not in known):
        app.recover_abandoned()
        with suppress(ThreadBusyError):
            app.invoke(thread_id=thread_id)
    while True:
        app.recover_abandoned()
        time.sleep(_POLL_SECONDS)


def _compile(saver: Saver, tickets: int) -> CompiledGraph:
    def run(task: str, state: dict[str, Any], ctx: GraphContext) -> dict[str, Any]:
        ticket = f"ticket-{task}-{uuid4().hex}"
        os.write(tickets, f"{ctx.thread_id} {task} {ticket}\n".encode())
        time.sleep(TASKS[task])
        return {"tickets": [ticket]}

    graph = StateGraph(channels={"tickets": Channel("append")})
    for task in TASKS:
        graph.add_node(task, partial(run, task))
    for path in (START, "plan", "quick", "merge", "send"), ("plan", "slow", "merge"):
        for source, target in pairwise(path):
            graph.add_edge(source, target)
    return graph.compile(saver, name="fleet")


def _has_lines(file: Path, count: float) -> bool:
    return file.read_bytes().count(b"\n") >= count


def _wait(fleet: list[BaseProcess], condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _STALL_SECONDS
    while not condition():
        if not all(worker.is_alive() for worker in fleet):
            raise RuntimeError("a worker died without being killed")
        if time.monotonic() > deadline:
            raise TimeoutError("the fleet has stalled")
        time.sleep(_POLL_SECONDS)


def _kill(worker: BaseProcess) -> None:
    worker.kill()
    worker.join()


def _audit(report: Report, saver: Saver, tickets: Path) -> None:
    ran: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for thread_id, task, ticket in map(str.split, tickets.read_text().splitlines()):
        ran[thread_id][task].append(ticket)
    for thread_id, runs in ran.items():
        whole, newest = saver.storage.read_whole(thread_id), saver.get(thread_id)
        if whole is None or newest is None:
            continue
        recorded = set(_TICKET.findall(b"".join(whole[0]).decode("latin-1")))
        snapshot, last_runs = newest[1], [own[-1] for own in runs.values()]
        is_whole = len(runs) == len(TASKS) and snapshot["state"]["tickets"] == last_runs
        report.finished += snapshot["status"] == "done" and is_whole
        report.recovered += "recoveries" in snapshot
        for ticket in (ticket for own in runs.values() for ticket in own[:-1]):
            report.repeated += ticket in recorded
            report.cut_short += ticket not in recorded


@contextmanager
def _store(kind: str) -> Iterator[str]:
    if kind == "postgres":
        with servers.postgres() as server:
            yield server.dsn
    else:
        # By name, which keeps the tests' untyped helpers out of the type check.
        with import_module("tests.redis.servers").cluster() as cluster:
            yield cluster.url


def main() -> int:
    kinds = ["postgres", "redis-cluster"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet", description=__doc__)
    parser.add_argument("--store", choices=kinds, help="default: one after the other")
    parser.add_argument("--threads", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--kills", type=int, default=100)
    given = parser.parse_args()
    # Otherwise each new worker spends longer on its imports than it lives.
    multiprocessing.set_forkserver_preload(["yaab.graph"])
    is_sound = True
    for kind in [given.store] if given.store else kinds:
        with _store(kind) as url:
            report = run_fleet(url, given.threads, given.workers, given.kills)
        print(f"{kind}: {report}", flush=True)
        is_sound &= report.finished == report.threads and not report.repeated
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
