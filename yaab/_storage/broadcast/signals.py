"""Signals that reach every process on a durable store."""

import atexit
import os
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any
from weakref import WeakSet
from zlib import crc32

from ..._stores import Operation
from ..connection import SharedConnection
from ..operations import OperationRequest
from ..signals import Signals
from .announcer import Announcer
from .listener import Listener

_POLL_SECONDS_UNHEARD = 0.1
#: How long sending is retried. After an outage, each listener wakes all its subscribers anyway.
_PATIENCE = 1.0


class BroadcastSignals(Signals):
    """Announces over the saver's shared connection, and listens on one of its own."""

    def __init__(self, connection: SharedConnection) -> None:
        super().__init__()
        self._connection = connection
        dialer = connection.dialer
        self._channel = dialer.open(dialer.timeout).open_channel(partial(_perform, connection))
        self.begin()
        _instances.add(self)

    def announce(self, topic: str) -> None:
        key = self.key_of(topic)
        if not self._connection.closed:
            self._announcer.add(key)
        self.wake_key(key)

    def subscribe(self, topic: str, callback: Callable[[], None]) -> Callable[[], None]:
        unsubscribe = super().subscribe(topic, callback)
        self._listener.start(self)
        return unsubscribe

    def key_of(self, topic: str) -> str:
        return f"{crc32(topic.encode(errors='surrogatepass')):x}"

    def close(self) -> None:
        if not self._connection.is_interrupted():
            self._announcer.flush()
        self._listener.stop()
        self.note_hearing(False)

    # These make it the listener's Audience.

    def is_waiting(self) -> bool:
        return bool(self.subscribers)

    def is_closed(self) -> bool:
        return self._connection.closed

    def hear(self, keys: set[str]) -> None:
        for key in self.subscribers.keys() & keys:
            self.wake_key(key)

    def note_hearing(self, can_hear: bool) -> None:
        self.poll_seconds = Signals.poll_seconds if can_hear else _POLL_SECONDS_UNHEARD
        self.wake_all()

    def begin(self) -> None:
        """Once in each process. A forked child has neither its parent's name nor its OS threads."""
        sender = os.urandom(8).hex()
        self.poll_seconds = _POLL_SECONDS_UNHEARD
        self._announcer = Announcer(self._channel, sender)
        self._listener = Listener(self._channel, sender, self._connection.dialer.name)


def _perform(connection: SharedConnection, operation: Operation, item: Any) -> Any:
    since = monotonic() - max(0.0, connection.dialer.timeout - _PATIENCE)
    return connection.run(OperationRequest(operation, item), since)


_instances: WeakSet[BroadcastSignals] = WeakSet()


@atexit.register
def _close_all() -> None:
    for signals in list(_instances):
        signals.close()


def _begin_all() -> None:
    for signals in list(_instances):
        signals.begin()


os.register_at_fork(after_in_child=_begin_all)
