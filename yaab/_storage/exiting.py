"""Hands over the runs that are still under way when the interpreter exits.

Their nodes may be at work on daemon threads, which go on until all `atexit` functions have run.
After that no other OS thread runs Python again. So the notes are written later still, by a
finalizer, in the garbage collection that the interpreter makes before it takes the modules apart.
"""

import atexit
import gc
import sys
import time
from contextlib import suppress
from time import monotonic

from ..exceptions import StorageError, YaabError
from .dialing import Dialer
from .forking import disconnect_all
from .requests import WriteBuffer
from .writer import HURRIED_SECONDS, TICK, Writer, wait_briefly, writers

_MAX_BATCH = 1000


@atexit.register
def _finish_at_exit() -> None:
    """Stores what unfinished runs have queued. A store that is silent does not hold up the exit."""
    queued = {writer: writer.send_everything() for writer in writers()}
    unsettled = set(wait_briefly([request for each in queued.values() for request in each]))
    disconnect_all(HURRIED_SECONDS)
    gc.enable()  # Or the interpreter skips that collection.
    _AfterOtherThreads([writer for writer, each in queued.items() if unsettled.isdisjoint(each)])


class _AfterOtherThreads:
    """It is garbage from the start, and only a collection can free it."""

    def __init__(self, writers: list[Writer]) -> None:
        self._writers = writers
        self._cycle = self

    def __del__(self) -> None:
        if not sys.is_finalizing():
            type(self)(self._writers)
            return
        for writer in self._writers:
            if buffers := writer.hand_over_all():
                # The leases lapse anyway, and nobody is left to hear of a failure.
                with suppress(Exception):
                    _store(writer.connection.dialer, buffers)


def _store(dialer: Dialer, buffers: list[WriteBuffer]) -> None:
    """An OS thread may have been stopped with the shared connection, so this makes its own."""
    deadline = monotonic() + HURRIED_SECONDS
    # A Database allows a third of its timeout for silence.
    with dialer.connected(3 * HURRIED_SECONDS) as database:
        while buffers and monotonic() < deadline:
            batch = buffers[:_MAX_BATCH]
            try:
                results = database.commit([buffer.next_argument() for buffer in batch])
            except YaabError as error:
                if not (isinstance(error, StorageError) and error.transient):
                    raise
                time.sleep(TICK)
                continue
            for buffer, accepted in zip(batch, results, strict=True):
                if accepted is not None:
                    buffer.succeed(accepted)
                    deadline = monotonic() + HURRIED_SECONDS
            buffers = [buffer for buffer in buffers if not buffer.is_settled(buffer.asked)]
