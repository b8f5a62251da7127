"""What the Channels of Postgres and Redis share."""

import os
import select
from _socket import SHUT_RDWR, socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import finalize

from ..._stores import Connector, Operation

PUBLISH = Operation("signals", "publish", writes=False, is_for_runs=True)


class _Duplicate:
    """Of the connector's socket. It stays open for as long as anybody waits for it.

    A fork or a saver that closes may disconnect at any moment, and gevent aborts the process if a
    descriptor that it watches is closed.
    """

    def __init__(self, descriptor: int) -> None:
        self._socket = socket(fileno=os.dup(descriptor))
        finalize(self, self._socket.close).atexit = False

    def wait(self, seconds: float) -> None:
        sockets = select.poll()
        sockets.register(self._socket.fileno(), select.POLLIN)
        sockets.poll(seconds * 1000)

    def hang_up(self) -> None:
        """This ends the wait, and the connection too, even if a forked child has a duplicate."""
        with suppress(OSError):
            self._socket.shutdown(SHUT_RDWR)


class ServerChannel:
    """It waits in Python, for the connector's socket, so that under gevent others go on."""

    def __init__(self, connector: Connector, perform: Callable[[Operation, Any], Any]) -> None:
        self.connector = connector
        self.perform = perform
        self._watched: _Duplicate | None = None

    def wait(self, seconds: float) -> None:
        if (watched := self._watched) is not None:
            watched.wait(seconds)

    def disconnect(self) -> None:
        self.connector.disconnect()
        watched, self._watched = self._watched, None
        if watched is not None:
            watched.hang_up()

    def take_heard(self) -> list[Any]:
        descriptor, *messages = self.connector.run(["heard"], True)
        self._watched = self._watched or _Duplicate(descriptor)
        return messages
