"""Takes the requests of all of a process's gates to the store together, on an OS thread of its own.

So leases are renewed whatever the nodes do, and any number of waiters cost as much as one.
"""

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from time import monotonic
from typing import Any, Final
from weakref import WeakSet

from ..._program.limit import Limit
from ...exceptions import YaabError
from ..cells import Cells
from ..clock import Clock
from ..signals import Signals
from .gate import LIMITS, Gate, Ticket

_RETRY_SECONDS: Final = 0.25
#: How long an exit waits for shares to be given back. If they are not, they lapse.
_FLUSH_SECONDS: Final = 2.0
#: A cell that has run out is removed by whoever next uses any limit, this long afterwards.
_SWEEP_SECONDS: Final = 60
_MAX_SWEPT: Final = 500

_brokers: "WeakSet[Broker]" = WeakSet()


class Broker:
    """Safe for any number of OS threads. Only `flush` waits."""

    def __init__(self, cells: Cells, clock: Clock, signals: Signals, lease_seconds: float) -> None:
        self._cells, self._clock, self._signals = cells, clock, signals
        self._lease_seconds = lease_seconds
        self._sweep_at = 0.0
        self.reset()
        _brokers.add(self)

    def reset(self) -> None:
        """The child of a fork holds none of its parent's shares."""
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._gates: dict[Limit, Gate] = {}
        self._subscriptions: dict[Gate, Callable[[], None]] = {}
        self._server: threading.Thread | None = None
        #: When the OS thread will next look at the gates by itself.
        self._wake_at = 0.0

    def request(self, ticket: Ticket) -> Ticket:
        """Whatever becomes of this call, the ticket must be released."""
        with self._lock:
            if self._server is None:
                server = threading.Thread(target=self._serve, name="yaab-limits", daemon=True)
                server.start()
                self._server = server
            if (gate := self._gates.get(limit := ticket.limit)) is None:
                gate = self._gates[limit] = Gate(limit, self._clock, self._lease_seconds)
            gate.enter(ticket)
            self._heed(gate)
        return ticket

    def begin(self, ticket: Ticket) -> None:
        """The work that the share is for starts now. Until then it counts against no rate."""
        with self._lock:
            if (gate := ticket.gate) is not None:
                gate.begin(ticket)
                self._heed(gate)

    def release(self, ticket: Ticket) -> None:
        with self._lock:
            if (gate := ticket.gate) is not None:
                for changed in gate.leave(ticket):
                    self._heed(changed)

    def flush(self) -> None:
        """Tell the store of the shares that were released."""
        with self._lock:
            idle = [gate for gate in self._gates.values() if not gate.is_in_use]
            for gate in idle:
                self._stir(gate)
            self._changed.wait_for(
                lambda: all(g.is_in_use or self._gates.get(g.limit) is not g for g in idle),
                _FLUSH_SECONDS,
            )

    def _stir(self, gate: Gate) -> None:
        with self._lock:
            gate.stir()
            self._heed(gate)

    def _heed(self, gate: Gate) -> None:
        if gate.due < self._wake_at:
            self._wake_at = 0.0
            self._changed.notify_all()

    def _serve(self) -> None:
        while gates := self._next_due():
            has_failed = False
            try:
                self._settle(gates)
            except Exception as error:
                has_failed = True
                with self._lock:
                    for gate in gates:
                        gate.fail(error, _RETRY_SECONDS)
            with self._lock:
                for gate in gates:
                    self._tidy(gate)
                self._changed.notify_all()
            if not has_failed:  # Or the clock may never have been read.
                with suppress(YaabError):
                    self._sweep()

    def _next_due(self) -> list[Gate]:
        """Empty once nothing is held or wanted."""
        with self._lock:
            if self._server is not threading.current_thread():  # Ctrl-C cut its start short.
                return []
            while self._gates:
                now = monotonic()
                if due := [gate for gate in self._gates.values() if gate.due <= now]:
                    self._wake_at = 0.0
                    return due
                self._wake_at = min(gate.due for gate in self._gates.values())
                self._changed.wait(min(self._wake_at - now, _SWEEP_SECONDS))
            self._server = None
            return []

    def _settle(self, gates: list[Gate]) -> None:
        if need := self._clock.refresh():
            need.block(_NOBODY)
        with self._lock:
            proposals = [(gate, gate.propose()) for gate in gates]
        reads = iter(self._cells.read([gate.cell for gate, each in proposals if not each.swap]))
        swaps = iter(self._cells.swap([each.swap for _, each in proposals if each.swap]))
        poll_seconds = self._signals.poll_seconds
        with self._lock:
            awaited = [
                gate
                for gate, each in proposals
                if gate.conclude(each, next(swaps if each.swap else reads), poll_seconds)
            ]
        for gate in awaited:
            self._signals.announce(_topic(gate))

    def _tidy(self, gate: Gate) -> None:
        if gate.is_waiting and gate not in self._subscriptions:
            callback = partial(self._stir, gate)
            self._subscriptions[gate] = self._signals.subscribe(_topic(gate), callback)
            gate.stir(_RETRY_SECONDS / 10)  # An announcement may have come just before.
        elif not gate.is_in_use and gate.due == inf:
            del self._gates[gate.limit]
            if unsubscribe := self._subscriptions.pop(gate, None):
                unsubscribe()

    def _sweep(self) -> None:
        if monotonic() >= self._sweep_at:
            self._sweep_at = monotonic() + _SWEEP_SECONDS
            old = self._cells.scan(LIMITS, self._clock.now() - _SWEEP_SECONDS * 1000, _MAX_SWEPT)
            self._cells.swap([cell.becoming(b"") for cell in old])
            if len(old) == _MAX_SWEPT:
                self._sweep_at = 0.0


#: A store's needs ask nothing of their driver.
_NOBODY: Any = None


def _topic(gate: Gate) -> str:
    return f"limit {gate.limit.name}"


@atexit.register
def _flush_all() -> None:
    for broker in list(_brokers):
        broker.flush()


def _reset_all() -> None:
    for broker in list(_brokers):
        broker.reset()


os.register_at_fork(after_in_child=_reset_all)
