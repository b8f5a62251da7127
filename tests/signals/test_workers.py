"""Nobody has to poll for a run that crosses processes."""

import asyncio

from tests.graphs import Logs, chain
from tests.waiting import soon, until
from yaab._storage.signals import Signals

NEVER = 3600


def work(parent, place):
    Signals.poll_seconds = NEVER
    with place.open() as saver, chain(a=Logs("a")).compile(saver, name="woken").worker():
        until(lambda: saver.storage.signals.poll_seconds == NEVER)
        parent.check_in()


def test_a_submit_wakes_a_worker_and_its_run_wakes_the_caller(place, spawn, monkeypatch):
    monkeypatch.setattr(Signals, "poll_seconds", NEVER)
    with place.open() as saver:
        app = chain(a=Logs("a")).compile(saver, name="woken")
        spawn(work, place).hear()
        for _ in range(5):
            assert asyncio.run(soon(app.submit({}).aresult())).state["log"] == ["a"]
