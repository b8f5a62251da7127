"""Reads a Redis server's time."""

from time import time_ns

from ...clock import ServerClock
from .database import RedisDatabase
from .requests import MAY_BE_REFUSED, how

_TIME = (how(flags=MAY_BE_REFUSED, slot=0), "TIME")


def sample(database: RedisDatabase, clocks: list[ServerClock]) -> list[None]:
    def read_ns() -> int:
        [reply] = database.connector.run([_TIME])
        # For a user who may not ask, timers follow this host's clock, as leases do.
        return time_ns() if reply is None else int(reply[0]) * 10**9 + int(reply[1]) * 1000

    for clock in clocks:
        clock.sample(read_ns)
    return [None] * len(clocks)
