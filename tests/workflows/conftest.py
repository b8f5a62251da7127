import asyncio

import pytest

from tests.graphs import invoke
from tests.processes import ledger, spawn
from tests.stores import ALL, Keeper

__all__ = ["invoke", "ledger", "spawn"]


@pytest.fixture(params=[*ALL, "own"])
def checkpointer(request, new_place):
    """Each of our savers, and a user's class with only three methods."""
    if request.param == "own":
        yield Keeper()
    else:
        with new_place(request.param).open() as saver:
            yield saver


@pytest.fixture(params=["stream", "astream"])
def consume(request):
    """`consume(app, listener, ...)` hands it each event, and closes the stream if it says True."""

    def through_stream(app, listener, *inputs, **options):
        events = app.stream(*inputs, **options)
        any(map(listener, events))
        events.close()

    async def through_astream(app, listener, *inputs, **options):
        events = app.astream(*inputs, **options)
        async for event in events:
            if listener(event):
                break
        await events.aclose()

    if request.param == "stream":
        return through_stream
    return lambda *arguments, **options: asyncio.run(through_astream(*arguments, **options))


@pytest.fixture
def events_of(consume):
    def collect(app, *inputs, **options):
        events = []
        consume(app, events.append, *inputs, **options)
        return events

    return collect
