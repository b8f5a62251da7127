"""Harms the records of a store that holds the thread "t" first."""

import sqlite3
from contextlib import closing

import redis

from tests.postgres.servers import sql


def replace_record(place, number, frame):
    """None removes it."""
    [address] = place.arguments
    if place.kind == "sqlite":
        with closing(sqlite3.connect(address)) as file, file:
            file.execute("DELETE FROM yaab_records WHERE key = ?", [2**32 + number])
            if frame is not None:
                file.execute("INSERT INTO yaab_records VALUES (?, ?)", [2**32 + number, frame])
    elif place.kind == "postgres":
        table = f"{place.options['table']}_records"
        insert = (
            "" if frame is None else f"INSERT INTO {table} VALUES (1, {number}, '\\x{frame.hex()}')"
        )
        sql(address, f"DELETE FROM {table} WHERE (thread, sequence) = (1, {number}); {insert}")
    else:
        with redis.Redis.from_url(address) as client:
            [key] = client.keys(f"{place.options['prefix']}*}}thread:t")
            client.hdel(key, number)
            if frame is not None:
                client.hset(key, number, frame)
