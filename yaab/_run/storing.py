"""Stores a superstep's progress for a node that waits for that, wherever the node is running."""

import asyncio
from concurrent.futures import Future, wait
from functools import partial
from typing import Final

from .drivers import DRIVER, FOR_ASYNC_CALLERS, FOR_SYNC_CALLERS
from .recorder import Recorder
from .threads import spawn, submit

#: How long a sync `once` in an async node may hold up the event loop.
_LOOP_SECONDS: Final = 0.1


def store_progress(recorder: Recorder) -> Future[None] | None:
    """On an event loop it does not wait long for a slow store, and returns what is under way."""
    if (storing := _store_at_home(recorder)) is not None:
        storing.result()
    elif need := recorder.flush():
        if asyncio._get_running_loop() is None:
            need.block(FOR_SYNC_CALLERS)
            return None
        storing = submit(spawn, partial(need.block, FOR_SYNC_CALLERS))
        if not wait([storing], _LOOP_SECONDS).done:
            return storing
        storing.result()
    return None


async def astore_progress(recorder: Recorder) -> None:
    if (storing := _store_at_home(recorder)) is not None:
        await asyncio.wrap_future(storing)
    elif need := recorder.flush():
        await need.suspend(FOR_ASYNC_CALLERS)


def _store_at_home(recorder: Recorder) -> Future[None] | None:
    """A checkpointer of the user's may be tied to the caller's OS thread."""
    if recorder.journal.needs_polling and (home := DRIVER.get().home) is not None:
        return submit(home, recorder.flush)
    return None
