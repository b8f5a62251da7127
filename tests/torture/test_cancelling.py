"""A run is cancelled while each of its calls to the store is under way."""

import asyncio
from itertools import count
from threading import Event

import pytest

from tests.graphs import Logs, chain
from tests.savers.taps import Tap
from tests.torture.orders import Orders
from tests.torture.sizes import size
from tests.waiting import PATIENCE, soon, until


class Holdup:
    """Holds one call to the store, which is known by its number, until it is released."""

    def __init__(self):
        self.hold(-1)

    def hold(self, number):
        self.calls_left, self.reached, self.released = number, Event(), Event()

    def __call__(self):
        self.calls_left -= 1
        if self.calls_left == -1:
            self.reached.set()
            assert self.released.wait(PATIENCE)

    async def catches(self, run):
        while not (self.reached.is_set() or run.done()):
            await asyncio.sleep(0.001)
        return self.reached.is_set()


async def cancel_for_good(run):
    """As a cancel scope does, so that the run cannot wait for its last write either."""
    while not run.done():
        run.cancel()
        await asyncio.sleep(0)


async def finish(app, thread_id):
    result = await app.ainvoke(thread_id=thread_id)
    while result.interrupted:
        answers = {each.id: f"<answer {each.value}>" for each in result.interrupts[:1]}
        result = await app.ainvoke(thread_id=thread_id, answers=answers)
    return result


@pytest.mark.parametrize("side", ["before", "after"])
def test_the_next_call_continues_at_once(place, ledger, random, tally, side):
    orders, holdup = Orders(ledger, has_async_nodes=True, laps=1), Holdup()
    unbroken, stride = orders.unbroken(), size(4, 1)

    async def main(app):
        for number in count(random.randrange(stride), stride):
            holdup.hold(number)
            run = asyncio.create_task(finish(app, str(number)))
            if not await holdup.catches(run):
                holdup.hold(-1)
                break
            await cancel_for_good(run)
            again = asyncio.create_task(finish(app, str(number)))
            await asyncio.sleep(0)
            holdup.released.set()
            assert await soon(again) == unbroken
            orders.audit()
            tally["waits"] += 1

    with place.open() as saver:
        Tap(saver, **{side: holdup})
        asyncio.run(main(orders.compile(saver)))
    assert tally["waits"] > 3


def test_a_cancelled_run_waits_for_its_last_write(place):
    holdup = Holdup()

    async def main(app):
        run = asyncio.create_task(app.ainvoke({}, thread_id="t"))
        assert await holdup.catches(run)
        run.cancel()
        for _ in range(10):
            await asyncio.sleep(0)
        assert not run.done()
        holdup.released.set()
        await soon(asyncio.wait([run]))
        assert run.cancelled()

    with place.open() as saver:
        Tap(saver, before=holdup)
        app = chain(a=lambda state: holdup.hold(0)).compile(saver)
        asyncio.run(main(app))
        assert app.get_state("t").status == "done"


def test_a_last_write_that_ctrl_c_interrupts_is_still_stored(place):
    presses = []

    def press():
        if presses:
            raise presses.pop()

    with place.open() as saver, place.open() as other:
        Tap(saver, before=press)
        app = chain(a=Logs("a"), b=lambda state: presses.append(KeyboardInterrupt)).compile(saver)
        with pytest.raises(KeyboardInterrupt):
            app.invoke({}, thread_id="t")
        until(lambda: other.threads("done"))
