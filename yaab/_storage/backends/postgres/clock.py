"""Reads a Postgres server's time."""

from ...clock import ServerClock
from .database import PostgresDatabase

_MICROSECONDS = "SELECT floor(date_part('epoch', clock_timestamp()) * 1000000)::bigint"


def sample(database: PostgresDatabase, clocks: list[ServerClock]) -> list[None]:
    for clock in clocks:
        clock.sample(lambda: database.connector.run([(_MICROSECONDS, ())])[0][0] * 1000)
    return [None] * len(clocks)
