"""Renews the leases of the runs that have not written lately.

Every write of a run renews its lease, so only a run that is in a long node needs this. A renewal
changes the thread's row and nothing else. It has an OS thread and a connection of its own, so that
it never waits behind another run's huge write or locked row.
"""

import os
import threading
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from .connection import SharedConnection
from .requests import StoreRequest, WriteBuffer

_MAX_BATCH = 1000


class _Renewal(StoreRequest):
    __slots__ = ("_asked_at", "_buffers", "_shared")

    is_for_a_run = True

    def __init__(self, buffers: list[WriteBuffer], shared: SharedConnection) -> None:
        super().__init__("renew", ([buffer.lease() for buffer in buffers],))
        self._buffers = buffers
        self._shared = shared
        self._asked_at = monotonic()

    def succeed(self, result: list[bool]) -> None:
        for buffer, is_renewed in zip(self._buffers, result, strict=True):
            if is_renewed:
                buffer.renewed_at = self._asked_at
            elif not buffer.is_settled(buffer.asked):
                # A run that does not wait for its writes would not learn that its thread is taken.
                self._shared.enqueue(buffer)
        super().succeed(result)


class LeaseKeeper:
    """Works from `start` until `stop`, once.

    `runs` is kept up to date by its owner. A connection to a server is made for the first renewal.
    On SQLite, or if that connection fails, renewals join the queue of `shared`.
    """

    def __init__(
        self, runs: dict[Any, WriteBuffer], shared: SharedConnection, lease_seconds: float
    ) -> None:
        self._runs = runs
        self._shared = shared
        self._own: SharedConnection | None = None
        self._renew_after = lease_seconds / 4
        self._queued: list[_Renewal] = []
        self._is_started = False
        self._stopped = threading.Event()
        self._pid = os.getpid()

    def start(self) -> None:
        """Does nothing the second time. If the system has no OS thread to spare, call again."""
        if not self._is_started:
            with suppress(RuntimeError):
                threading.Thread(target=self._serve, name="yaab-leases", daemon=True).start()
                self._is_started = True

    def stop(self) -> None:
        self._stopped.set()
        if self._own is not None:
            self._own.close()

    def _serve(self) -> None:
        # A greenlet lives on in a forked child.
        while not self._stopped.is_set() and self._pid == os.getpid():
            self._renew_due()
            self._stopped.wait(self._renew_after / 2)
        self.stop()  # The connection may have been made just as it was told to stop.

    def _renew_due(self) -> None:
        """What fails here is still due next time, so an outage of any length is sat out."""
        while self._queued:
            self._shared.withdraw(self._queued.pop())
        before = monotonic() - self._renew_after
        buffers = self._runs.copy().values()
        due = [each for each in buffers if each.has_lease() and each.renewed_at < before]
        own_works = True
        for start in range(0, len(due), _MAX_BATCH):
            batch = due[start : start + _MAX_BATCH]
            if not (own_works := own_works and self._renew_on_own_connection(batch)):
                self._queued.append(_Renewal(batch, self._shared))
                self._shared.enqueue(self._queued[-1])

    def _renew_on_own_connection(self, batch: list[WriteBuffer]) -> bool:
        if not self._shared.dialer.is_server:
            return False
        try:
            self._own = self._own or self._open_connection()
            self._own.run(_Renewal(batch, self._shared))
        except Exception:  # The server may only have no connection to spare.
            return False
        return True

    def _open_connection(self) -> SharedConnection:
        dialer = self._shared.dialer
        # It gives up early enough for the main connection to renew in its place.
        patience = min(dialer.timeout, self._renew_after / 2)
        database = dialer.open(min(dialer.timeout, 3 * patience))  # It allows a third for silence.
        name = f"{dialer.name}, renewing leases"
        return SharedConnection(database, replace(dialer, name=name, timeout=patience))
