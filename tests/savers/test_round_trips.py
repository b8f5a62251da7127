"""What a call costs on the wire, counted by a relay between the saver and a real server."""

import asyncio
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from benchmarks.network import Traffic, slow_network
from tests.entry_points import ENTRY_POINTS
from tests.graphs import Asks, chain, noop
from tests.stores import SERVED

STEPS = 3


class Wire:
    def __init__(self, place, network):
        self.place, self.network = place, network
        self.open = replace(place, arguments=(network.address,)).open

    def cost(self, call, *arguments, **options):
        before = self.network.traffic()
        call(*arguments, **options)
        cost = Traffic(*(now - then for now, then in zip(self.network.traffic(), before)))  # noqa: B905
        return cost._replace(round_trips=cost.round_trips - cost.clock_trips)

    @contextmanager
    def chat(self, **options):
        """On a saver that has connected, and has made each kind of request before."""
        with self.open(**options) as saver:
            app = chat(saver)
            for _ in range(2):
                app.invoke({}, thread_id=f"first of {id(saver)}")
            saver.get("unknown")
            yield app


def chat(saver):
    return chain(a=noop, b=noop, c=noop).compile(saver, multi_turn=True, name="chat")


@pytest.fixture(params=SERVED)
def wire(request, new_place, monkeypatch):
    # On a busy machine any run lasts long enough for the background check for cancels to begin.
    monkeypatch.setattr("yaab._storage.writer.LOOK_SECONDS", 3600)
    place = new_place(request.param)
    with slow_network(place.arguments[0]) as network:
        yield Wire(place, network)


def test_a_new_or_warm_thread_takes_a_trip_for_its_claim_and_one_for_each_step(wire):
    started = time.monotonic()
    with wire.chat() as app:
        for call in ENTRY_POINTS:
            for _ in range(3):
                options = {"thread_id": call.__name__, "labels": {"user": "ann"}}
                cost = wire.cost(call, app, {"log": ["x" * 50_000]}, **options)
                assert cost.round_trips == STEPS + 1
                assert cost.bytes_read < 1000
    # Redis's time is asked on connecting, and again a second after a slow answer.
    assert wire.network.traffic().clock_trips <= 1 + time.monotonic() - started


def test_an_answer_to_a_warm_thread_needs_no_read(wire):
    with wire.chat() as warmed:
        app = chain(ask=Asks("?")).compile(warmed.checkpointer)
        app.invoke({}, thread_id="t")
        assert wire.cost(app.invoke, thread_id="t", resume=True).round_trips == 2


@pytest.mark.parametrize("keys", [None, [bytes(32)]], ids=["clear", "encrypted"])
def test_savers_that_take_turns_soon_read_first_and_only_what_is_new(wire, keys, monkeypatch):
    monkeypatch.setattr("yaab._storage.encryption.keyring._FRESH_SECONDS", 3600)
    with wire.chat(keys=keys) as here, wire.place.open(keys=keys) as saver:
        there, costs = chat(saver), []
        here.invoke({"log": ["x" * 50_000]}, thread_id="t")
        for call in ENTRY_POINTS * 2:
            there.invoke({"log": ["there"]}, thread_id="t")
            costs.append(wire.cost(call, here, {"log": ["here"]}, thread_id="t"))
        assert {cost.round_trips for cost in costs[2:]} == {STEPS + 2}
        assert max(cost.bytes_read for cost in costs[2:]) < 3000

        costs = [wire.cost(here.invoke, {"log": ["here"]}, thread_id="t") for _ in range(3)]
        assert [cost.round_trips for cost in costs] == [STEPS + 2, STEPS + 2, STEPS + 1]
        assert max(cost.bytes_read for cost in costs) < 1000


def test_a_submitted_turn_reads_little_of_a_warm_thread(wire):
    async def turn(app):
        async with app.worker():
            await app.asubmit({"log": ["next"]}, thread_id="t")
            while [each.status for each in await direct.athreads(after="s")] != ["done"]:
                await asyncio.sleep(0.01)

    with wire.chat() as app, wire.place.open() as direct:
        app.invoke({"log": ["x" * 500_000]}, thread_id="t")
        assert wire.cost(asyncio.run, turn(app)).bytes_read < 50_000
        assert app.get_state("t").state["log"][1:] == ["next"]
