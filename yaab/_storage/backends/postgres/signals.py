"""Wake-ups between processes, by LISTEN and NOTIFY."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from ...._stores import Channel, Operation
from ..channels import PUBLISH, ServerChannel
from .database import PostgresDatabase

#: A pooler may give each statement to another of its server connections.
_UNLISTEN_ATTEMPTS = 8


class _PostgresChannel(ServerChannel):
    def __init__(
        self, database: PostgresDatabase, perform: Callable[[Operation, Any], Any], suffix: str = ""
    ) -> None:
        super().__init__(database.connector, perform)
        self._database = database
        self._suffix = suffix
        self._name = ""

    def send(self, messages: Sequence[str]) -> None:
        self.perform(PUBLISH, (self._suffix, messages))

    def listen(self) -> None:
        [(stem,)] = self._database.rows("signals.channel")
        self.connector.run([(f"LISTEN {stem}{self._suffix}", None)])
        self._name = stem + self._suffix

    def receive(self) -> list[str]:
        return self.take_heard()

    def trial(self) -> Channel:
        """In transaction mode, a pooler's server connection would go on listening for nobody."""
        return _Trial(self._database, self.perform, f"_{os.urandom(8).hex()}")


class _Trial(_PostgresChannel):
    def disconnect(self) -> None:
        if self._name:
            self.take_heard()  # It raises if the connection is lost, so that none is made for this.
            self.connector.run([(f"UNLISTEN {self._name}", None)] * _UNLISTEN_ATTEMPTS)


def open_channel(database: PostgresDatabase, perform: Callable[[Operation, Any], Any]) -> Channel:
    return _PostgresChannel(database, perform)


def publish(database: PostgresDatabase, items: list[tuple[str, Sequence[str]]]) -> list[None]:
    sent = [(suffix, message) for suffix, messages in items for message in messages]
    database.rows("signals.publish", *zip(*sent, strict=True))
    return [None] * len(items)
