"""Wake-ups between processes, by PUBLISH and SUBSCRIBE. A cluster passes them to all its nodes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ...._stores import Channel, Operation
from ....exceptions import StorageError
from ..channels import PUBLISH, ServerChannel
from .database import RedisDatabase
from .requests import COMMAND, MAY_BE_REFUSED, how

# A user who may not publish loses only time, and the listeners' probes find that out.
_IF_ALLOWED = how(flags=MAY_BE_REFUSED)
# To the node that "heard" reads from.
_AT_HOME = how(slot=16384)


class _RedisChannel(ServerChannel):
    def __init__(self, database: RedisDatabase, perform: Callable[[Operation, Any], Any]) -> None:
        super().__init__(database.connector, perform)
        self._indexes = database.keys.indexes
        self._name = _channel_of(database)

    def send(self, messages: Sequence[str]) -> None:
        self.perform(PUBLISH, messages)

    def listen(self) -> None:
        # Asking for every bucket brings a cluster's map, so that another node can stand in later.
        with suppress(StorageError):
            self.connector.run([(COMMAND, "EXISTS", index) for index in self._indexes])
        if len(self.connector.run(["nodes"])[0]) > 1:
            self.connector.disconnect()
        self.connector.run([(_AT_HOME, "SUBSCRIBE", self._name)])

    def receive(self) -> list[str]:
        messages = []
        for reply in self.take_heard():
            match reply:
                case ("message", _, str(message)):
                    messages.append(message)
        return messages

    def trial(self) -> None:
        return None


def open_channel(database: RedisDatabase, perform: Callable[[Operation, Any], Any]) -> Channel:
    return _RedisChannel(database, perform)


def publish(database: RedisDatabase, items: list[Sequence[str]]) -> list[None]:
    name = _channel_of(database)
    messages = [message for item in items for message in item]
    database.connector.run([(_IF_ALLOWED, "PUBLISH", name, message) for message in messages])
    return [None] * len(items)


def _channel_of(database: RedisDatabase) -> str:
    """Unlike a key, a channel is shared by all of a server's databases."""
    return f"{database.keys.prefix}{{signals}}{database.number}"
