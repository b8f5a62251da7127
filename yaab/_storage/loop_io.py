"""Lets an event loop talk to the server itself, for a run that has the saver to itself.

Going through the writer wakes two OS threads for each step, which can take longer than the step.
Many runs share that cost. Nothing here waits, and all that is unusual is left to the writer.
"""

import asyncio
import os
from contextlib import suppress
from time import monotonic
from typing import Any

from .._needs import TIME_SLICE, other_tasks
from .requests import StoreRequest
from .writer import Writer

#: Larger writes take long enough to copy and to encrypt that the event loop should not.
MAX_BYTES = 256 << 10
# The writer takes over after this long, as it knows when to give up on a server.
_PATIENCE_SECONDS = 0.05


async def settle(writer: Writer, request: StoreRequest) -> Any:
    """Wait until what has been asked of `request` so far is done."""
    asked, loop = request.asked, asyncio.get_running_loop()
    news: asyncio.Future[bool] | None = None

    def tell(is_readable: bool) -> None:
        if news is not None and not news.done():
            news.set_result(is_readable)

    def taken_over() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(tell, False)

    while (socket := writer.connection.try_without_waiting(request, taken_over)) is not None:
        try:
            news = loop.create_future()
            timer = loop.call_later(_PATIENCE_SECONDS, tell, False)
            loop.add_reader(socket, tell, True)
            is_readable = await news
        except asyncio.CancelledError:
            writer.submit(request).cancel()  # The run may go on, and the write may need repeating.
            raise
        finally:
            loop.remove_reader(socket)
            os.close(socket)
        timer.cancel()
        if not is_readable:
            break

    if not request.is_settled(asked):
        return await writer.submit(request)
    if request.error is not None:
        raise request.error
    # Answers can come so fast that a run never has to wait.
    if news is None and monotonic() > writer.yield_at:
        await other_tasks()
        writer.yield_at = monotonic() + TIME_SLICE
    return request.result
