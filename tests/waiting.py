"""Deadlines for what has no event to wait on."""

import asyncio
import time

#: Only a broken test or product waits this long.
PATIENCE = 60

_POLL_SECONDS = 0.005


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(_POLL_SECONDS)


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, PATIENCE)


async def forever():
    await asyncio.Event().wait()
