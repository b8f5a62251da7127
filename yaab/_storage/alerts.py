"""Tells the runs of this process when their threads have an urgent entry, which is a cancel."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Final

from ..exceptions import YaabError
from .requests import WriteBuffer

#: How often a store is asked, and only while some run has lasted from one look to the next.
LOOK_SECONDS: Final = 0.15

#: By owner, what to call for a run that is at work, and with what. It may block.
HANDLERS: Final[dict[str, tuple[Callable[[Any], None], Any]]] = {}
_alerted: set[str] = set()
# A child would stop its copy of a run, and tell the canceller that the run has stopped.
os.register_at_fork(after_in_child=HANDLERS.clear)


def alert_runner(owner: str) -> None:
    """It does not wait, and does nothing for another process's runner."""
    if (handler := HANDLERS.get(owner)) is not None and owner not in _alerted:
        _alerted.add(owner)
        _in_background(partial(handler[0], handler[1]), lambda: _alerted.discard(owner))


class Lookout:
    """Of one durable storage. It does not keep that from being collected."""

    def __init__(self, storage: Any) -> None:
        self._storage = weakref.ref(storage)
        self._seen: set[str] = set()
        self._is_asking = False

    def look(self, runs: Iterable[WriteBuffer]) -> None:
        """It does not wait."""
        threads = {buffer.owner: buffer.thread_id for buffer in runs}
        has_a_long_run, self._seen = not self._seen.isdisjoint(threads), set(threads)
        if has_a_long_run and not self._is_asking:
            self._is_asking = True
            _in_background(lambda: self._ask(threads), self._end_asking)

    def _ask(self, threads: dict[str, str]) -> None:
        if (storage := self._storage()) is not None and not storage.connection.is_closing:
            with suppress(YaabError):  # The runs hear of an outage by themselves.
                urgent = set(storage.mailbox.urgent().block(None))
                for owner, thread_id in threads.items():
                    if thread_id in urgent:
                        alert_runner(owner)

    def _end_asking(self) -> None:
        self._is_asking = False


def _in_background(call: Callable[[], None], then: Callable[[], None]) -> None:
    def serve() -> None:
        try:
            call()
        finally:
            then()

    try:
        threading.Thread(target=serve, name="yaab-cancels", daemon=True).start()
    except RuntimeError:  # The system has no OS thread to spare, so it is left to the next look.
        then()
