"""No connection may cross a fork.

A child would share a socket with its parent, or believe that it holds its parent's file locks. So a
fork waits for each connection and disconnects it. Both sides connect again when they next need to.
"""

import os
from _thread import RLock
from time import monotonic
from typing import Protocol
from weakref import WeakSet


class Connection(Protocol):
    def hold(self, timeout: float = -1) -> bool:
        """Wait until nobody uses it, disconnect it, and keep others out until `release`."""

    def release(self) -> None: ...

    def reset(self) -> None:
        """In a child, instead of `release`: forget the parent's locks and requests."""


_connections: WeakSet[Connection] = WeakSet()
_held: list[Connection] = []
_fork_lock = RLock()


def register(connection: Connection) -> None:
    with _fork_lock:
        _connections.add(connection)


def disconnect_all(patience: float) -> None:
    """Leaves alone the connections that are still in use after `patience` seconds."""
    deadline = monotonic() + patience
    for connection in list(_connections):
        if connection.hold(max(0.0, deadline - monotonic())):
            connection.release()


def _before_fork() -> None:
    _fork_lock.acquire()
    for connection in list(_connections):
        connection.hold()
        _held.append(connection)


def _after_fork_in_parent() -> None:
    while _held:
        _held.pop().release()
    _fork_lock.release()


def _after_fork_in_child() -> None:
    while _held:
        _held.pop().reset()
    _fork_lock.release()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
