"""Sends a process's announcements in the background."""

import logging
import sys
import threading
import time
from time import monotonic
from weakref import ref

from ..._stores import Channel
from ..pool import Pool
from .pace import Pace

log = logging.getLogger("yaab.savers")

#: Under load. Each NOTIFY takes a lock of the whole server, and each message wakes all listeners.
_SECONDS_BETWEEN_SENDS = 0.005
_REST_AFTER_FAILURE = 0.25
_LONGEST_FLUSH = 0.5
_FLUSH_CHECK_SECONDS = 0.001
_KEYS_PER_MESSAGE = 800


class Announcer:
    """For one process. It has no lock, so a signal handler can use it at any point."""

    def __init__(self, channel: Channel, sender: str) -> None:
        self._channel = channel
        self._sender = sender
        self._pool = Pool("yaab-announcer", 1)
        self._pace = Pace(_SECONDS_BETWEEN_SENDS)
        self._pending: set[str] = set()
        #: Whether a job is still to take what is pending.
        self._is_due = False
        #: An item for each batch that is on its way.
        self._sending: list[None] = []
        self._is_failing = False
        self._has_sent = False

    def add(self, key: str) -> None:
        self._pending.add(key)
        if self._is_due or sys.is_finalizing():
            return
        # The children of multiprocessing end without running `atexit` functions.
        if not self._has_sent and (util := sys.modules.get("multiprocessing.util")) is not None:
            util.Finalize(self, _flush_if_alive, (ref(self),), exitpriority=0)
        try:
            self._is_due = self._has_sent = True
            self._pool.submit(self._send_in_turn)
        except BaseException as error:
            self._is_due = False
            if not isinstance(error, RuntimeError):  # There is no OS thread to be had.
                raise
        main = threading.main_thread()
        if threading.get_ident() == main.ident and not main.is_alive():
            self.flush()  # The caller is an `atexit` function, and ours may have run already.

    def flush(self) -> None:
        """Waits briefly until all is sent, unless the store is known to be out of reach."""
        if self._pending and not self._is_due and not self._is_failing:
            self._send()
        deadline = monotonic() + _LONGEST_FLUSH
        while (self._pending or self._sending) and not self._is_failing and monotonic() < deadline:
            time.sleep(_FLUSH_CHECK_SECONDS)

    def _send_in_turn(self) -> None:
        self._pace.wait_for_turn()
        self._send()
        if self._is_failing:
            time.sleep(_REST_AFTER_FAILURE)

    def _send(self) -> None:
        """What fails is dropped: its subscribers poll."""
        self._sending.append(None)
        try:
            self._is_due = False
            keys = list(self._pending)
            self._pending.difference_update(keys)
            if keys:
                starts = range(0, len(keys), _KEYS_PER_MESSAGE)
                parts = (keys[start : start + _KEYS_PER_MESSAGE] for start in starts)
                self._channel.send([" ".join([self._sender, *part]) for part in parts])
                self._is_failing = False
        except (Exception, SystemExit) as error:  # A password function may raise anything.
            self._is_failing = True
            log.debug("other processes could not be woken: %s", error)
        finally:
            self._sending.pop()


def _flush_if_alive(reference: "ref[Announcer]") -> None:
    if (announcer := reference()) is not None:
        announcer.flush()
