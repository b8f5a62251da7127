"""A graph that does what its inputs say, and ways to page through a saver."""

import asyncio
import threading

from tests.graphs import Boom, chain
from tests.waiting import PATIENCE, forever

ACME, ZETA = {"tenant": "acme"}, {"tenant": "zeta"}


def act(state, ctx):
    if state.get("do") == "fail":
        raise Boom
    if state.get("do") == "ask":
        return {"log": [ctx.interrupt(state.get("text"), timeout=state.get("timeout"))]}
    if state.get("do") == "receive":
        return {"log": [ctx.receive("news")]}
    return {"log": ["acted"]}


def desk(saver, name="desk", **options):
    return chain(act=act).compile(saver, name=name, **options)


class Held:
    """A graph whose first node waits to be let go, or with `is_async` to be cancelled."""

    def __init__(self, saver, *, is_async=False, fails_on=None):
        self.entered, self.go, self.cancelled = (threading.Event() for _ in range(3))
        self.later, self._fails_on = [], fails_on
        first = self._wait_forever if is_async else self._wait
        graph = chain(first=first, later=lambda state: self.later.append(1))
        self.app = graph.compile(saver, name="desk")

    def _wait(self, state, ctx):
        ctx.emit(state.get("text"))
        self.entered.set()
        assert self.go.wait(PATIENCE)
        if self._fails_on is not None and state["text"] == self._fails_on:
            raise Boom
        ctx.emit(state.get("text"))
        return {"log": [state.get("text")]}

    async def _wait_forever(self, state):
        self.entered.set()
        try:
            await forever()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise


def ids(items):
    return [item.thread_id for item in items]


def all_pages(list_page, size, after=lambda item: item.cursor, **options):
    items = list_page(limit=size, **options)
    while page := items and list_page(limit=size, after=after(items[-1]), **options):
        assert len(page) <= size
        assert len(items) < 1000, "the pages repeat"
        items += page
    return items
