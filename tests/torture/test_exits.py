"""The interpreter exits while runs are under way and writes are queued."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.graphs import counter
from tests.proxy import Proxy
from tests.torture.sizes import size
from tests.waiting import PATIENCE

PROGRAM = """
import asyncio, itertools, logging, sys, threading, time
from yaab.graph import *

# A program that lasts long enough is told that a stock Redis keeps no AOF.
logging.getLogger("yaab.savers").addFilter(lambda record: "(AOF)" not in record.getMessage())
saver = {place.saver_class}(*{place.arguments!r}, **{place.options!r})
graph = StateGraph(channels={{"n": Channel("add", 0), "log": Channel("append")}})
graph.add_node("count", lambda state: {{"n": 1, "log": [state["n"]]}})
graph.add_edge(START, "count").add_edge("count", "count")
"""

HALF_READ_STREAMS = """
streams = []
for durability in ("sync", "async", "exit"):
    streams.append(graph.compile(saver, durability=durability).stream(thread_id=durability))
    assert len(list(itertools.islice(streams[-1], 20))) == 20
"""

BUSY_DAEMONS = """
for durability in ("sync", "async", "exit"):
    app = graph.compile(saver, durability=durability)
    options = {"thread_id": durability, "max_supersteps": 10**9}
    threading.Thread(target=app.invoke, kwargs=options, daemon=True).start()
while len(saver.threads()) < 3:
    time.sleep(0.01)
"""

A_WRITE_TO_A_SILENT_SERVER = """
stream = graph.compile(saver, durability="async").stream(thread_id="t")
next(stream)
print(flush=True)
input()
next(stream)
"""


def start(place, ending):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM.format(place=place) + ending],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def ending_of(process):
    with process:
        try:
            return process.communicate("\n", PATIENCE)[1], process.returncode
        finally:
            process.kill()


def count_of(saver, thread_id):
    """How far the thread got. It is whole, and can be continued at once."""
    state = saver.get(thread_id)[1]["state"]
    assert (state["log"] or []) == list(range(state["n"]))
    assert counter(0).compile(saver).invoke(thread_id=thread_id).state["n"] == state["n"] + 1
    return state["n"]


def test_steps_that_are_queued_at_exit_are_stored(place):
    assert ending_of(start(place, HALF_READ_STREAMS)) == ("", 0)
    with place.open() as saver:
        assert [count_of(saver, thread.thread_id) for thread in saver.threads()] == [20] * 3


def test_runs_on_daemon_threads_neither_hold_up_nor_crash_the_exit(place, tally):
    for _ in range(size(1, 10)):
        assert ending_of(start(place, BUSY_DAEMONS)) == ("", 0)
        with place.open() as saver:
            for thread_id in ("sync", "async", "exit"):
                count_of(saver, thread_id)
                saver.delete_thread(thread_id)
        tally["exits"] += 1


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_silent_server_does_not_hold_up_the_exit(request, new_place, kind):
    place, port = new_place(kind), request.getfixturevalue(f"{kind}_server").port
    with Proxy(port) as proxy:
        address = place.arguments[0].replace(f":{port}/", f":{proxy.port}/")
        patient = replace(place, arguments=(address,), options=place.options | {"timeout": 10**4})
        process = start(patient, A_WRITE_TO_A_SILENT_SERVER)
        process.stdout.readline()
        proxy.stall()
        assert ending_of(process) == ("", 0)
        assert proxy.holding.is_set()
