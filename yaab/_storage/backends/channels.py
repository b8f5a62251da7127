"""What the Channels of Postgres and Redis share."""

import select
from collections.abc import Callable
from typing import Any

from ..._stores import Connector, Operation

PUBLISH = Operation("signals", "publish", writes=False, is_for_runs=True)


class ServerChannel:
    """It waits in Python, for the connector's socket, so that under gevent others go on."""

    def __init__(self, connector: Connector, perform: Callable[[Operation, Any], Any]) -> None:
        self.connector = connector
        self.perform = perform
        self._socket = -1

    def wait(self, seconds: float) -> None:
        # If a fork has closed the socket meanwhile, `receive` says so.
        sockets = select.poll()
        sockets.register(self._socket, select.POLLIN)
        sockets.poll(seconds * 1000)

    def disconnect(self) -> None:
        self.connector.disconnect()

    def take_heard(self) -> list[Any]:
        self._socket, *messages = self.connector.run(["heard"], True)
        return messages
