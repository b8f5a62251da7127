"""Runs the run loop, which is a coroutine, for a caller who is not async.

The coroutine is stepped right here, with no event loop, for as long as it has nothing to wait for.
Before it first awaits something real, it awaits `event_loop()`, and the rest runs on a loop.
"""

import asyncio
from collections.abc import Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")


@coroutine
def event_loop() -> Generator[None, None, None]:
    """Moves to an event loop. If there is one already, lets its other tasks run."""
    yield


def drive(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    # With a factory, the loop does not replace one that the caller has set for this thread.
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def finish() -> T:
        # Not `runner.run`, which would keep Ctrl-C from a node or a write that is blocking.
        with runner:
            return loop.run_until_complete(task)

    if asyncio._get_running_loop() is None:
        return finish()
    with ThreadPoolExecutor(1, "yaab-loop") as thread:
        outcome = thread.submit(finish)
        try:
            wait([outcome])
        except BaseException:
            loop.call_soon_threadsafe(task.cancel)
            raise
    return outcome.result()
